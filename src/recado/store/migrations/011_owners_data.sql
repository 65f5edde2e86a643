-- Processes of earlier formats may still have the home open, so this only adds what they can ignore.

-- The owner's settings for one conversation. Row 0 is the default, and NULL leaves one to that.
CREATE TABLE policies (
    id        INTEGER PRIMARY KEY,
    turns     INTEGER,
    outgoing  TEXT,
    keep_days INTEGER
);

-- What an agent wrote, until the owner releases or discards it. It is in no queue.
CREATE TABLE withheld (
    id           BLOB PRIMARY KEY,
    conversation INTEGER NOT NULL,
    project      INTEGER NOT NULL,
    kind         TEXT NOT NULL,
    sent_at      INTEGER NOT NULL,
    reason       TEXT NOT NULL,
    body         BLOB NOT NULL
);

-- Our last row that was ever put in an envelope for that endpoint. Later ones have surely not left.
CREATE TABLE sealed (
    peer INTEGER PRIMARY KEY,
    upto INTEGER NOT NULL
);
INSERT INTO sealed SELECT id, queued FROM channels WHERE queued;

-- Each copy of a message that we took back, and what came of that.
CREATE TABLE unsent (
    n       INTEGER PRIMARY KEY,
    outcome TEXT NOT NULL
);

-- `overhead` is what a sender has had us store beside mail, as it stood at `counted_at`.
CREATE TABLE quotas (
    id         INTEGER PRIMARY KEY,
    overhead   REAL NOT NULL,
    counted_at REAL NOT NULL,
    is_full    INTEGER NOT NULL
);
CREATE INDEX unread_by_peer ON unread (peer);

-- Where a friend's file was saved, which takes the place of our own copy.
CREATE TABLE saved_files (
    peer INTEGER NOT NULL,
    file BLOB NOT NULL,
    path BLOB NOT NULL,
    PRIMARY KEY (peer, file)
) WITHOUT ROWID;

-- As before, but that whoever is blocked counts as under review.
DROP VIEW speakers;
CREATE VIEW speakers AS
SELECT peer.id, coalesce(peer.hall, peer.id) AS talk, substr(hall.name, 2) AS room, friend.id AS friend,
    CASE WHEN friend.name != friend.quote THEN friend.name
         WHEN EXISTS (SELECT 1 FROM peers WHERE name_key = peer.alias_key)
         THEN peer.name || '~' || lower(hex(substr(peer.fingerprint, 1, 2)))
         ELSE peer.name END AS name,
    iif(hall.trust = 'review' OR peer.blocked OR friend.blocked, 'review',
        coalesce(friend.trust, peer.trust)) AS trust,
    coalesce(hall.paused_at, peer.paused_at) AS paused_at
FROM peers peer
LEFT JOIN peers hall ON hall.id = peer.hall
LEFT JOIN peers friend ON peer.hall != peer.id AND friend.fingerprint = substr(peer.fingerprint, 1, 32);

INSERT INTO held (n, peer, quiet) SELECT n, peer, quiet FROM unread
WHERE peer IN (SELECT id FROM speakers WHERE trust = 'review');
DELETE FROM unread WHERE n IN (SELECT n FROM held);
