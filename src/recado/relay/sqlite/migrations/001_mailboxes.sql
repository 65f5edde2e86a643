CREATE TABLE mailboxes (
    id          INTEGER PRIMARY KEY,
    fingerprint BLOB NOT NULL UNIQUE,
    bearer_hash BLOB NOT NULL,
    card        BLOB NOT NULL
);

-- A mailbox has one slot for each friend, and one with an empty hash for friend requests.
CREATE TABLE slots (
    id         INTEGER PRIMARY KEY,
    mailbox    INTEGER NOT NULL REFERENCES mailboxes ON DELETE CASCADE,
    token_hash BLOB NOT NULL,
    envelopes  INTEGER NOT NULL DEFAULT 0,
    bytes      INTEGER NOT NULL DEFAULT 0,
    UNIQUE (mailbox, token_hash)
);
CREATE INDEX slots_in_use ON slots (mailbox) WHERE bytes > 0;

-- AUTOINCREMENT: a late acknowledgement must never name a newer envelope.
CREATE TABLE envelopes (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    mailbox      INTEGER NOT NULL,
    slot         INTEGER NOT NULL REFERENCES slots ON DELETE CASCADE,
    digest       BLOB NOT NULL,
    deposited_at REAL NOT NULL,
    body         BLOB NOT NULL
);
CREATE INDEX envelopes_in_order ON envelopes (mailbox);
CREATE INDEX envelopes_by_digest ON envelopes (mailbox, digest);
CREATE INDEX envelopes_by_slot ON envelopes (slot);
CREATE INDEX envelopes_by_age ON envelopes (deposited_at);

CREATE TRIGGER count_deposit AFTER INSERT ON envelopes BEGIN
    UPDATE slots SET envelopes = envelopes + 1, bytes = bytes + length(NEW.body)
    WHERE id = NEW.slot;
END;

CREATE TRIGGER count_deletion AFTER DELETE ON envelopes BEGIN
    UPDATE slots SET envelopes = envelopes - 1, bytes = bytes - length(OLD.body)
    WHERE id = OLD.slot;
END;
