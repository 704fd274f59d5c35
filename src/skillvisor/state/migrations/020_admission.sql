-- Who may vouch for a skill. `kind` is publisher, signer or attester.
CREATE TABLE admission_roots (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    material TEXT NOT NULL,
    scope TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    PRIMARY KEY (kind, fingerprint, scope)
);

-- Each attester's latest signed result for a digest.
CREATE TABLE test_results (digest TEXT NOT NULL, keyid TEXT NOT NULL, envelope TEXT NOT NULL, PRIMARY KEY (digest, keyid));
