-- The canaries that were started here, so that they can be watched. What routes a load is the signed copy in `versions`.
CREATE TABLE canaries (
    key TEXT PRIMARY KEY,
    route TEXT NOT NULL,
    after_seq BIGINT NOT NULL
);
