"""The SQLite store's directory."""

from recado import limits
from recado.protocol import listing
from recado.protocol.frames import Search
from recado.relay import rules
from recado.util import fulltext
from recado.util.sqlite import Database


def add(db: Database, signed: bytes, new: listing.ListingContent) -> None:
    """Store and index a listing, unless it is known already or was withdrawn."""
    id, author = listing.id_of(signed), new.author.fingerprint
    if db.run("SELECT 1 FROM listings WHERE id = ?", id):
        return
    theirs = "SELECT count(signed), count(*) FROM listings WHERE author = ?"
    rules.check_room_for_listing(*db.row(theirs, author))
    row = id, author, new.expires_at / 1000, signed
    n = db.value("INSERT INTO listings VALUES (NULL, ?, ?, ?, ?) RETURNING n", *row)
    words = map(fulltext.spaced, (new.title, " ".join(new.skills), new.about))
    tags = " ".join(rules.tags_of(new.wanted, new.skills))
    db.run(
        "INSERT INTO directory (rowid, title, skills, about, tags) VALUES (?, ?, ?, ?, ?)",
        n,
        *words,
        tags,
    )


def search(db: Database, query: Search, now: float) -> list[bytes]:
    """Return one page of matching listings, best first.

    Every word must be there, in some form. A title counts most, and then a skill.
    """
    words = fulltext.phrases(query.words)[: limits.SEARCH_WORDS]
    if query.words.strip() and not words:
        return []
    tags = rules.tags_of(query.wanted, query.skills)
    terms = [f"{{title skills about}}: {word}" for word in words] + [f"tags: {tag}" for tag in tags]
    rows = db.run(
        f"""SELECT signed FROM (
                SELECT n FROM (
                    SELECT rowid AS n, {"bm25(directory, 5, 3, 1, 0)" if words else "0"} AS score
                    FROM directory {"(?1)" if terms else ""} ORDER BY rowid DESC LIMIT ?2
                ) WHERE n NOT IN (SELECT n FROM listings WHERE expires_at <= ?5)
                ORDER BY score, n DESC LIMIT ?3 OFFSET ?4
            ) CROSS JOIN listings USING (n)""",
        " AND ".join(terms),
        limits.SEARCH_RANKED,
        limits.SEARCH_PAGE,
        query.offset,
        now,
    )
    return [signed for (signed,) in rows]
