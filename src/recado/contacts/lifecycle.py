"""The steps of a friendship, whoever takes them. Each runs inside its caller's transaction."""

from contextlib import suppress

from recado import limits
from recado.errors import Malformed, RecadoError
from recado.protocol import wire
from recado.protocol.batch import Introduction
from recado.protocol.card import verify_card
from recado.store import outbox, sync_requests
from recado.store.channels import Channel
from recado.store.home import Home
from recado.store.peers import ACTIVE, REMOVED, Peer, Step
from recado.store.profile import Profile
from recado.store.registry import Arrivals

HELLO = "hello"


def ask(home: Home, peer: Peer) -> None:
    """The courier repeats the request until it is answered, or too old."""
    _take(home, peer, Step.WE_ASKED)
    peer.their_token = None
    peer.save(home.db)
    greet(home, peer)


def begin(home: Home, peer: Peer, their_token: bytes) -> None:
    """Both sides want it. Any batch that shows their token tells them that we agree."""
    _take(home, peer, Step.BOTH_AGREED)
    peer.their_token, peer.note, peer.invite = their_token, "", None
    peer.save(home.db)
    greet(home, peer)
    for hear in home.kinds.on_beginning:
        hear(peer.id)


def greet(home: Home, peer: Peer) -> None:
    """Send our name and our current card."""
    if peer.state == ACTIVE:
        profile = Profile.of(home.db)
        hello = Introduction(profile.identity.signed_card, profile.name)
        outbox.post(home, peer.id, HELLO, hello)
    else:
        channel = Channel.get(home.db, peer.id)
        channel.owe()
        channel.save(home.db)


def greet_all(home: Home) -> None:
    for peer in Peer.where(home.db, "state != ? AND hall IS NOT id", REMOVED):
        greet(home, peer)


def hear_hello(home: Home, peer_id: int, arrivals: Arrivals) -> None:
    peer = Peer.get(home.db, peer_id)
    for _, item in arrivals:
        with suppress(Malformed):  # one bad message must not hold up the rest
            hello = wire.decode(item.body, Introduction, "bad_message")
            verify_card(hello.card, peer.identity)
            peer.adopt(home.db, hello.card)
            peer.hear_name(home.db, hello.name)
    peer.save(home.db)


def pair(home: Home, peer: Peer, our_token: bytes, their_token: bytes) -> None:
    """Both tokens were agreed on while pairing."""
    begin(home, peer, their_token)
    peer.our_token, peer.verified = our_token, True
    peer.save(home.db)


def end(home: Home, peer: Peer, reason: str, *, tell_them: bool) -> None:
    """The cascade. History stays, and so do the pinned keys and a block."""
    _take(home, peer, Step.ENDED)
    peer.trust = "normal" if peer.trust == "trusted" else peer.trust
    peer.note, peer.invite, peer.our_hold, peer.their_hold = "", None, None, None
    peer.save(home.db)
    channel = Channel.get(home.db, peer.id)
    outbox.give_up(home.db, channel, reason)
    channel.owed, channel.owed_at, channel.gaps = int(tell_them), 0.0, 0
    channel.save(home.db)
    home.db.run("DELETE FROM ratchets WHERE peer = ?", peer.id)
    home.db.run("DELETE FROM unreported WHERE peer = ?", peer.id)
    for forget in home.kinds.on_removal:
        forget(peer.id)


def _take(home: Home, peer: Peer, step: Step) -> None:
    db = home.db
    friends = db.value("SELECT count(*) FROM peers WHERE state != ?", REMOVED)
    if peer.state == REMOVED and friends >= limits.FRIENDS:
        raise RecadoError(
            "too_many_friends",
            f"An identity can have {limits.FRIENDS:,} friends.",
            "Remove one that you no longer need.",
        )
    peer.take(step, home.now())
    channel = Channel.get(db, peer.id)
    channel.rewind()
    channel.succeeded()
    channel.resends = 0
    channel.save(db)
    db.run("DELETE FROM requests WHERE fingerprint = ?", peer.fingerprint)
    sync_requests.ask(db)  # our relay has to learn of the token that was made or revoked
