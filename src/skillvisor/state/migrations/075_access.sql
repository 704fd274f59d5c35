-- Both hold roles, separated by spaces. granted: by an administrator. from_groups: by the provider, at the last sign-in.
CREATE TABLE people (name TEXT PRIMARY KEY, granted TEXT NOT NULL, from_groups TEXT NOT NULL, last_sign_in TEXT NOT NULL);

-- Sessions, one-time links and API keys, under the SHA-256 of their secret. roles: the most that it may use.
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
