-- Processes of earlier formats may still have the home open, so this only adds what they can ignore.

-- The same rows as before, now in the order in which they fall due.
DROP INDEX busy_channels;
CREATE INDEX busy_channels ON channels (
    max(retry_at, iif(cursor < queued, 0, min(iif(owed, owed_at, 1e99), coalesce(check_at, 1e99))))
) WHERE cursor < queued OR owed OR check_at IS NOT NULL;
