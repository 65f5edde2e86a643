"""Where a feature tells the node about its messages. The courier knows none of them by name."""

from collections.abc import Callable
from dataclasses import dataclass, field

from recado.protocol.batch import Item

Arrivals = list[tuple[int, Item]]  # new messages of one kind, in order, with their row numbers


@dataclass
class Kinds:
    """Each callback takes the peer's id, and runs inside the transaction that caused it.

    A message of a kind that nobody handles is stored and receipted, and that is all.
    """

    on_arrival: dict[str, Callable[[int, Arrivals], None]] = field(default_factory=dict)
    on_removal: list[Callable[[int], None]] = field(default_factory=list)
