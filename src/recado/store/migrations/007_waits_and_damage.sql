-- Processes of format 6 may still have the home open, so this only adds what they can ignore.

-- Callers who wait for an answer. `id` is the lock that the waiting process holds. A message
-- with no `reply_to` counts for a wait only if its row comes after `after`.
CREATE TABLE waits (
    id           TEXT PRIMARY KEY,
    conversation INTEGER NOT NULL,
    after        INTEGER NOT NULL
) WITHOUT ROWID;

-- The CRC-32 of `id`, `kind` and `body`, XOR `sent_at`. Rows of an earlier format have none.
ALTER TABLE messages ADD COLUMN checksum INTEGER;

-- Messages that were found damaged. Nothing reads them again.
CREATE TABLE damaged (
    n        INTEGER PRIMARY KEY,
    found_at REAL NOT NULL
);
