-- roles: those that an administrator granted, separated by spaces.
CREATE TABLE people (name TEXT PRIMARY KEY, roles TEXT NOT NULL, last_sign_in TEXT NOT NULL);

-- Sessions, one-time links and API keys, under the SHA-256 of their secret.
-- roles: for a session, those that the person's groups gave at sign-in; for a key, the most that it may use.
CREATE TABLE credentials (
    hash TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    label TEXT NOT NULL,
    roles TEXT NOT NULL,
    created_at TEXT NOT NULL,
    expires_at TEXT NOT NULL
);
CREATE INDEX credentials_by_name ON credentials (name);
