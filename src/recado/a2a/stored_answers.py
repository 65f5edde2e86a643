"""Freeing the large answers of the bridge, of which a client that polls makes no end."""

from contextlib import suppress

from recado.a2a import limits, wire
from recado.calls.wire import RESULT, Result, Task
from recado.errors import RecadoError
from recado.protocol.wire import decode
from recado.store import arrivals, channels, messages, outbox
from recado.store.home import Home


def free_receipted(home: Home, peer: int, after: int) -> int:
    """Free those to a friend that come after a row. Gives the row to go on from."""
    db, upto = home.db, channels.get(home.db, peer).delivered_upto
    for n in (n for n in outbox.rows_after(db, peer, after, [RESULT], -1) if n <= upto):
        with suppress(RecadoError):  # one of the two is deleted or damaged
            if len(body := messages.load(db, n).body) > limits.KEPT_BYTES:
                id = decode(body, Result, "bad_message").task
                task = messages.load(db, messages.find(db, peer, id, is_outgoing=False) or 0)
                if decode(task.body, Task, "bad_message").action == wire.ACTION:
                    with home.write_unsynced():
                        arrivals.refuse(db, [n])
    return max(after, upto)
