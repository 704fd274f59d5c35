-- A cache. key: the SHA-256 of the model's weights and a skill's name and description.
CREATE TABLE embeddings (key TEXT PRIMARY KEY, vector BYTEA NOT NULL);
