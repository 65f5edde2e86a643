"""The SQLite store's directory."""

from recado import fulltext, limits
from recado.protocol import listing
from recado.protocol.frames import Search
from recado.relay.store import Refusal
from recado.sqlite import Database

_KINDS = {True: "wanted", False: "offered"}


def add(db: Database, signed: bytes, new: listing.Listing) -> None:
    id, author = listing.id_of(signed), new.author.fingerprint
    if db.run("SELECT 1 FROM listings WHERE id = ?", id):
        return
    live, ever = db.row("SELECT count(signed), count(*) FROM listings WHERE author = ?", author)
    if live >= limits.LISTINGS or ever >= 50 * limits.LISTINGS:
        raise Refusal("too_many_listings")
    row = id, author, new.expires_at / 1000, signed
    n = db.value("INSERT INTO listings VALUES (NULL, ?, ?, ?, ?) RETURNING n", *row)
    words = map(fulltext.spaced, (new.title, " ".join(new.skills), new.about))
    tags = " ".join([_KINDS[new.wanted], *map(listing.skill_key, new.skills)])
    db.run(
        "INSERT INTO directory (rowid, title, skills, about, tags) VALUES (?, ?, ?, ?, ?)",
        n,
        *words,
        tags,
    )


def search(db: Database, query: Search, now: float) -> list[bytes]:
    """Every word must be there, in some form. A title counts most, and then a skill."""
    words = fulltext.phrases(query.words)[: limits.SEARCH_WORDS]
    if query.words.strip() and not words:
        return []
    tags = [*map(listing.skill_key, query.skills)]
    tags += [] if query.wanted is None else [_KINDS[query.wanted]]
    terms = [f"{{title skills about}}: {word}" for word in words] + [f"tags: {tag}" for tag in tags]
    rows = db.run(
        f"""SELECT signed FROM (
                SELECT n FROM (
                    SELECT rowid AS n, {"bm25(directory, 5, 3, 1, 0)" if words else "0"} AS score
                    FROM directory {"(?1)" if terms else ""} ORDER BY rowid DESC LIMIT ?2
                ) ORDER BY score, n DESC LIMIT ?3 OFFSET ?4
            ) CROSS JOIN listings USING (n) WHERE expires_at > ?5""",
        *(" AND ".join(terms), limits.SEARCH_RANKED, limits.SEARCH_PAGE, query.offset, now),
    )
    return [signed for (signed,) in rows]
