"""Reading an envelope that is too large for a page on this link, while other mail passes it."""

import asyncio

from recado.transport.relay import RelayLink


class LargeEnvelope:
    """What has arrived is kept when a connection drops, and the next one goes on from there."""

    def __init__(self) -> None:
        self._named: tuple[int, int] | None = None  # its id and its size
        self._arrived = bytearray()
        self._reading: asyncio.Task[None] | None = None

    @property
    def is_ready(self) -> bool:
        return self._reading is not None and self._reading.done()

    def follow(self, link: RelayLink, named: tuple[int, int] | None) -> None:
        """Be reading the one that the relay names now, if any."""
        if named != self._named:
            self.pause()
            self._named, self._arrived = named, bytearray()
        if named and not self._reading:
            self._reading = asyncio.create_task(link.read(*named, self._arrived))
            self._reading.add_done_callback(lambda _: link.on_news())

    def pause(self) -> None:
        if self._reading and not self._reading.cancel() and not self._reading.cancelled():
            self._reading.exception()  # the link's own, which its other callers have met
        self._reading = None

    def take(self) -> list[tuple[int, bytes]]:
        """Its id and its bytes, once it `is_ready`. Raises if it could not be read."""
        if not (self._named and self._reading and self._reading.done()):
            return []
        self._reading.result()
        taken = self._named[0], bytes(self._arrived)
        self._named, self._arrived, self._reading = None, bytearray(), None
        return [taken]
