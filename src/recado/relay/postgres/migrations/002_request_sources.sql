-- Which network a friend request came from.
ALTER TABLE envelopes ADD COLUMN source integer;
CREATE INDEX ON envelopes (owner, id) WHERE token_hash = '';
