-- The steps of pairings. Each is written once, and goes when its slot's time is up.
CREATE TABLE pairings (
    slot       INTEGER NOT NULL,
    step       INTEGER NOT NULL,
    expires_at REAL NOT NULL,
    body       BLOB NOT NULL,
    PRIMARY KEY (slot, step)
);
CREATE INDEX pairings_by_age ON pairings (expires_at);
