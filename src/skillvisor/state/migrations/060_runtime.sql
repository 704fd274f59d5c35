-- record and skills: JSON. after_seq: where the log stood when the workload began.
CREATE TABLE workloads (
    id TEXT PRIMARY KEY,
    parent TEXT NOT NULL,
    record TEXT NOT NULL,
    skills TEXT NOT NULL,
    after_seq BIGINT NOT NULL,
    expires_at TEXT NOT NULL,
    ended TEXT NOT NULL
);
CREATE INDEX workloads_by_parent ON workloads (parent);
CREATE INDEX workloads_by_expiry ON workloads (expires_at);

-- One row for each task, shared by its workers. minute: whole minutes since 1970.
CREATE TABLE action_counts (task TEXT PRIMARY KEY, total BIGINT NOT NULL, minute BIGINT NOT NULL, in_minute BIGINT NOT NULL);

-- parameters: JSON, kept only while a person may still have to read them.
CREATE TABLE action_approvals (
    id TEXT PRIMARY KEY,
    state TEXT NOT NULL,
    workload TEXT NOT NULL,
    task TEXT NOT NULL,
    tool TEXT NOT NULL,
    effect TEXT NOT NULL,
    resource TEXT NOT NULL,
    parameters TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    requested_at TEXT NOT NULL,
    expires_at TEXT NOT NULL,
    decided_by TEXT NOT NULL
);
CREATE INDEX action_approvals_by_workload ON action_approvals (workload, fingerprint);
CREATE INDEX action_approvals_by_state ON action_approvals (state, expires_at);

-- Public halves only. Times in these three tables are seconds since 1970, as in a JWT.
CREATE TABLE token_keys (kid TEXT PRIMARY KEY, jwk TEXT NOT NULL, signs_until BIGINT NOT NULL);
CREATE TABLE revoked_tokens (id TEXT PRIMARY KEY, expires BIGINT NOT NULL);
-- What may be presented only once: DPoP proofs, handoffs and exchanged OIDC tokens.
CREATE TABLE used_once (id TEXT PRIMARY KEY, expires BIGINT NOT NULL);
CREATE INDEX used_once_by_expiry ON used_once (expires);

-- The definitions of MCP tools as a person last accepted them.
CREATE TABLE tool_pins (server TEXT PRIMARY KEY, definitions TEXT NOT NULL);

CREATE TABLE memories (scope TEXT NOT NULL, key TEXT NOT NULL, content TEXT NOT NULL, PRIMARY KEY (scope, key));
