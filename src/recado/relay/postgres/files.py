"""The PostgreSQL store's files: a row for each chunk."""

from recado import limits
from recado.protocol.frames import Put
from recado.relay.postgres.database import PostgresDatabase, Session
from recado.relay.rules import Quotas, Refusal, check_room_for_file, continues


async def put(db: PostgresDatabase, quotas: Quotas, owner: bytes, put: Put, now: float) -> int:
    """Append a chunk if it is the next, and return the bytes held. Only the last is synced."""
    end = put.offset + len(put.chunk)
    is_last = not put.chunk or end == put.size
    async with db.transaction(synced=is_last) as session:
        if not await session.fetch(
            "SELECT FROM accounts WHERE owner = $1 FOR NO KEY UPDATE", owner
        ):
            raise Refusal("unknown_mailbox")
        known = "SELECT id, size, held FROM files WHERE owner = $1 AND file = $2 FOR UPDATE"
        found = await session.fetchrow(known, owner, put.file)
        id, size, held = found or (await _reserve(session, quotas, owner, put, now), put.size, 0)
        if continues(put, held, size):
            await append(session, id, held, put.chunk)
            held = end
    return int(held)


async def append(session: Session, file: int, start: int, chunk: bytes) -> None:
    """Store a chunk that starts at offset `start`, and move the file's end past it."""
    await session.execute(
        """WITH added AS (INSERT INTO chunks VALUES ($1, $2, $3))
           UPDATE files SET held = $2 + octet_length($3) WHERE id = $1""",
        file,
        start,
        chunk,
    )


async def get(db: PostgresDatabase, owner: bytes, file: bytes, offset: int, length: int) -> bytes:
    """Read one chunk from `offset`, or refuse with `unknown_file` if it is not all there."""
    rows = await db.run(
        """SELECT held = size, substr(body, greatest($3::bigint - start, 0)::integer + 1, $5)
           FROM files LEFT JOIN chunks
           ON chunks.file = id AND start > $3::bigint - $4 AND start < $3::bigint + $5::integer
               AND start + octet_length(body) > $3::bigint
           WHERE owner = $1 AND files.file = $2 ORDER BY start""",
        owner,
        file,
        offset,
        limits.CHUNK_BYTES,
        length,
    )
    chunk = b"".join(part for _, part in rows if part)[:length]
    if rows and (rows[0][0] or len(chunk) == length):  # a reader may follow the upload
        return chunk
    raise Refusal("unknown_file")


async def _reserve(session: Session, quotas: Quotas, owner: bytes, put: Put, now: float) -> int:
    """Check the owner's quota against the file's full size, and add its row."""
    theirs = "SELECT count(*), coalesce(sum(size), 0)::bigint FROM files WHERE owner = $1"
    ((files, used),) = await session.fetch(theirs, owner)
    check_room_for_file(quotas, files, used, put.size)
    return await add(session, owner, put.file, put.size, now)


async def add(session: Session, owner: bytes, file: bytes, size: int, now: float) -> int:
    """Add the row of a file that has no chunks yet, and return its id."""
    sql = "INSERT INTO files (owner, file, size, put_at) VALUES ($1, $2, $3, $4) RETURNING id"
    return int(await session.fetchval(sql, owner, file, size, now))
