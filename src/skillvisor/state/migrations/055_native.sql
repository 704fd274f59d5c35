-- The agents that the user has set up or adopted from. Only their folders are ever written to.
-- reason: the command that asked, so that undoing one leaves the other in force.
CREATE TABLE native_agents (agent TEXT NOT NULL, reason TEXT NOT NULL, PRIMARY KEY (agent, reason));

-- The skills that the user wants as slash commands. project: empty for everywhere.
CREATE TABLE native_commands (project TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (project, id));

-- What was written to an agent's folder. content: the digest of those files, which for a launcher is not the skill's.
CREATE TABLE placed (
    path TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    id TEXT NOT NULL,
    digest TEXT NOT NULL,
    content TEXT NOT NULL
);
CREATE INDEX placed_by_digest ON placed (digest);
CREATE INDEX placed_by_name ON placed (name);

-- An adopted folder whose bytes could not be checked against the upstream that another tool recorded for it.
CREATE TABLE origins (id TEXT PRIMARY KEY, upstream TEXT NOT NULL, upstream_key TEXT NOT NULL, follows TEXT NOT NULL);
CREATE INDEX origins_by_upstream ON origins (upstream_key);
