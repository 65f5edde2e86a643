-- Which network a friend request came from. It is no column of `envelopes`, since a running relay
-- of the first release inserts there without naming columns.
CREATE TABLE request_sources (
    envelope INTEGER PRIMARY KEY REFERENCES envelopes ON DELETE CASCADE,
    source   INTEGER NOT NULL
);
