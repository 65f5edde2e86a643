"""Members bringing each other up to date, so that a roster does not depend on its owner's mail.

They exchange epochs, which are small, and a roster goes only to one who asks for it. Each function
runs inside its caller's transaction.
"""

import time

from recado import limits
from recado.protocol import roster
from recado.protocol.card import EPOCHS, read_card
from recado.protocol.roster import Roster
from recado.rooms import membership
from recado.rooms.membership import Membership
from recado.rooms.wire import EPOCH, ROSTER, Epoch, RosterUpdate
from recado.store import conversations, key_values, outbox
from recado.store.peers import RoomMember
from recado.store.profile import Profile
from recado.util.sqlite import Database

NEIGHBOURS = 2  # who are told of a lesser change; all telling all would cost n² for each joining
ANSWER_INTERVAL = limits.HOUR  # between copies of one roster for one member; asking costs far less


def spread(db: Database, ours: Membership, before: Roster, source: int) -> None:
    """Tell other members of the roster that has just replaced `before`."""
    audience = _audience(before, ours.current, Profile.of(db).identity.fingerprint)
    for id, _, _ in conversations.recipients_in(db, ours.id):
        member = RoomMember.get(db, id)
        if id == source or member.fingerprint not in audience:
            continue
        if _takes_epochs(member):
            outbox.post(db, id, EPOCH, Epoch(ours.epoch))
        else:  # the first release cannot ask, but takes a roster from any member
            outbox.post(db, id, ROSTER, _update(db, ours, known=before.fingerprints))


def greet(db: Database, ours: Membership, peer: int) -> None:
    """Tell our epoch to a member who has been restored or upgraded, or has new keys."""
    if _takes_epochs(RoomMember.get(db, peer)):
        outbox.post(db, peer, EPOCH, Epoch(ours.epoch))


def on_told(db: Database, ours: Membership, peer: int, epoch: int) -> None:
    """Ask a member who may have more than we do, and tell one who is behind."""
    known = ours.current.fingerprints & membership.known_cards(db, ours.id).keys()
    if epoch < ours.epoch:
        outbox.post(db, peer, EPOCH, Epoch(ours.epoch))
    elif epoch > ours.epoch or known != ours.current.fingerprints:
        outbox.post(db, peer, EPOCH, Epoch(ours.epoch, known=sorted(known)))


def on_asked(db: Database, ours: Membership, peer: int, epoch: int, known: set[bytes]) -> None:
    """Give a member the roster and the cards that they lack."""
    update = _update(db, ours, known)
    fact, occasion = f"roster_given_to_{peer}", f"{ours.epoch} {time.time() // ANSWER_INTERVAL}"
    if (epoch < ours.epoch or update.cards) and key_values.get(db, fact) != occasion:
        key_values.put(db, fact, occasion)
        outbox.post(db, peer, ROSTER, update)


def _audience(before: Roster, after: Roster, us: bytes) -> set[bytes]:
    """Everyone, if a member or the owner was replaced. Otherwise the next few after us."""
    stayed = [member.fingerprint for member in after.members if member in before.members]
    if len(stayed) < len(before.members) or after.owner != before.owner:
        return set(stayed)
    # The owner is left out of the ring, since it may be the owner's mail that does not arrive.
    at = stayed.index(us)
    ring = [member for member in stayed[at + 1 :] + stayed[:at] if member != after.owner]
    return set(ring[:NEIGHBOURS])


def _update(db: Database, ours: Membership, known: set[bytes]) -> RosterUpdate:
    """What takes a member who has the `known` cards from any earlier roster to ours."""
    proof, cards = ours.proof(), membership.known_cards(db, ours.id)
    # Past owners come first: without their cards, no later roster can be checked.
    needed = [*(roster.read(each).owner for each in proof), *sorted(ours.current.fingerprints)]
    lacking = [cards[each] for each in dict.fromkeys(needed) if each in cards and each not in known]
    return RosterUpdate(proof, lacking[: limits.MEMBERS])


def _takes_epochs(member: RoomMember) -> bool:
    return EPOCHS in read_card(member.card).caps
