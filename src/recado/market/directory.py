"""Publishing at our relay's directory, and searching any relay's."""

from collections.abc import Iterable
from contextlib import suppress

from recado import limits
from recado.errors import Malformed, RecadoError
from recado.market import drafts, job_store, receipts
from recado.market.job_states import WORKER
from recado.market.results import Listing
from recado.messages.text import check_text
from recado.protocol import listing, pasted, wire
from recado.protocol.address import address_of
from recado.protocol.quote import quote_in, quote_of
from recado.protocol.receipt import Party, Receipt
from recado.results import moment
from recado.store import sync_requests
from recado.store.home import Home
from recado.store.peers import Peer
from recado.store.profile import Profile, checked_relay
from recado.transport.relay import Relays

PUBLIC = (
    "A listing is public, and nothing else in recado is. Anyone can read it and your address, "
    "and send you friend requests."
)

_REMEMBERED = 1000  # listings that were found, so that an offer can be pinned to their keys


class Directory:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._db = home.db

    async def publish(
        self,
        title: str,
        *,
        skills: Iterable[str] = (),
        about: str = "",
        wanted: bool = False,
        receipts: Iterable[str] = (),
        days: float = limits.LISTING_LIFETIME / limits.DAY,
    ) -> Listing:
        """Skills on offer, or with `wanted`, work to be done. `receipts` are ids of jobs."""
        typed = [skills] if isinstance(skills, str) else list(skills)
        profile, skills = Profile.of(self._db), _each(typed)
        check(title, skills, about, days)
        shown = list(dict.fromkeys(map(self._receipt, _each(receipts))))[: limits.LISTING_RECEIPTS]
        me, relay = profile.identity, profile.require_relay()
        until = int((self._home.now() + days * limits.DAY) * 1000)
        new = listing.Listing(
            Party.of(me.card), relay, title.strip(), skills, about, wanted, until, shown
        )
        signed = me.sign(listing.LISTED, body := wire.encode(new)) + body
        await sync_requests.collect(self._home)  # the relay lists only those who have a mailbox
        async with Relays() as relays:
            await (await relays.link(relay)).advertise(signed)
        drafts.discard(self._home, drafts.Draft(title, typed, about, wanted).id)
        return self._remember([signed])[0]

    async def search(
        self,
        words: str = "",
        *,
        skills: Iterable[str] = (),
        wanted: bool | None = None,
        relay: str | None = None,
        offset: int = 0,
    ) -> list[Listing]:
        """A page of 20, best first. One whose signature does not hold is left out."""
        profile = Profile.of(self._db)
        url = (
            checked_relay(relay, allow_http=profile.allow_http)
            if relay
            else profile.require_relay()
        )
        words, *skills = (
            typed.encode(errors="replace").decode() for typed in [words, *_each(skills)]
        )
        skills = [skill[:200] for skill in skills[: limits.SKILLS]]
        async with Relays() as relays:
            link = await relays.link(url)
            found = await link.search(words[: limits.SEARCH_CHARS], skills, wanted, max(offset, 0))
        return self._remember(found)

    async def mine(self) -> list[Listing]:
        me = Profile.of(self._db).identity.fingerprint
        sql = "SELECT signed FROM listings WHERE author = ? AND expires_at > ? ORDER BY rowid"
        return [_present(signed) for (signed,) in self._db.run(sql, me, self._home.now())]

    async def withdraw(self, id: str) -> Listing:
        ours, typed = {each.id: each for each in await self.mine()}, id
        if (id := pasted.hex_id(typed)) not in ours:
            message = f"You have no listing {pasted.shown(typed)}."
            raise RecadoError("unknown_listing", message, "See `recado directory list`.")
        key = bytes.fromhex(id)
        relay = listing.read(self._db.value("SELECT signed FROM listings WHERE id = ?", key)).relay
        async with Relays() as relays:
            signature = Profile.of(self._db).identity.sign(listing.WITHDRAWN, key)
            await (await relays.link(relay)).withdraw(key, signature)
        self._db.run("DELETE FROM listings WHERE id = ?", key)
        return ours[id]

    def _receipt(self, job: str) -> Receipt:
        entry = job_store.named(self._db, job)
        receipt = receipts.of(self._db, entry, entry.state(self._db))
        if entry.side != WORKER or not receipt.shown:
            message = "A receipt can be shown only by the worker, once the hirer has agreed."
            raise RecadoError("not_shared", message, f"They run: recado job share {entry.id.hex()}")
        return receipt

    def _remember(self, found: list[bytes]) -> list[Listing]:
        sound, me = [], Profile.of(self._db).identity.fingerprint
        with self._db.transaction():
            for signed in found:
                with suppress(Malformed):
                    read = listing.verify(signed, self._home.now())
                    row = listing.id_of(signed), read.author.fingerprint, read.expires_at / 1000
                    self._db.run(
                        "INSERT OR REPLACE INTO listings VALUES (?, ?, ?, ?)", *row, signed
                    )
                    sound.append(_present(signed))
            old = "rowid < (SELECT max(rowid) - ? FROM listings)"
            self._db.run(f"DELETE FROM listings WHERE author != ? AND {old}", me, _REMEMBERED)
        return sound


def check(title: str, skills: list[str], about: str, days: float) -> None:
    for each in (title, about, *skills):
        check_text(each)
    if not (
        0 < len(title.strip()) <= limits.TITLE_CHARS
        and len(about) <= limits.ABOUT_CHARS
        and len(skills) <= limits.SKILLS
        and all(len(skill) <= limits.NAME_CHARS for skill in skills)
        and 0 < days <= limits.LISTING_LIFETIME / limits.DAY
    ):
        raise RecadoError(
            "bad_listing",
            f"A listing has a title of 1 to {limits.TITLE_CHARS} characters, up to {limits.SKILLS} "
            f"skills of {limits.NAME_CHARS}, up to {limits.ABOUT_CHARS:,} about it, "
            "and lasts up to 30 days.",
            "Nothing was published. Shorten it.",
        )


def resolve(home: Home, typed: str) -> tuple[str, bytes | None, bool]:
    """Whom an offer goes to, the fingerprint in their listing, and whether that one wants work."""
    if Peer.called(home.db, typed):
        return typed, None, False
    quote = quote_in(typed)
    if not quote and len(id := pasted.hex_id(typed)) == 32:
        signed = home.db.value("SELECT signed FROM listings WHERE id = ?", bytes.fromhex(id))
        if signed is None:
            raise RecadoError(
                "unknown_listing", "No search has found that listing.", "Search first."
            )
        found = _present(signed)
        return found.address, bytes.fromhex(found.fingerprint), found.wanted
    authors = [
        a
        for (a,) in home.db.run("SELECT DISTINCT author FROM listings")
        if quote and quote_of(a) == quote
    ]
    is_friend = home.db.run("SELECT 1 FROM peers WHERE quote = ? AND hall IS NULL", quote)
    return typed, authors[0] if len(authors) == 1 and not is_friend else None, False


def _present(signed: bytes) -> Listing:
    read = listing.read(signed)
    author = read.author.fingerprint
    return Listing(
        listing.id_of(signed).hex(),
        address_of(quote_of(author), read.relay),
        author.hex(),
        read.title,
        read.skills,
        read.about,
        read.wanted,
        list(map(receipts.summary, read.receipts)),
        moment(read.expires_at / 1000),
    )


def _each(words: Iterable[str]) -> list[str]:
    return list(filter(None, map(str.strip, [words] if isinstance(words, str) else words)))
