"""Finding the friend or the room that typed text stands for."""

import re
from collections.abc import Callable

from recado.contacts import names
from recado.errors import RecadoError, listed
from recado.protocol import pasted
from recado.protocol.quote import as_quote, quote_in
from recado.store import conversations, peers, projects, retirements
from recado.store.conversations import Conversation
from recado.store.peers import Friendship, Person, RoomRecord
from recado.util.sqlite import Database


def exactly(db: Database, name: str) -> Person | None:
    """The person with just that name, in any letter case. A quote is nobody's name."""
    if len(name.strip()) > pasted.LONGEST_NAME or as_quote(name.partition("@")[0]):
        return None
    found = Person.with_name_key(db, names.key_of(name))
    return found if found and found.name != found.quote else None


def person(db: Database, typed: str) -> Person:
    """A friend, present or past, by name, quote or address."""
    if exact := exactly(db, typed):
        return exact
    if quote := quote_in(typed):
        found = Person.with_quote(db, quote)
        require_one_meaning(typed, quote, lambda word: _names_another(db, word, quote))
    else:
        readings = (exactly(db, name) for name in pasted.names(typed))
        found = [each for each in readings if each][:1]
    if len(found) == 1:
        return found[0]
    if found:
        raise RecadoError(
            "ambiguous_quote",
            f"Several friends have that quote: {', '.join(each.name for each in found)}.",
            "One of them may be an impostor. Compare their fingerprints, and use a name.",
        )
    known = listed(each.name for each in Person.everyone(db) if each.state != Friendship.REMOVED)
    raise RecadoError(
        "unknown_friend",
        f"No friend is called {pasted.shown(typed)}. "
        + (f"Your friends are: {known}." if known else "You have no friends yet."),
        "Use a friend's name, or add this one first by their address.",
    )


def require_one_meaning(typed: str, quote: str, names_another: Callable[[str], bool]) -> None:
    """Refuse text such as "bea (QUOTE)", where the name is not of that quote's owner."""
    own_words = set(re.split(r"[-.]", quote))
    words = {word.strip("._-") for word in re.findall(r"[\w.~-]+", typed.casefold())}
    if any(map(names_another, words - own_words)):
        raise RecadoError(
            "ambiguous_quote",
            f"{pasted.shown(typed)} holds one person's name and another's quote.",
            "Give just one of the two.",
        )


def _names_another(db: Database, word: str, quote: str) -> bool:
    named = exactly(db, word)
    return named is not None and named.quote != quote


def friend(db: Database, typed: str) -> Person:
    """A person whom we can write to, now or once they accept."""
    found = person(db, typed)
    if found.state == Friendship.REMOVED:
        retirements.require_in_use(db)
        retirements.require_not_retired(db, found.fingerprint)
    return require_friend(found)


def require_friend(found: Person) -> Person:
    if found.state == Friendship.REMOVED:
        raise RecadoError(
            "not_a_friend",
            f"The friendship with {found.name} has ended. Nothing was sent.",
            "To start again, add them by their address.",
        )
    return found


def keyed_friend(db: Database, typed: str) -> Person:
    """A friend on recado's own wire, which all that is more than text needs."""
    found = friend(db, typed)
    if found.gateway:
        raise RecadoError(
            "text_only",
            f"{found.name} is behind a gateway, which takes only text, unencrypted.",
            "Send them a message instead.",
        )
    return found


def room(db: Database, typed: str) -> RoomRecord:
    """A room by its name, with or without the #."""
    for name in pasted.names(typed, "#"):
        if found := RoomRecord.with_name_key(db, names.room_key(name)):
            return found
    raise unknown_room(db, typed)


def unknown_room(db: Database, typed: str) -> RecadoError:
    """It lists no invitation, since a room's name is its inviter's words."""
    known = listed(each.name for each in RoomRecord.joined(db)) or "none"
    message = f"There is no room {pasted.shown(typed)}. You are in: {known}."
    return RecadoError("unknown_room", message, "List your rooms and invitations, or create it.")


def project(db: Database, typed: str) -> int:
    """One of our own projects by its name, with or without `me:`."""
    name = typed.strip()[: pasted.LONGEST_NAME]
    found = projects.id_of(db, projects.spelt(split_project(name)[1] or name))
    if found is None:
        known = listed(each.name for each in projects.every(db))
        raise RecadoError(
            "unknown_project",
            f"You have no project {pasted.shown(typed)}. "
            + (f"You have: {known}." if known else "You have none yet."),
            "A project exists once an agent has been started in its folder.",
        )
    return found


def split_project(typed: str) -> tuple[str, str | None]:
    """Part FRIEND:PROJECT. The colon of an address, or after a bare name, parts nothing."""
    if ":" not in typed or len(typed) > pasted.LONGEST_NAME or pasted.is_room(typed):
        return typed, None
    who, _, name = typed.partition(":")
    if "@" in who.lstrip(" *_`'\"<@") or "@" in name or not projects.spelt(name):
        return typed, None
    return who, projects.spelt(name)


def own_conversation(db: Database, typed: str) -> Conversation | None:
    """That with one of our own projects, if the text is `me:PROJECT`."""
    who, name = split_project(typed)
    if name is None or f"{projects.spelt(who)}:" != projects.OWN:
        return None
    return conversations.get(db, peers.of_project(db, project(db, name)))


def conversation(db: Database, typed: str) -> Conversation:
    """That with a friend, with a project of ours or, with a # before the name, that of a room."""
    if own := own_conversation(db, typed):
        return own
    found = room(db, typed) if pasted.is_room(typed) else person(db, split_project(typed)[0])
    return conversations.get(db, found.id)


def open_conversation(db: Database, typed: str) -> Conversation:
    """One that we can write in."""
    if not pasted.is_room(typed):
        own = own_conversation(db, typed)
        return own or conversations.get(db, friend(db, split_project(typed)[0]).id)
    retirements.require_in_use(db)
    found = room(db, typed)
    if found.state != Friendship.ACTIVE:
        message = f"You are not a member of {found.name}."
        if found.state == Friendship.INVITED:
            message += " Its owner has not yet let you in."
        raise RecadoError("not_a_member", message, "See `recado room list`.")
    return conversations.get(db, found.id)
