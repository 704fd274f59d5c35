-- Skills that an agent asked for and that nobody had approved.
CREATE TABLE skill_requests (key TEXT PRIMARY KEY, id TEXT NOT NULL, asked_at TEXT NOT NULL);

-- What the user lets an agent do while a digest is loaded. scope: a project's root, or session:<id>.
CREATE TABLE consents (
    scope TEXT NOT NULL,
    digest TEXT NOT NULL,
    capability TEXT NOT NULL,
    given_at TEXT NOT NULL,
    PRIMARY KEY (scope, digest, capability)
);

-- A question that an agent is putting to the user. consents: JSON, the rows that a yes adds above.
CREATE TABLE open_questions (
    session TEXT NOT NULL,
    call_id TEXT NOT NULL,
    consents TEXT NOT NULL,
    asked_at TEXT NOT NULL,
    PRIMARY KEY (session, call_id)
);
