"""What the console refuses."""

import json

import aiohttp
import pytest
from aiohttp import web
from support import eventually, lines_of
from yarl import URL

from recado.util.http_server import serving

REMOVE = {"do": "friend.remove", "id": "bea"}


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session


async def test_the_console_refuses_a_request_without_its_secret_host_or_origin(http, url, pair):
    root = URL(url).origin()
    ours = {"Origin": str(root)}
    for method, target, headers in [
        ("GET", root, {}),
        ("GET", root / "static/console.js", {}),
        ("GET", f"{url[:-2]}/", {}),
        ("POST", root / "friend", ours),
        ("GET", url, {"Host": f"console.example:{root.port}"}),
        ("GET", url, {"Origin": "http://127.0.0.1:1"}),
        ("POST", url, {}),
        ("POST", url, {"Origin": "null"}),
    ]:
        async with http.request(method, target, headers=headers, data=REMOVE) as response:
            assert response.status == 403, (method, target, headers)
            assert "bea" not in await response.text()
    async with http.get(url, params=REMOVE) as response:
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert pair[0].json("friends")[0]["state"] == "active"
    (await http.post(url, headers=ours, data=REMOVE)).release()
    assert pair[0].json("friends")[0]["state"] == "removed"


async def test_another_page_cannot_use_the_console_even_with_its_address(page, url, pair):
    async def form(_):
        fields = "".join(f'<input name="{name}" value="{it}">' for name, it in REMOVE.items())
        html = f'<form method="post" action="{url}">{fields}<button>Go</button></form>'
        return web.Response(text=html, content_type="text/html")

    (app := web.Application()).router.add_get("/", form)
    async with serving(app, "127.0.0.1", [0]) as port:
        await page.goto(f"http://127.0.0.1:{port}/")
        async with page.expect_response(url) as answer:
            await page.get_by_role("button").click()
    assert (await answer.value).status == 403
    assert pair[0].json("friends")[0]["state"] == "active"


async def test_the_browser_is_started_with_an_address_that_works_once(http, pair, tmp_path):
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened')
    browser.chmod(0o700)
    with pair[0].spawn("console", "--json", env=pair[0].env | {"BROWSER": str(browser)}) as console:
        try:
            url = json.loads(console.stdout.readline())["url"]
            (opened,) = await eventually(lambda: lines_of(tmp_path / "opened"))
            async with http.get(opened) as first, http.get(opened) as second:
                assert (str(first.url), first.status, second.status) == (url, 200, 403)
        finally:
            console.terminate()
