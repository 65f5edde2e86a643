-- Processes of earlier formats may still have the home open, so this only adds what they can ignore.

-- Other identities, whose owners have given them up for good.
CREATE TABLE retired_keys (
    fingerprint BLOB NOT NULL UNIQUE,
    retired_at  REAL NOT NULL
);

-- The endpoints that we had when we retired ours.
CREATE TABLE retirement_notices (peer INTEGER PRIMARY KEY REFERENCES peers);

-- Delivery tokens that a friend gave us, and that have ended.
CREATE TABLE ended_grants (
    peer  INTEGER NOT NULL REFERENCES peers,
    token BLOB NOT NULL,
    UNIQUE (peer, token)
);

-- The token that a friend gave us before `their_token`, until that one has proved to be current.
ALTER TABLE peers ADD COLUMN earlier_token BLOB;

-- The name is not one that the owner has typed or approved.
ALTER TABLE peers ADD COLUMN is_name_unapproved INTEGER NOT NULL DEFAULT 0;

CREATE TABLE invite_dates (
    secret_hash BLOB PRIMARY KEY REFERENCES invites ON DELETE CASCADE,
    made_at     REAL NOT NULL
) WITHOUT ROWID;

-- Relays on this machine or a private network that the owner has agreed to. Those in use stay so.
CREATE TABLE agreed_relays (url TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT INTO agreed_relays SELECT DISTINCT relay FROM peers WHERE relay != '' AND state != 'removed';

-- The time in the newest direct request that told us where a friend listens, by their clock.
CREATE TABLE direct_stamps (
    peer      INTEGER PRIMARY KEY REFERENCES peers,
    signed_at REAL NOT NULL
);
