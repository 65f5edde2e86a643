"""A relay behind nginx."""

import re
import shlex
import ssl
from pathlib import Path

import aiohttp
import pytest
from support.middleboxes import FAR, USUAL_WEBSOCKET_SETTINGS
from support.nostr import free_ports
from support.processes import Person

MANUAL = Path(__file__).parents[2] / "docs/relay.md"


async def status(url, **how):
    async with aiohttp.ClientSession() as http, http.get(url, **how) as response:
        return response.status


async def behind_nginx(boxes, *options, prefix="", strip=""):
    """The public URL of a new relay, and the relay. nginx sends no X-Forwarded-For."""
    (port,) = free_ports(1)
    url = f"http://{FAR}:{port}{prefix}"
    relay = boxes.relay("--url", url, *options)
    passing = f"proxy_pass {relay.url}{strip}; {USUAL_WEBSOCKET_SETTINGS}"
    block = f"server {{ listen 127.0.0.1:{port}; location {prefix}/ {{ {passing} }} }}"
    await boxes.nginx(port, block)
    return url, relay


async def test_the_manuals_settings(boxes, authority, tmp_path):
    found = re.search(r"```nginx\n(.*?)```\s*```sh\nrecado relay (.*?)\n", MANUAL.read_text(), re.S)
    (public, metrics), (chain, key) = free_ports(2), authority.issue(FAR)
    url = f"https://{FAR}:{public}"
    options = found[2].replace("https://relay.example.com", url).replace("9737", str(metrics))
    relay, block = boxes.relay(*shlex.split(options)), found[1]
    for theirs, ours in [
        ("listen 443", f"listen 127.0.0.1:{public}"),
        (r"/etc/\S+/fullchain.pem", chain),
        (r"/etc/\S+/privkey.pem", key),
        ("http://127.0.0.1:8737", relay.url),
    ]:
        block, count = re.subn(theirs, str(ours), block)
        assert count == 1, theirs
    await boxes.nginx(public, block)

    ada, bea = (Person(tmp_path / name, name, url) for name in ("ada", "bea"))
    options = "--ca-file", authority.file, "--no-install", "--yes"
    bea.json("join", ada.json("setup", *options)["link"], *options)
    ada.json("friends"), bea.json("friends")
    ada.json("send", "bea", "-", stdin=b"x" * 1_000_000)
    assert bea.inbox() == ["x" * 1_000_000]

    tls = ssl.create_default_context(cafile=authority.file)
    assert await status(f"{url}/readyz", ssl=tls) == 200
    assert await status(f"{url}/metrics", ssl=tls) == await status(f"{relay.url}/metrics") == 404
    assert await status(f"http://127.0.0.1:{metrics}/metrics") == 200
    assert await status(f"http://127.0.0.1:{metrics}/metrics", headers={"Via": "1.1 x"}) == 404
    assert await status(f"http://127.0.0.1:{metrics}/healthz") == 404


@pytest.mark.parametrize("options", [("--proxy", "127.0.0.1"), ()])
async def test_a_proxy_that_marks_nothing_gets_no_metrics(boxes, options):
    url, _ = await behind_nginx(boxes, *options)
    assert (await status(f"{url}/healthz"), await status(f"{url}/metrics")) == (200, 404)


async def test_metrics_stay_where_no_proxy_can_be_asking(boxes):
    elsewhere = boxes.relay("--url", "https://relay.example", "--proxy", "192.0.2.1")
    for relay in (elsewhere, boxes.far_relay()):
        assert await status(f"{relay.url}/metrics") == 200


def test_a_metrics_port_that_is_taken_is_explained(relay, person, tmp_path):
    words = "relay", "--port", "0", "--db", tmp_path / "other.db", "--metrics-port", relay.port
    assert person("operator").error(*words)["code"] == "cannot_listen"


@pytest.mark.parametrize("strip", ["", "/"], ids=["kept", "stripped"])
async def test_a_path_prefix(boxes, tmp_path, strip):
    url, _ = await behind_nginx(boxes, prefix="/apps/recado", strip=strip)
    assert Person(tmp_path / "ada", "ada", url).run("init", "--allow-http").stderr == ""
    assert (await status(f"{url}/readyz"), await status(f"{url}/metrics")) == (200, 404)
