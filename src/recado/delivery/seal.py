"""The courier's outgoing steps. Each runs inside a transaction, and none touches the network."""

from typing import NamedTuple

from recado import limits
from recado.contacts import lifecycle
from recado.contacts.card_lookup import key_mismatch
from recado.errors import Malformed, RecadoError, RelayError
from recado.protocol import envelope, frames
from recado.protocol.batch import Batch, Introduction
from recado.protocol.card import read_card, verify_card
from recado.store import outbox, ratchets
from recado.store.channels import Channel
from recado.store.home import Home
from recado.store.peers import ACTIVE, INVITED, REMOVED, Peer
from recado.store.profile import Profile
from recado.util.sqlite import Database


class SealedBatch(NamedTuple):
    """An envelope, and what becomes true once it is deposited."""

    to: bytes
    token: bytes | None
    envelope: bytes
    before: Channel
    upto: int
    reported: list[int]


def has_batch(peer: Peer, channel: Channel) -> bool:
    return channel.owed > 0 or (peer.state == ACTIVE and channel.cursor < channel.queued)


def seal_next(home: Home, peer_id: int) -> SealedBatch | None:
    """The envelope is not stored. If it is lost, the same messages are sealed afresh."""
    db = home.db
    profile, peer, channel = Profile.of(db), Peer.get(db, peer_id), Channel.get(db, peer_id)
    if not has_batch(peer, channel) or peer.our_token is None:
        return None
    me, card = profile.identity, read_card(peer.card)
    batch = Batch(me.fingerprint, peer.identity, peer.our_token, peer.their_token)
    upto, reported = channel.cursor, list[int]()
    if peer.state == INVITED:
        batch.request = Introduction(me.signed_card, profile.name, peer.note, peer.invite)
        batch.request.carried = outbox.first_of(db, channel, home.kinds.in_requests)
    elif peer.state == REMOVED:
        batch.bye, batch.got, batch.farewell = True, channel.got, peer.farewell
    else:
        upto, reported = _fill(db, channel, batch)

    ratchet = None if channel.new_ratchet else next(ratchets.of(db, peer_id), None)
    if ratchet is None:
        ratchet = me.account.start_ratchet(card.x25519, card.fallback)
        channel.new_ratchet = False
        channel.save(db)
    sealed = envelope.seal(me, card, ratchet, batch)
    if peer.state != REMOVED:
        ratchets.keep(db, peer_id, ratchet)
    token = peer.lobby if peer.lobby and channel.last_contact is None else peer.their_token
    return SealedBatch(peer.identity, token, sealed, channel, upto, reported)


def _fill(db: Database, channel: Channel, batch: Batch) -> tuple[int, list[int]]:
    items, upto = outbox.next_items(db, channel)
    batch.items, batch.after = tuple(items), outbox.unreceipted_id(db, channel)
    read = db.run(
        """SELECT n, id FROM unreported JOIN messages USING (n)
           WHERE unreported.peer = ? ORDER BY n LIMIT ?""",
        *(channel.id, limits.BATCH_MESSAGES),
    )
    batch.got, batch.read = channel.got, tuple(id for _, id in read)
    batch.resend = channel.gaps > 0
    return upto, [n for n, _ in read]


def deposited(home: Home, parcel: SealedBatch, *, is_direct: bool = False) -> None:
    db, before = home.db, parcel.before
    channel = Channel.get(db, before.id)
    channel.succeeded()
    channel.sent = max(channel.sent, parcel.upto)
    # After a rewind, this envelope settles nothing: the friendship itself may have changed.
    if channel.round == before.round:
        channel.cursor = max(channel.cursor, parcel.upto)
        channel.owed -= before.owed
        channel.gaps -= before.gaps
        channel.digest = None if is_direct else frames.digest(parcel.envelope)
        channel.deposited_at = home.now()
        if channel.cursor > channel.delivered or Peer.get(db, before.id).state == INVITED:
            channel.check_at = channel.receipt_due()
    if parcel.reported:
        reported = [(before.id, n) for n in parcel.reported]
        db.run_many("DELETE FROM unreported WHERE peer = ? AND n = ?", reported)
        if len(reported) == limits.BATCH_MESSAGES:
            channel.owe()
    channel.save(db)


def probed(home: Home, before: Channel, *, held: bool) -> None:
    """Resend only what has left the relay, so that a friend who is away gets one copy."""
    channel, now = Channel.get(home.db, before.id), home.now()
    channel.succeeded()
    if channel.check_at is not None and channel.round == before.round:
        if held:
            wait = max((now - channel.deposited_at) / 2, limits.RESEND_FLOOR)
            channel.check_at = now + min(wait, limits.PROBE_CEILING)
        else:
            channel.resends += 1
            channel.rewind()
            channel.owe()
    channel.save(home.db)


def refused(home: Home, before: Peer, error: RecadoError) -> None:
    peer, now = Peer.get(home.db, before.id), home.now()
    if isinstance(error, RelayError) and error.code == "stale_card":
        try:
            verify_card(error.card or b"", peer.identity)
            if peer.adopt(home.db, error.card or b""):
                lifecycle.greet(home, peer)  # if they were restored, our card may be news
            if peer.card != before.card:
                return
        except Malformed:
            pass
        error = key_mismatch(peer.relay or "")
    channel = Channel.get(home.db, peer.id)
    channel.failed(error, now, error.retry_after if isinstance(error, RelayError) else 0.0)
    if before.state == peer.state == REMOVED and error.code == "unknown_token":
        channel.owed = 0  # they have ended it too, so nobody is left to tell
    channel.save(home.db)


def is_overdue(peer: Peer, now: float) -> bool:
    return peer.state != ACTIVE and now - peer.since > limits.REQUEST_LIFETIME


def abandon(home: Home, peer_id: int) -> None:
    """Stop repeating a request, or a goodbye, that nothing has come of."""
    peer = Peer.get(home.db, peer_id)
    if not is_overdue(peer, home.now()):
        return
    if peer.state == INVITED:
        lifecycle.end(home, peer, "They never accepted your friend request.", tell_them=False)
    home.db.run("UPDATE channels SET owed = 0 WHERE id = ?", peer_id)
