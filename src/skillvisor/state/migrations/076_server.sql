-- The hash of the archive that the .well-known and hub views serve for one approval of a digest.
CREATE TABLE archives (
    key TEXT NOT NULL,
    digest TEXT NOT NULL,
    approved_at TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    PRIMARY KEY (key, digest, approved_at)
);
CREATE INDEX archives_by_hash ON archives (sha256);

-- The log, summed by day for the dashboards. tallied.seq is the last record that was counted.
CREATE TABLE tallies (
    day TEXT NOT NULL,
    measure TEXT NOT NULL,
    subject TEXT NOT NULL,
    amount BIGINT NOT NULL,
    PRIMARY KEY (day, measure, subject)
);
CREATE TABLE tallied (seq BIGINT NOT NULL);
INSERT INTO tallied VALUES (0);

CREATE INDEX versions_by_standing ON versions (standing, name_key, key, digest, risk);
