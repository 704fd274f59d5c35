-- An index for lists. What counts is in the signed steps.
CREATE TABLE artifacts (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    artifact_status TEXT NOT NULL,
    assurance_state TEXT NOT NULL,
    updated_at TEXT NOT NULL,
    replaced_by TEXT NOT NULL,
    published_to TEXT NOT NULL
);

CREATE TABLE artifact_steps (
    artifact TEXT NOT NULL,
    number BIGINT NOT NULL,
    envelope TEXT NOT NULL,
    PRIMARY KEY (artifact, number)
);

-- Content, ledgers, snapshots of sources and briefings. Apart from `blobs`, so that what is in there is a skill's text.
CREATE TABLE artifact_blobs (digest TEXT PRIMARY KEY, content BYTEA NOT NULL);

CREATE TABLE artifact_skills (skill TEXT NOT NULL, artifact TEXT NOT NULL, PRIMARY KEY (skill, artifact));
