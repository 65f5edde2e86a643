"""How far this machine's clock is from that of relays."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from email.utils import parsedate_to_datetime

import aiohttp

from recado import limits
from recado.errors import RelayError
from recado.transport.http import CaSource, RelayHttp
from recado.transport.relay import Relays


async def offset_from(urls: Iterable[str], ca: CaSource) -> float | None:
    """Return the seconds by which our clock is ahead, or None if no relay tells the time.

    The relay that is nearest to us counts, since any one of them may be wrong itself.
    """
    async with Relays(ca) as relays:
        offsets = await asyncio.gather(*(_offset(relays.http, url) for url in urls))
    return min((each for each in offsets if each is not None), key=abs, default=None)


async def _offset(http: RelayHttp, url: str) -> float | None:
    """Read the `Date` of a relay's answer. An error page has one too."""
    page = url.replace("ws", "http", 1) if url.startswith("ws") else f"{url}/healthz"
    with suppress(aiohttp.ClientError, OSError, RelayError, ValueError, OverflowError):
        async with (
            asyncio.timeout(limits.CONNECT_TIMEOUT),
            http.get(page, headers={"Cache-Control": "no-cache"}) as response,
        ):
            theirs = parsedate_to_datetime(response.headers.get("Date", "")).timestamp()
            return time.time() - theirs
    return None
