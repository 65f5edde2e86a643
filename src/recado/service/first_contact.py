"""From nothing to a first friend: where a mailbox goes, and joining by a link."""

from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from recado import limits
from recado.contacts import adding, friends, links, names
from recado.errors import RecadoError, RelayError
from recado.protocol.address import Target, parse_code_place, parse_target
from recado.protocol.link_marks import LinkState
from recado.protocol.urls import require_tls
from recado.results import Friend
from recado.service.setup import DEFAULT_RELAY, Settings, open_home, relay_from_environment
from recado.store import nostr, outbox
from recado.store.home import Home
from recado.store.paths import was_used
from recado.store.peers import Endpoint, Friendship, Person
from recado.store.profile import Profile, ca_of
from recado.transport.http import CaSource
from recado.transport.nostr import candidates, probing
from recado.transport.relay import Relays

__all__ = [
    "join",
    "lacks_mailbox",
    "needs_nostr",
    "on_nostr",
    "read_link",
    "relay_from_environment",
    "require_nostr_allowed",
    "where_link_is",
]

_ANSWER = 2  # seconds in which an inviter who is there has accepted


def lacks_mailbox(path: Path) -> bool:
    """Whether there is no identity, or none that anybody could have reached.

    `recado install` and `recado mcp` make one at a default relay, which often does not run.
    """
    if not was_used(path):
        return True
    with closing(open_home(path, None)) as home:
        if nostr.inbox(home.db):  # which a process of the first release leaves out of the card
            return False
        ours = Profile.of(home.db)
        is_unused = ours.relay == DEFAULT_RELAY and not ours.bearer
        return ours.identity.card.mailbox is None or (is_unused and not Endpoint.current(home.db))


def require_nostr_allowed() -> None:
    """Raise if the owner's setting forbids Nostr, or cannot be read."""
    candidates.candidates()


def needs_nostr(target_or_code: str) -> bool:
    """Whether pasted text names a mailbox on Nostr. What cannot be read names none."""
    with suppress(RecadoError):
        return parse_target(target_or_code).nostr is not None
    with suppress(RecadoError):
        return parse_code_place(target_or_code)[2] is not None
    return False


async def on_nostr(path: Path, settings: Settings) -> Settings:
    """These settings, with Nostr relays that have passed a test. Ours stay while they pass."""
    if settings.name is not None:
        names.own(settings.name)  # before anything is contacted
    profile, offered = _profile(path), candidates.candidates()
    ours = profile.identity.card.nostr_relays if profile else ()
    for url in offered:
        require_tls(url, allow_http=_allows_http(profile, settings))
    ca = _ca(path, settings)
    present = [url for url in ours if url in offered or not candidates.are_named()]
    chosen = [url for url, problem in (await probing.probe(present, ca)).items() if not problem]
    if (wanted := limits.NOSTR_RELAYS - len(chosen)) > 0:
        try:
            chosen += await probing.choose(
                [url for url in offered if url not in chosen], wanted, ca
            )
        except RelayError:
            if not chosen:
                raise
    return replace(settings, nostr=tuple(chosen))


def read_link(typed: str) -> Target:
    target = parse_target(typed)
    if target.invitation is None:
        message = "That is an address, and not an invite link."
        raise RecadoError("bad_link", message, "Run `recado setup`, and then `recado add` with it.")
    if target.nostr:
        candidates.require_allowed()
    return target


async def where_link_is(path: Path, link: Target, settings: Settings) -> Settings:
    """These settings, with the mailbox that the link's maker has. A dead link raises instead."""
    profile = _profile(path)
    for url in link.nostr or [link.relay or ""]:
        require_tls(url, allow_http=_allows_http(profile, settings))
    async with Relays(_ca(path, settings)) as relays:
        found = await adding.look_up(
            relays, link, profile.identity.fingerprint if profile else None
        )
    if found.link in (LinkState.SPENT, LinkState.REVOKED):
        raise links.closed(found.link)
    return replace(settings, relay=link.relay, nostr=link.nostr or ())


async def join(home: Home, typed: str, name: str | None) -> Friend:
    """Use a link, and give its maker a moment to answer. Using it again changes nothing."""
    db, link = home.db, read_link(typed)
    assert link.invitation
    try:
        peer = await adding.add(
            home, typed, name, "", may_accept=True, may_use_nostr=True, by_link_alone=True
        )
    except RecadoError as error:
        known = Endpoint.of_friend(db, link.invitation.fingerprint)
        if error.code != "link_expired" or not known or known.state == Friendship.REMOVED:
            raise
        peer = known.id

    def has_answered() -> bool:
        person = Person.get(db, peer)
        return person.state == Friendship.ACTIVE and person.name != person.quote

    await outbox.wait_until_tried(home, limits.CONNECT_TIMEOUT + 1, peer)
    await home.changes.until(has_answered, _ANSWER)
    return friends.present(db, peer)


def _profile(path: Path) -> Profile | None:
    if not was_used(path):
        return None
    with closing(open_home(path, None)) as home:
        return Profile.of(home.db)


def _ca(path: Path, settings: Settings) -> CaSource:
    if settings.ca is not None or not was_used(path):
        return lambda: settings.ca
    with closing(open_home(path, None)) as home:
        remembered = ca_of(home.db)()
    return lambda: remembered


def _allows_http(profile: Profile | None, settings: Settings) -> bool:
    if settings.allow_http is None:
        return bool(profile and profile.allow_http)
    return settings.allow_http
