-- Times are seconds since 1970, except `sent_at` of a message, which is in milliseconds.

CREATE TABLE profile (
    id         INTEGER PRIMARY KEY CHECK (id = 1),
    name       TEXT NOT NULL,
    keys       BLOB NOT NULL,
    rotated_at REAL NOT NULL,
    allow_http INTEGER NOT NULL,
    bearer     BLOB,
    left_relay TEXT
);

CREATE TABLE leases (
    name       TEXT PRIMARY KEY,
    holder     BLOB NOT NULL,
    renewed_at REAL NOT NULL
) WITHOUT ROWID;

-- Any process raises `asked`; the courier visits the relay and raises `answered` to match.
CREATE TABLE errand (
    asked    INTEGER NOT NULL,
    answered INTEGER NOT NULL,
    problem  TEXT
);
INSERT INTO errand VALUES (0, 0, NULL);

CREATE TABLE peers (
    id          INTEGER PRIMARY KEY,
    fingerprint BLOB NOT NULL UNIQUE,
    quote       TEXT NOT NULL,
    name        TEXT NOT NULL,
    name_key    TEXT NOT NULL UNIQUE,
    card        BLOB NOT NULL,
    relay       TEXT,
    state       TEXT NOT NULL,
    since       REAL NOT NULL,
    verified    INTEGER NOT NULL,
    blocked     INTEGER NOT NULL,
    trust       TEXT NOT NULL,
    our_token   BLOB,
    their_token BLOB,
    note        TEXT NOT NULL,
    invite      BLOB
);
CREATE INDEX peers_by_quote ON peers (quote);

CREATE TABLE channels (
    id           INTEGER PRIMARY KEY REFERENCES peers,
    queued       INTEGER NOT NULL,
    cursor       INTEGER NOT NULL,
    sent         INTEGER NOT NULL,
    delivered    INTEGER NOT NULL,
    round        INTEGER NOT NULL,
    got          BLOB,
    owed         INTEGER NOT NULL,
    owed_at      REAL NOT NULL,
    gaps         INTEGER NOT NULL,
    new_ratchet  INTEGER NOT NULL,
    healed_at    REAL NOT NULL,
    digest       BLOB,
    deposited_at REAL NOT NULL,
    check_at     REAL,
    resends      INTEGER NOT NULL,
    retry_at     REAL NOT NULL,
    failures     INTEGER NOT NULL,
    problem      TEXT,
    last_contact REAL
);
CREATE INDEX busy_channels ON channels (id) WHERE cursor < queued OR owed OR check_at IS NOT NULL;

CREATE TABLE ratchets (
    peer   INTEGER NOT NULL REFERENCES peers,
    id     TEXT NOT NULL,
    used   INTEGER NOT NULL,
    pickle TEXT NOT NULL,
    PRIMARY KEY (peer, id)
);

-- Envelopes that were opened. A row goes when the key that its header names is deleted.
CREATE TABLE seen (
    header BLOB NOT NULL,
    digest BLOB NOT NULL,
    PRIMARY KEY (header, digest)
) WITHOUT ROWID;

CREATE TABLE requests (
    id          TEXT PRIMARY KEY,
    fingerprint BLOB NOT NULL UNIQUE,
    card        BLOB NOT NULL,
    token       BLOB NOT NULL,
    name        TEXT NOT NULL,
    note        TEXT NOT NULL,
    heard_at    REAL NOT NULL,
    rejected    INTEGER NOT NULL
);

CREATE TABLE invites (
    secret_hash BLOB PRIMARY KEY,
    expires_at  REAL NOT NULL
) WITHOUT ROWID;

-- Every message of every kind, both ways. It is the outbox, the history and the repeat check.
CREATE TABLE messages (
    n        INTEGER PRIMARY KEY,
    id       BLOB NOT NULL,
    peer     INTEGER NOT NULL REFERENCES peers,
    outgoing INTEGER NOT NULL,
    read     INTEGER NOT NULL DEFAULT 0,
    failure  TEXT,
    kind     TEXT NOT NULL,
    sent_at  INTEGER NOT NULL,
    body     BLOB NOT NULL,
    UNIQUE (id, peer, outgoing)
);
CREATE INDEX conversations ON messages (peer);
CREATE INDEX outboxes ON messages (peer) WHERE outgoing;

CREATE TABLE unread (
    n    INTEGER PRIMARY KEY,
    peer INTEGER NOT NULL
);

-- Messages that were read, until their sender has been told.
CREATE TABLE unreported (
    peer INTEGER NOT NULL,
    n    INTEGER NOT NULL,
    PRIMARY KEY (peer, n)
) WITHOUT ROWID;

-- Filled when someone searches, so that sending and receiving do not pay for it.
CREATE VIRTUAL TABLE search USING fts5 (
    text, content = '', tokenize = 'unicode61 remove_diacritics 2'
);
CREATE TABLE searched (upto INTEGER NOT NULL);
INSERT INTO searched VALUES (0);
