"""Where the two sides of a pairing leave each other its steps: here, at a friend, or at a relay."""

import asyncio
import time
from typing import Protocol

import aiohttp
from aiohttp import web

from recado import limits
from recado.protocol import pairing
from recado.store.home import Home
from recado.transport import direct
from recado.transport.direct import Place, Unreachable
from recado.transport.relay import Relays
from recado.util import pairing_slots
from recado.util.http_server import body_of, origin_of

ORIGIN = 5  # a step that no guest reads: the address that its answer came from


class Rendezvous(Protocol):
    """Numbered steps, each written once. `write_step` is false if that one was taken."""

    async def write_step(self, step: int, body: bytes) -> bool: ...

    async def read_step(self, step: int) -> bytes | None: ...


class LocalRendezvous:
    def __init__(self, home: Home, slot: int) -> None:
        self._home = home
        self._slot = slot

    async def write_step(self, step: int, body: bytes) -> bool:
        with self._home.write():
            return pairing_slots.pin(self._home.db, self._slot, step, body, time.time())

    async def read_step(self, step: int) -> bytes | None:
        return pairing_slots.peek(self._home.db, self._slot, step, time.time())

    def clear(self) -> None:
        with self._home.write():
            self._home.db.run("DELETE FROM pairings WHERE slot = ?", self._slot)


class RelayRendezvous:
    def __init__(self, relays: Relays, url: str, slot: int) -> None:
        self._relays = relays
        self._url = url
        self._slot = slot

    async def write_step(self, step: int, body: bytes) -> bool:
        return await (await self._relays.link(self._url)).pin(self._slot, step, body)

    async def read_step(self, step: int) -> bytes | None:
        return await (await self._relays.link(self._url)).peek(self._slot, step)


class HttpRendezvous:
    def __init__(self, http: aiohttp.ClientSession, place: Place, slot: int) -> None:
        self.place = place
        self._http = http
        self._path = f"/v1/pair/{slot}/"

    async def write_step(self, step: int, body: bytes) -> bool:
        answer = await direct.request(self._http, self.place, f"{self._path}{step}", body)
        return answer.status == 201

    async def read_step(self, step: int) -> bytes | None:
        answer = await direct.request(self._http, self.place, f"{self._path}{step}")
        if answer.status not in (200, 204):
            raise Unreachable(self.place, "has no such pairing")
        return answer.body if answer.status == 200 else None


async def search(
    http: aiohttp.ClientSession, places: list[Place], slot: int
) -> HttpRendezvous | None:
    async def look(candidate: HttpRendezvous) -> HttpRendezvous | None:
        try:
            opening = await candidate.read_step(pairing.OPENING)
        except Unreachable:
            return None
        return candidate if len(opening or b"") == pairing.SPAKE_BYTES else None

    found = await asyncio.gather(*(look(HttpRendezvous(http, place, slot)) for place in places))
    return next(filter(None, found), None)


def routes(home: Home) -> list[web.RouteDef]:
    """The routes by which a guest reads any step of a pairing that we host, and writes its own."""

    async def step_of(request: web.Request) -> tuple[LocalRendezvous, int]:
        ours = LocalRendezvous(home, int(request.match_info["slot"]))
        if await ours.read_step(pairing.OPENING) is None:
            raise web.HTTPNotFound
        return ours, int(request.match_info["step"])

    async def read_step(request: web.Request) -> web.Response:
        ours, step = await step_of(request)
        body = await ours.read_step(step)
        return web.Response(status=204 if body is None else 200, body=body)

    async def write_step(request: web.Request) -> web.Response:
        ours, step = await step_of(request)
        body = await body_of(request, limits.PAIRING_BYTES)
        if step not in (pairing.GUEST, pairing.DONE) or not await ours.write_step(step, body):
            raise web.HTTPConflict(text="That step is taken.")
        if step == pairing.GUEST:
            await ours.write_step(ORIGIN, origin_of(request).encode())
        return web.Response(status=201)

    path = "/v1/pair/{slot:[0-9]{1,9}}/{step:[0-4]}"
    return [web.get(path, read_step), web.post(path, write_step)]
