-- What a registry keeps.

-- The online key, the rules for nodes, and how far publishing, following and exporting have got.
CREATE TABLE registry_state (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- The published tree. name: a file's role, which outlasts its versions. A retired file stays for clients in mid-sync.
CREATE TABLE published_files (
    path TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    version BIGINT NOT NULL,
    length BIGINT NOT NULL,
    sha256 TEXT NOT NULL,
    retired_at TEXT NOT NULL,
    content BYTEA NOT NULL
);
CREATE INDEX published_files_by_retirement ON published_files (retired_at, name);
CREATE TABLE published_skills (key TEXT PRIMARY KEY, page BIGINT NOT NULL, record TEXT NOT NULL);
CREATE INDEX published_skills_by_page ON published_skills (page, key);

-- target: a digest, * for a whole source, or key:<id> for an issuer. publication: the first that carried it.
CREATE TABLE published_stops (
    target TEXT NOT NULL,
    channel TEXT NOT NULL,
    scope TEXT NOT NULL,
    reason TEXT NOT NULL,
    issuer TEXT NOT NULL,
    issued_at TEXT NOT NULL,
    publication BIGINT NOT NULL,
    page BIGINT NOT NULL,
    PRIMARY KEY (target, channel, scope)
);
CREATE INDEX published_stops_by_publication ON published_stops (publication);
CREATE INDEX published_stops_by_page ON published_stops (page);
CREATE INDEX events_that_stop ON events (seq)
    WHERE type IN ('skill.revoked', 'skill.quarantined', 'skill.released', 'issuer.trusted', 'issuer.distrusted');

-- node: who used it.
CREATE TABLE invitations (token_hash TEXT PRIMARY KEY, person TEXT NOT NULL, expires_at TEXT NOT NULL, node TEXT NOT NULL);
CREATE TABLE nodes (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    person TEXT NOT NULL,
    joined_at TEXT NOT NULL,
    seen_at TEXT NOT NULL,
    acknowledged BIGINT NOT NULL,
    acknowledged_at TEXT NOT NULL,
    removed_at TEXT NOT NULL,
    public_key TEXT NOT NULL,
    credential_hash TEXT NOT NULL
);
CREATE TABLE forwarded (node TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (node, id));

-- What was taken from a partner, with the partner's own name for it and its signed approval.
CREATE TABLE federated (
    partner TEXT NOT NULL,
    id TEXT NOT NULL,
    digest TEXT NOT NULL,
    foreign_id TEXT NOT NULL,
    foreign_urn TEXT NOT NULL,
    issuer TEXT NOT NULL,
    envelope TEXT NOT NULL,
    PRIMARY KEY (partner, id, digest)
);

-- What a node keeps.

-- One row. news_at: when the registry last vouched for what is here. clock_at: the latest time that a load has seen.
CREATE TABLE mirror (
    id BIGINT PRIMARY KEY,
    root BIGINT NOT NULL,
    heartbeat BIGINT NOT NULL,
    publication BIGINT NOT NULL,
    enforced BIGINT NOT NULL,
    forwarded BIGINT NOT NULL,
    news_at TEXT NOT NULL,
    clock_at TEXT NOT NULL
);
CREATE TABLE mirrored_files (name TEXT PRIMARY KEY, sha256 TEXT NOT NULL);
-- approvals: JSON, the digest and key of each that came from the registry.
CREATE TABLE mirrored_skills (key TEXT PRIMARY KEY, page BIGINT NOT NULL, hash TEXT NOT NULL, approvals TEXT NOT NULL);
CREATE INDEX mirrored_skills_by_page ON mirrored_skills (page);
CREATE TABLE received_stops (
    target TEXT NOT NULL,
    channel TEXT NOT NULL,
    scope TEXT NOT NULL,
    reason TEXT NOT NULL,
    issuer TEXT NOT NULL,
    issued_at TEXT NOT NULL,
    publication BIGINT NOT NULL,
    page BIGINT NOT NULL,
    PRIMARY KEY (target, channel, scope)
);
