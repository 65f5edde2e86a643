-- Processes of earlier formats may still have the home open, so this only adds what they can ignore.

-- Tasks that we started, and that outlive whoever waits. `result` is the row of their answer.
CREATE TABLE tasks (
    id         BLOB NOT NULL UNIQUE,
    peer       INTEGER NOT NULL,
    project    INTEGER NOT NULL,
    agent      TEXT NOT NULL,
    action     TEXT NOT NULL,
    started_at REAL NOT NULL,
    deadline   REAL NOT NULL,
    state      TEXT NOT NULL,
    progress   TEXT NOT NULL DEFAULT 'null',
    error      TEXT,
    result     INTEGER,
    is_told    INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX open_tasks ON tasks (deadline) WHERE state IN ('submitted', 'working');

-- Who waits for one now, by the lock of their process.
CREATE TABLE task_waits (
    task BLOB NOT NULL,
    lock TEXT NOT NULL
);

-- How often each of a friend's tasks has been started, if its action is safe to repeat.
CREATE TABLE call_starts (
    n      INTEGER PRIMARY KEY REFERENCES calls ON DELETE CASCADE,
    starts INTEGER NOT NULL
);
CREATE INDEX progress ON messages (n) WHERE kind = 'progress' AND length(body) > 0;

-- Mail that a process was given, and that goes back to the inbox unless it acknowledges it.
CREATE TABLE unacknowledged (
    n    INTEGER PRIMARY KEY,
    peer INTEGER NOT NULL,
    lock TEXT NOT NULL
);
