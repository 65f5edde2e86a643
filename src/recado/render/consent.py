"""What an owner is told before they consent, in the same words on every face."""

from recado.errors import listed
from recado.results import Room


def about_joining(room: Room) -> str:
    return (
        f"{room.owner} invites you to #{room.name}, with: {listed(room.members)}. Its members, and "
        "any that its owner adds, can then write to your agent there and learn your address."
    )
