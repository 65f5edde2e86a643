"""The console's routes. A GET shows a page, and a POST to that page takes one of its actions."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from aiohttp import web

from recado import limits
from recado.console import actions, pages
from recado.console.actions import Form, Outcome
from recado.console.auth import HOST, Guard, add_headers
from recado.console.rendering import render
from recado.errors import unexpected
from recado.service.owner import OwnerService
from recado.util.http_server import serving

_LONGEST_WAIT = 25  # seconds that a page's request for news is kept open
_BREATH = 0.15  # seconds between two renderings of it, however busy the agents are
_OUTCOMES = 20  # that wait to be shown
_ERASING = "data.discard", "data.delete", "data.unsend"


@asynccontextmanager
async def console(owner: OwnerService, port: int) -> AsyncIterator[Guard]:
    guard, views = Guard(), _Views(owner)
    # In a form, each byte of a message can take six.
    app = web.Application(middlewares=[guard.admit], client_max_size=7 * limits.TEXT_BYTES)
    app.on_response_prepare.append(add_headers)
    page = guard.base + "{page:[a-z]*}"
    app.router.add_static(guard.base + "static/", Path(__file__).with_name("static"))
    app.add_routes([web.get(page, views.show), web.post(page, views.act)])
    async with serving(app, HOST, [port]) as guard.port:
        yield guard


class _Views:
    def __init__(self, owner: OwnerService) -> None:
        self._owner = owner
        self._outcomes: dict[str, Outcome] = {}

    async def show(self, request: web.Request) -> web.Response:
        """Show a page. With `X-Known`, the digest of one, wait until it would be another."""
        if (known := request.headers.get("X-Known")) is None:
            return await self._page(
                request, self._outcomes.pop(request.query.get("said", ""), None)
            )
        deadline = time.monotonic() + _LONGEST_WAIT
        while request.transport and time.monotonic() < deadline:
            if (response := await self._page(request, None)).headers["X-Digest"] != known:
                return response
            await asyncio.gather(
                self._owner.overview.changed(_LONGEST_WAIT), asyncio.sleep(_BREATH)
            )
        return web.Response(status=204)

    async def act(self, request: web.Request) -> web.StreamResponse:
        form = await _form(request)
        try:
            if form["do"] == "download":
                return await self._download(request, form)
            if form["do"] == "export":
                return await self._export(request, form)
            outcome = await actions.take(self._owner, form)
        except ConnectionError:
            raise
        except Exception as failure:
            outcome = Outcome(problem=unexpected(failure), typed=form)
        self._outcomes[said := secrets.token_hex(4)] = outcome
        if len(self._outcomes) > _OUTCOMES:
            del self._outcomes[next(iter(self._outcomes))]
        # A message's own page is gone with it.
        has_erased = form["do"] in _ERASING and not outcome.problem
        page = (
            request.rel_url.with_name("talk")
            if has_erased and "id" in request.query
            else request.rel_url
        )
        raise web.HTTPSeeOther(page.update_query(said=said))

    async def _download(self, request: web.Request, form: Form) -> web.StreamResponse:
        """Send a file. It takes a POST, since its sender is told that we have it."""
        async with self._owner.opened_file(form["id"], actions.number(form["index"])) as path:
            response = _attachment(path.name)
            response.content_length = path.stat().st_size
            await response.prepare(request)
            with path.open("rb") as file:
                while chunk := file.read(limits.CHUNK_BYTES):
                    await response.write(chunk)
        return response

    async def _export(self, request: web.Request, form: Form) -> web.StreamResponse:
        is_markdown = form["format"] == "md"
        entries = self._owner.data.exported(
            form["id"] or None, form["since"] or None, is_markdown=is_markdown
        )
        response = _attachment("recado.md" if is_markdown else "recado.jsonl")
        await response.prepare(request)
        async for entry in entries:
            await response.write(entry.encode())
        return response

    async def _page(self, request: web.Request, outcome: Outcome | None) -> web.Response:
        name = request.match_info["page"] or "needs"
        if name not in pages.PAGES:
            raise web.HTTPNotFound(text="The console has no such page.")
        try:
            content = await pages.PAGES[name](self._owner, Form(request.query))
        except Exception as failure:
            return await self._respond("problem", {"problem": unexpected(failure)}, outcome, 404)
        return await self._respond(name, content, outcome, 200)

    async def _respond(
        self, template: str, content: dict[str, Any], outcome: Outcome | None, status: int
    ) -> web.Response:
        html = render(template, await pages.frame(self._owner) | content | {"outcome": outcome})
        digest = {"X-Digest": hashlib.sha256(html.encode()).hexdigest()}
        return web.Response(text=html, status=status, content_type="text/html", headers=digest)


def _attachment(name: str) -> web.StreamResponse:
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    response = web.StreamResponse(headers={"Content-Disposition": disposition})
    response.content_type = "application/octet-stream"
    return response


async def _form(request: web.Request) -> Form:
    """A form's fields, with plain line ends for the CR LF that browsers send."""
    try:
        fields = (await request.post()).items()
    except (ValueError, LookupError):
        raise web.HTTPBadRequest(text="That form is malformed.") from None
    return Form((name, str(value).replace("\r\n", "\n")) for name, value in fields)
