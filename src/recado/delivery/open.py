"""The courier's incoming step: authenticate first, change state second."""

import hmac
import itertools
import logging

from recado import limits
from recado.contacts import lifecycle, requests
from recado.errors import Malformed, RecadoError, StorageError
from recado.protocol import envelope
from recado.protocol.batch import Batch
from recado.store import outbox, ratchets
from recado.store.channels import Channel
from recado.store.home import Home
from recado.store.peers import INVITED, REMOVED, Peer
from recado.store.profile import Profile
from recado.store.registry import Arrivals, store
from recado.util.sqlite import Database

log = logging.getLogger(__name__)


def open_or_drop(home: Home, sealed: bytes) -> None:
    try:
        open_envelope(home, sealed)
    except StorageError:
        raise
    except RecadoError as error:
        log.info("Dropped an envelope: %s", error.code)
    except Exception:  # our own bug, which must not block the mailbox
        log.exception("Dropped an envelope that could not be handled")


def open_envelope(home: Home, sealed: bytes) -> None:
    """Raises Malformed, having changed nothing, if the envelope is of no use."""
    db = home.db
    me = Profile.of(db).identity
    signed = envelope.unwrap(me, sealed)
    with db.transaction():
        remember = "INSERT OR IGNORE INTO seen VALUES (?, ?) RETURNING 1"
        if not db.run(remember, signed.header, signed.digest):
            raise Malformed("repeat")
        peer = Peer.with_fingerprint(db, signed.sender)
        if peer and peer.blocked:
            raise Malformed("blocked_sender")
        friend = peer if peer and peer.state != REMOVED else None
        seats = Peer.seats_of(db, signed.sender)
        ties = [friend, *seats] if friend else seats
        try:
            known = (ratchet for tie in ties for ratchet in ratchets.of(db, tie.id))
            ratchet, batch = envelope.decrypt(me, signed, known)
        except Malformed as error:
            if error.code == "undecryptable" and sum(_heal(home, tie) for tie in ties):
                return
            raise
        friend = next((seat for seat in seats if _same(batch.token, seat.our_token)), friend)
        if friend:
            ratchets.keep(db, friend.id, ratchet)

        if batch.bye and friend:
            _hear_goodbye(home, friend, batch)
        elif batch.bye:
            requests.withdraw(home, batch)
        elif friend and _same(batch.token, friend.our_token):
            _hear_friend(home, friend, batch)
        elif batch.request and batch.token is None:
            requests.hear(home, peer, batch, batch.request)
        else:
            raise Malformed("ended_friendship")


def _heal(home: Home, peer: Peer) -> bool:
    """Well signed, unseen and yet undecryptable: one of us was restored from an old copy."""
    channel, now = Channel.get(home.db, peer.id), home.now()
    if abs(now - channel.healed_at) < limits.HEAL_INTERVAL:
        return False
    channel.healed_at = now
    channel.start_over()
    channel.save(home.db)
    return True


def _hear_goodbye(home: Home, peer: Peer, batch: Batch) -> None:
    if not (_same(batch.token, peer.our_token) or _same(batch.grant, peer.their_token)):
        raise Malformed("ended_friendship")
    channel = Channel.get(home.db, peer.id)
    outbox.hear_receipts(home.db, channel, batch)
    channel.last_contact = home.now()
    channel.save(home.db)
    lifecycle.end(home, peer, "They ended the friendship.", tell_them=False)
    for hear in home.kinds.on_goodbye:
        hear(peer.id, batch.farewell)


def _hear_friend(home: Home, peer: Peer, batch: Batch) -> None:
    db, now = home.db, home.now()
    if peer.state == INVITED or not _same(batch.grant, peer.their_token):
        lifecycle.begin(home, peer, batch.grant)
    channel = Channel.get(db, peer.id)
    channel.last_contact = now
    outbox.hear_receipts(db, channel, batch)
    if batch.resend:
        channel.rewind()
        channel.retry_at = 0.0

    arrivals: Arrivals = []
    if batch.after is not None and not _has(db, peer.id, batch.after):
        channel.ask_for_resend()  # these come again too, behind what is missing
    elif batch.items:
        arrivals = store(db, peer.id, batch.items)
        channel.got = batch.items[-1].id
        channel.owe(now + limits.RECEIPT_DELAY)
    channel.save(db)
    for kind, run in itertools.groupby(arrivals, lambda arrival: arrival[1].kind):
        if peer.hall and kind not in home.kinds.in_rooms:
            db.run_many("UPDATE messages SET kind = 'refused' WHERE n = ?", [(n,) for n, _ in run])
        elif handle := home.kinds.on_arrival.get(kind):
            handle(peer.id, list(run))


def _has(db: Database, peer: int, id: bytes) -> bool:
    sql = "SELECT 1 FROM messages WHERE id = ? AND peer = ? AND outgoing = 0"
    return bool(db.run(sql, id, peer))


def _same(shown: bytes | None, token: bytes | None) -> bool:
    return shown is not None and token is not None and hmac.compare_digest(shown, token)
