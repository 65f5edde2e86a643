-- Times are seconds since 1970. An `owner` is a fingerprint.

CREATE TABLE accounts (
    owner       bytea PRIMARY KEY,
    n           bigint GENERATED ALWAYS AS IDENTITY,
    bearer_hash bytea NOT NULL,
    card        bytea NOT NULL
);

-- Apart from `accounts`, since each deposit writes a new version of this row. Whoever changes a
-- mailbox's slots or envelopes locks it first, which keeps the counts exact and the ids in order.
CREATE TABLE mailboxes (
    owner   bytea PRIMARY KEY REFERENCES accounts ON DELETE CASCADE,
    header  bytea NOT NULL,
    size    bigint NOT NULL DEFAULT 0,
    session bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 70);

CREATE TABLE slots (
    owner      bytea NOT NULL,
    token_hash bytea NOT NULL,
    envelopes  bigint NOT NULL DEFAULT 0,
    size       bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (owner, token_hash)
) WITH (fillfactor = 70);

CREATE TABLE envelopes (
    owner        bytea NOT NULL,
    id           bigint GENERATED ALWAYS AS IDENTITY,
    token_hash   bytea NOT NULL,
    digest       bytea NOT NULL,
    deposited_at float8 NOT NULL,
    body         bytea NOT NULL,
    PRIMARY KEY (owner, id)
) WITH (
    toast_tuple_target = 8160,  -- the usual envelope is just over the default
    autovacuum_vacuum_scale_factor = 0.01
);
ALTER TABLE envelopes ALTER body SET STORAGE EXTERNAL;  -- ciphertext does not compress
CREATE INDEX ON envelopes (digest);
CREATE INDEX ON envelopes (deposited_at);

CREATE TABLE pairings (
    slot       bigint NOT NULL,
    step       integer NOT NULL,
    expires_at float8 NOT NULL,
    body       bytea NOT NULL,
    PRIMARY KEY (slot, step)
);
CREATE INDEX ON pairings (expires_at);

CREATE TABLE files (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    owner  bytea NOT NULL REFERENCES accounts ON DELETE CASCADE,
    file   bytea NOT NULL,
    size   bigint NOT NULL,
    held   bigint NOT NULL DEFAULT 0,
    put_at float8 NOT NULL,
    UNIQUE (owner, file)
);
CREATE INDEX ON files (put_at);

CREATE TABLE chunks (
    file  bigint NOT NULL REFERENCES files ON DELETE CASCADE,
    start bigint NOT NULL,
    body  bytea NOT NULL,
    PRIMARY KEY (file, start)
);
ALTER TABLE chunks ALTER body SET STORAGE EXTERNAL;

-- Unlike the built-in English one, it drops no common word.
CREATE TEXT SEARCH DICTIONARY stemmer (TEMPLATE = snowball, language = english);
CREATE FUNCTION stems(words text[]) RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT coalesce(array_agg(DISTINCT (ts_lexize('stemmer', word))[1]), '{}') FROM unnest(words) word
$$;

-- `signed` is null once it is withdrawn. `words` has the stems of all its text, and its tags.
CREATE TABLE listings (
    n          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id         bytea NOT NULL UNIQUE,
    author     bytea NOT NULL,
    expires_at float8 NOT NULL,
    title      text[] NOT NULL,
    skills     text[] NOT NULL,
    words      text[] COLLATE "C" NOT NULL,
    signed     bytea
);
CREATE INDEX ON listings (author);
CREATE INDEX ON listings (expires_at);
CREATE INDEX ON listings USING gin (words) WITH (fastupdate = off);

CREATE TABLE bans (owner bytea PRIMARY KEY);
