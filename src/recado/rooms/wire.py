"""The kinds of message that rooms are run by."""

from typing import Annotated

import msgspec
from msgspec import Meta

from recado import limits
from recado.protocol.batch import Name
from recado.protocol.roster import Topic
from recado.protocol.wire import Bytes16, Bytes32, Count, Secret

INVITE, JOIN, ROSTER, EPOCH = "room_invite", "room_join", "roster", "epoch"
HANDOVERS = 16  # that are passed on, for members who have missed some


class RoomInvitation(Secret, omit_defaults=True):
    """From a room's owner to a friend. With `withdrawn`, either of them calls it off."""

    room: Bytes16
    name: Name
    members: Annotated[list[Name], Meta(max_length=limits.MEMBERS)] = msgspec.field(
        default_factory=list
    )
    withdrawn: bool = False
    topic: Topic = ""


class Join(Secret):
    """The friend's answer: what the roster is to say of them."""

    room: Bytes16
    name: Name
    key: Bytes32
    join_token: Bytes32 = msgspec.field(name="lobby")


class RosterUpdate(Secret):
    """Rosters, oldest first, and the cards of members that the reader may not know."""

    rosters: Annotated[list[bytes], Meta(min_length=1, max_length=HANDOVERS + 1)]
    cards: Annotated[list[bytes], Meta(max_length=limits.MEMBERS)]


class Epoch(Secret, omit_defaults=True):
    """Which roster a member has. With `known`, they ask for a newer one, and for other cards."""

    epoch: Count
    known: Annotated[list[Bytes32], Meta(max_length=limits.MEMBERS)] | None = None
