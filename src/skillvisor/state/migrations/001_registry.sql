CREATE TABLE blobs (sha256 TEXT PRIMARY KEY, content BYTEA NOT NULL);

-- files: JSON, each path with its SHA-256.
CREATE TABLE manifests (digest TEXT PRIMARY KEY, files TEXT NOT NULL);

CREATE TABLE versions (
    key TEXT NOT NULL,
    digest TEXT NOT NULL,
    id TEXT NOT NULL,
    name TEXT NOT NULL,
    description TEXT NOT NULL,
    urn TEXT NOT NULL,
    standing TEXT NOT NULL,
    risk TEXT NOT NULL,
    revision TEXT NOT NULL,
    follows TEXT NOT NULL,
    overrides TEXT NOT NULL,
    submitter TEXT NOT NULL,
    submitted_at TEXT NOT NULL,
    approved_at TEXT NOT NULL,
    -- JSON: what only needs to be read back, never searched.
    details TEXT NOT NULL,
    name_key TEXT NOT NULL,
    folder_key TEXT NOT NULL,
    -- Rises with every change to any row, so an index can catch up from where it stopped.
    changed BIGINT NOT NULL,
    PRIMARY KEY (key, digest)
);
CREATE UNIQUE INDEX versions_one_approved ON versions (key) WHERE standing = 'approved';
CREATE UNIQUE INDEX versions_by_change ON versions (changed);
CREATE INDEX versions_by_digest ON versions (digest);
CREATE INDEX versions_by_name ON versions (name_key);
CREATE INDEX versions_by_folder ON versions (folder_key);

CREATE TABLE reports (key TEXT NOT NULL, digest TEXT NOT NULL, report TEXT NOT NULL, PRIMARY KEY (key, digest));

CREATE TABLE approvals (
    key TEXT NOT NULL,
    digest TEXT NOT NULL,
    keyid TEXT NOT NULL,
    issued_at TEXT NOT NULL,
    envelope TEXT NOT NULL,
    PRIMARY KEY (key, digest, keyid)
);

-- scope: the sources that the issuer was trusted for when the stop arrived.
CREATE TABLE stops (
    digest TEXT NOT NULL,
    channel TEXT NOT NULL,
    scope TEXT NOT NULL,
    reason TEXT NOT NULL,
    issuer TEXT NOT NULL,
    issued_at TEXT NOT NULL,
    envelope TEXT NOT NULL,
    PRIMARY KEY (digest, channel, scope)
);

-- origin: who vouches for the key: self, user, or team:<project>.
CREATE TABLE issuers (
    keyid TEXT NOT NULL,
    origin TEXT NOT NULL,
    name TEXT NOT NULL,
    public_key TEXT NOT NULL,
    scopes TEXT NOT NULL,
    PRIMARY KEY (keyid, origin)
);
CREATE TABLE distrusted (keyid TEXT PRIMARY KEY, since TEXT NOT NULL);

CREATE TABLE events (
    seq BIGINT PRIMARY KEY,
    time TEXT NOT NULL,
    type TEXT NOT NULL,
    digest TEXT NOT NULL,
    content TEXT NOT NULL,
    content_hash TEXT NOT NULL,
    hash TEXT NOT NULL
);
CREATE INDEX events_by_digest ON events (digest, seq);
CREATE TABLE checkpoints (seq BIGINT PRIMARY KEY, hash TEXT NOT NULL, keyid TEXT NOT NULL, signature TEXT NOT NULL);

-- A project's lock as last read, so that a load need not parse it. stamp: the file's size, inode and times.
CREATE TABLE locks (project TEXT PRIMARY KEY, stamp TEXT NOT NULL);
CREATE TABLE pins (
    project TEXT NOT NULL,
    key TEXT NOT NULL,
    digest TEXT NOT NULL,
    held BIGINT NOT NULL,
    PRIMARY KEY (project, key)
);
CREATE INDEX pins_by_digest ON pins (digest);
CREATE TABLE accepted_pins (
    project TEXT NOT NULL,
    key TEXT NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (project, key, digest)
);

CREATE TABLE bindings (
    session TEXT NOT NULL,
    key TEXT NOT NULL,
    digest TEXT NOT NULL,
    id TEXT NOT NULL,
    name TEXT NOT NULL,
    status TEXT NOT NULL,
    capabilities TEXT NOT NULL,
    project TEXT NOT NULL,
    bound_at TEXT NOT NULL,
    ended_at TEXT NOT NULL,
    PRIMARY KEY (session, key, digest, status)
);
CREATE INDEX bindings_by_digest ON bindings (digest);

CREATE TABLE dev_sessions (key TEXT PRIMARY KEY, name TEXT NOT NULL, digest TEXT NOT NULL, envelope TEXT NOT NULL);
CREATE TABLE dev_folders (key TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (key, digest));
