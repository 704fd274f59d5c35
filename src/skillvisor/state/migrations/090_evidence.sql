-- Signed evidence for going live. Only the envelope counts; `digest` is its hash, which the log holds too.
CREATE TABLE evidence (
    digest TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    envelope TEXT NOT NULL
);
