-- Whose each task and context of an exposed A2A agent is. `friend` is a fingerprint. `id` is what
-- that friend calls it, which differs from `agents_id` for a context that they named themselves.
CREATE TABLE owned_ids (
    agent     TEXT NOT NULL,
    kind      TEXT NOT NULL,
    agents_id TEXT NOT NULL,
    friend    BLOB NOT NULL,
    id        TEXT NOT NULL,
    PRIMARY KEY (agent, kind, agents_id)
) WITHOUT ROWID;
CREATE INDEX owned_ids_by_friend ON owned_ids (agent, kind, friend, id);
