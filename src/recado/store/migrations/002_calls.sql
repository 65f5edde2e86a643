-- Single values about this home.
CREATE TABLE facts (
    name  TEXT PRIMARY KEY,
    value
) WITHOUT ROWID;

-- What friends may ask for. `server` is the process that exposed it, the only one that will run
-- it. The row outlives that process, so that tasks wait for its successor.
-- Where `agent` is '*', `action` is an event that is shared.
CREATE TABLE grants (
    peer        INTEGER NOT NULL REFERENCES peers,
    agent       TEXT NOT NULL,
    action      TEXT NOT NULL,
    server      TEXT NOT NULL,
    description TEXT NOT NULL,
    schema      TEXT NOT NULL,
    PRIMARY KEY (peer, agent, action, server)
);

-- Friends' tasks that have no answer yet. `runner` is committed before the action starts.
CREATE TABLE calls (
    n        INTEGER PRIMARY KEY REFERENCES messages,
    peer     INTEGER NOT NULL,
    agent    TEXT NOT NULL,
    action   TEXT NOT NULL,
    deadline REAL NOT NULL,
    runner   TEXT
);
