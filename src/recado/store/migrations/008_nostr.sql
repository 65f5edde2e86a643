-- Processes of earlier formats may still have the home open, so this only adds what they can ignore.

-- Invite links that were used, by the fingerprint in `used_by`, or else revoked.
CREATE TABLE closed_invites (
    secret_hash BLOB NOT NULL UNIQUE,
    used_by     BLOB,
    closed_at   REAL NOT NULL
);

-- Envelopes from Nostr that were dealt with, so that a repeat costs no decryption.
CREATE TABLE nostr_seen (
    name    BLOB PRIMARY KEY,
    seen_at REAL NOT NULL
) WITHOUT ROWID;

-- How each of our Nostr relays does: at the last visit, and in the last test.
CREATE TABLE nostr_relays (
    id            TEXT PRIMARY KEY,
    visit_problem TEXT,
    probe_problem TEXT,
    probed_at     REAL NOT NULL,
    failing_since REAL
) WITHOUT ROWID;

-- Parts of files that travel as messages. A body is emptied once it is no longer needed.
CREATE INDEX pieces ON messages (peer) WHERE kind = 'piece' AND length(body) > 0;
