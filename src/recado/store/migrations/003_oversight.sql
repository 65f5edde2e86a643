ALTER TABLE peers ADD COLUMN turns INTEGER NOT NULL DEFAULT 0;
ALTER TABLE peers ADD COLUMN turned_at REAL NOT NULL DEFAULT 0;
ALTER TABLE peers ADD COLUMN answered INTEGER NOT NULL DEFAULT 0;
ALTER TABLE peers ADD COLUMN paused_at REAL;
ALTER TABLE peers ADD COLUMN our_hold TEXT;
ALTER TABLE peers ADD COLUMN their_hold TEXT;

-- Mail that waits for the owner. It moves to `unread` when it is released.
CREATE TABLE held (
    n    INTEGER PRIMARY KEY,
    peer INTEGER NOT NULL
);
CREATE INDEX held_by_peer ON held (peer);

-- Agents that are open on this identity. `waker` is the process that can wake one, and `process`
-- the host's own.
CREATE TABLE sessions (
    id         TEXT PRIMARY KEY,
    host       TEXT NOT NULL,
    process    INTEGER,
    active_at  REAL NOT NULL,
    busy_until REAL NOT NULL,
    waker      TEXT
) WITHOUT ROWID;

-- The session that last wrote to each friend.
CREATE TABLE writers (
    peer    INTEGER PRIMARY KEY,
    session TEXT NOT NULL
);

ALTER TABLE unread ADD COLUMN announced_to TEXT;
ALTER TABLE unread ADD COLUMN announced_at REAL;

-- Those of the last minute.
CREATE TABLE wakes (
    peer INTEGER NOT NULL,
    at   REAL NOT NULL
);

-- What the owner has been told of, in a host or on the desktop.
CREATE TABLE noticed (
    place   TEXT NOT NULL,
    subject TEXT NOT NULL,
    PRIMARY KEY (place, subject)
) WITHOUT ROWID;
