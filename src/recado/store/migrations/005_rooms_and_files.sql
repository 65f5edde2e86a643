-- A room is a peer whose `hall` is its own id. Each other member is a *seat*: a peer whose `hall`
-- is the room's, and whose `fingerprint` is the member's, followed by what names that seat.
ALTER TABLE peers ADD COLUMN hall INTEGER;
ALTER TABLE peers ADD COLUMN alias_key TEXT;
ALTER TABLE peers ADD COLUMN lobby BLOB;
ALTER TABLE peers ADD COLUMN farewell BLOB;
CREATE INDEX seats ON peers (hall) WHERE hall IS NOT NULL;

-- Each peer as the owner knows them. A member who is a friend has that friend's name and trust,
-- and one who is not can never have a friend's name. `talk` is the conversation that they are in.
CREATE VIEW speakers AS
SELECT peer.id, coalesce(peer.hall, peer.id) AS talk, substr(hall.name, 2) AS room, friend.id AS friend,
    CASE WHEN friend.name != friend.quote THEN friend.name
         WHEN EXISTS (SELECT 1 FROM peers WHERE name_key = peer.alias_key)
         THEN peer.name || '~' || lower(hex(substr(peer.fingerprint, 1, 2)))
         ELSE peer.name END AS name,
    iif(hall.trust = 'review', 'review', coalesce(friend.trust, peer.trust)) AS trust,
    coalesce(hall.paused_at, peer.paused_at) AS paused_at
FROM peers peer
LEFT JOIN peers hall ON hall.id = peer.hall
LEFT JOIN peers friend ON peer.hall != peer.id AND friend.fingerprint = substr(peer.fingerprint, 1, 32);

-- A room message that does not mention us wakes nobody.
ALTER TABLE unread ADD COLUMN quiet INTEGER NOT NULL DEFAULT 0;
ALTER TABLE held ADD COLUMN quiet INTEGER NOT NULL DEFAULT 0;

CREATE TABLE rooms (
    id         INTEGER PRIMARY KEY REFERENCES peers,
    state      TEXT NOT NULL,
    owner_card BLOB NOT NULL,
    invitation BLOB,
    seat_key   BLOB,
    roster     BLOB,
    handovers  BLOB
);

-- Friends whom we have invited to our rooms.
CREATE TABLE guests (
    room INTEGER NOT NULL,
    peer INTEGER NOT NULL,
    PRIMARY KEY (room, peer)
) WITHOUT ROWID;

-- Messages of ours that count as queued, however far they have got, and why.
CREATE TABLE unfinished (
    id     BLOB PRIMARY KEY,
    reason TEXT NOT NULL
) WITHOUT ROWID;

-- Files that we sent, until all their `readers` have them. The ciphertext is in `files/`.
CREATE TABLE uploads (
    id       BLOB PRIMARY KEY,
    message  BLOB NOT NULL,
    size     INTEGER NOT NULL,
    made_at  REAL NOT NULL,
    done     INTEGER NOT NULL,
    is_stale INTEGER NOT NULL,
    retry_at REAL NOT NULL,
    failures INTEGER NOT NULL
);
CREATE TABLE readers (
    upload BLOB NOT NULL REFERENCES uploads ON DELETE CASCADE,
    peer   INTEGER NOT NULL,
    PRIMARY KEY (upload, peer)
) WITHOUT ROWID;

-- Messages whose files are fetched at once, since their sender has no relay to leave them at.
CREATE TABLE prefetches (
    n        INTEGER PRIMARY KEY,
    retry_at REAL NOT NULL
);
