-- Our own listings, and those that searches have found lately.
CREATE TABLE listings (
    id         BLOB PRIMARY KEY,
    author     BLOB NOT NULL,
    expires_at REAL NOT NULL,
    signed     BLOB NOT NULL
);

-- Listings that an agent has written, and the owner has not yet decided on.
CREATE TABLE drafts (
    id   TEXT PRIMARY KEY,
    body BLOB NOT NULL
);

-- A job's state is worked out from its steps. `is_open` and `due` repeat that for quick queries:
-- `due` names what waits for our owner's approval.
CREATE TABLE jobs (
    id      BLOB PRIMARY KEY,
    peer    INTEGER NOT NULL REFERENCES peers,
    side    TEXT NOT NULL,
    is_open INTEGER NOT NULL,
    due     TEXT,
    draft   BLOB,
    is_cut  INTEGER NOT NULL
);
CREATE TABLE job_steps (
    job BLOB NOT NULL,
    n   INTEGER NOT NULL REFERENCES messages,
    PRIMARY KEY (job, n)
) WITHOUT ROWID;

-- The message that a friend request carries.
ALTER TABLE requests ADD COLUMN carried BLOB;
