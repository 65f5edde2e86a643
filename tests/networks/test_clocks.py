"""`doctor` notices a clock that is off."""

import time

import pytest
from support.middleboxes import FAR
from support.nostr import free_ports

from recado.transport import clocks


@pytest.mark.parametrize(
    ("offset", "status", "words"),
    [
        (0, "ok", "agrees"),
        (-600, "problem", "10 minutes behind"),
        (3 * 3600, "problem", "3 hours ahead"),
    ],
)
async def test_doctor_compares_it_with_the_relays(net, relay, monkeypatch, offset, status, words):
    await net.close(await net.open("ada", relay=relay.url))
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + offset)
    findings = await (await net.open_service("ada")).examine()
    (clock,) = [each for each in findings if each.check == "clock"]
    assert clock.status == status
    assert words in clock.message


async def test_a_nostr_relay_tells_it_too_and_a_dead_one_does_not(boxes, authority, nostr):
    (plain,) = nostr.local(1)
    front = await boxes.tls_before(plain.url.replace("ws", "http"), *authority.issue(FAR))
    urls = f"ws://127.0.0.1:{free_ports(1)[0]}", f"wss://{FAR}:{front.port}"
    assert await clocks.offset_from(urls[:1], lambda: None) is None
    assert 0 <= await clocks.offset_from(urls, authority.file.read_text) < 10
