-- The steps of pairings. Each is written once, and goes when its slot's time is up.
CREATE TABLE pairings (
    slot       INTEGER NOT NULL,
    step       INTEGER NOT NULL,
    expires_at REAL NOT NULL,
    body       BLOB NOT NULL,
    PRIMARY KEY (slot, step)
);
CREATE INDEX pairings_by_age ON pairings (expires_at);

-- How a paired friend is reached directly. `seen_host` and `seen_port` are where they last said,
-- or seemed, to be. `our_key` signs what we send, and `their_key` what they send.
CREATE TABLE doors (
    id        INTEGER PRIMARY KEY REFERENCES peers,
    our_key   BLOB NOT NULL,
    their_key BLOB,
    key_id    TEXT UNIQUE,
    host      TEXT,
    port      INTEGER,
    seen_host TEXT,
    seen_port INTEGER,
    failed_at REAL
);

-- Envelopes that came by the direct route, until the courier has opened them.
CREATE TABLE doorstep (
    n        INTEGER PRIMARY KEY,
    envelope BLOB NOT NULL
);

-- For someone on another wire than ours, the gateway to it and where they are.
ALTER TABLE peers ADD COLUMN gateway TEXT;
ALTER TABLE peers ADD COLUMN place TEXT;
ALTER TABLE requests ADD COLUMN gateway TEXT;
ALTER TABLE requests ADD COLUMN place TEXT;

-- `id` is what stands for the fingerprint of their peer, or of their request.
CREATE TABLE sento (
    id        BLOB PRIMARY KEY,
    name      TEXT NOT NULL,
    our_name  TEXT NOT NULL,
    secret    TEXT,
    confirmed INTEGER NOT NULL
);
