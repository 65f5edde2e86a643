"""Reading the body of an HTTP request or response, for as long as it makes progress."""

import asyncio

from aiohttp import StreamReader

from recado import limits


async def read_steadily(stream: StreamReader, most: int) -> bytes:
    """Read to its end, or `most` bytes. Raises TimeoutError if it stalls, or only trickles."""
    body, counted = bytearray(), 0
    async with asyncio.timeout(limits.BODY_WAIT) as deadline:
        while more := await stream.read(most - len(body)):
            body += more
            if len(body) - counted >= limits.BODY_STEP_BYTES:
                counted = len(body)
                deadline.reschedule(asyncio.get_running_loop().time() + limits.BODY_WAIT)
    return bytes(body)
