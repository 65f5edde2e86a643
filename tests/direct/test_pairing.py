"""Pairing by a code, on this machine and through a relay."""

import asyncio
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from support import eventually
from support.nodes import home_of, offer, texts
from support.programs import need
from support.refusals import refused

from recado import limits
from recado.protocol import pairing
from recado.store.profile import Profile


@pytest.fixture(params=["machine", "relay"])
def meet(request, net, monkeypatch):
    """Gives Ada and Bea, and how Ada makes a code that Bea can reach only that way."""

    async def make_code(ada, **options):
        made = await offer(ada, **options)
        if request.param == "relay":  # Bea looks at other ports than Ada serves on
            monkeypatch.setenv("RECADO_PORT", str(int(os.environ["RECADO_PORT"]) + 10_000))
        return made

    async def start():
        opened = net.open if request.param == "relay" else net.open_alone
        return await opened("ada"), await opened("bea"), make_code

    return start


async def test_a_code_as_it_was_heard_makes_verified_friends_once(meet, net):
    ada, bea, make_code = await meet()
    code, waiting = await make_code(ada)
    with refused("bad_code", "Did you mean"):
        await bea.pair(f"{code.rpartition('-')[0]}-aple")
    both = await asyncio.gather(waiting, bea.pair(f" `{code.upper().replace('-', ' ')}`."))
    assert [(f.name, f.state, f.verified) for f in both] == [
        ("bea", "active", True),
        ("ada", "active", True),
    ]
    with pytest.raises(Exception, match="used"):
        await (await net.open("eve")).pair(code)
    if both[0].route == "direct":
        await net.listen(ada)
    await bea.send("ada", "hello")
    assert await texts(ada, 1) == ["hello"]


@pytest.mark.parametrize("fault", ["wrong_code", "pairing_declined"])
async def test_a_wrong_code_or_a_refusal_fails_on_both_sides_and_uses_it_up(meet, fault):
    ada, bea, make_code = await meet()
    code, waiting = await make_code(ada, approve=False)
    slot = code.partition("-")[0]
    with refused(fault):
        await bea.pair(f"{slot}-zoo-zoo-zoo" if fault == "wrong_code" else code)
    with refused(fault):
        await waiting
    with pytest.raises(Exception, match="used"):
        await bea.pair(code)
    assert await ada.friends.all() == await bea.friends.all() == []


async def test_an_expired_code_fails_on_both_sides(meet, monkeypatch):
    monkeypatch.setattr(limits, "PAIRING_LIFETIME", 0.5)
    ada, bea, make_code = await meet()
    code, waiting = await make_code(ada)
    with refused("code_expired"):
        await waiting
    with refused("unknown_code", "expired"):
        await bea.pair(code)


async def test_a_card_that_is_not_the_senders_own_is_refused(net):
    eve, bea = [Profile.of(home_of(await net.open(name)).db).identity for name in ("eve", "bea")]
    code = pairing.new_code(9)
    host, guest = (pairing.KeyExchange(code, is_host=side) for side in (True, False))
    host.finish(guest.message), guest.finish(host.message)
    offered = guest.open(pairing.GUEST, guest.offer(eve, "bea", bytes(32), None), pairing.Offer)
    offered.card = bea.signed_card
    with refused("bad_signature"):
        host.read_offer(guest.seal(pairing.GUEST, offered))


def test_the_first_owner_approves_on_a_terminal_and_an_agent_cannot(person):
    ada, bea = person("ada"), person("bea")
    for each in (ada, bea):
        each.json("init", "--no-relay")
    assert (
        ada.error("pair")["code"] == bea.error("pair", "1-a-b-c")["code"] == "confirmation_required"
    )
    keyboard, terminal = pty.openpty()
    with ada.spawn("pair", "--json", stdin=terminal, text=True) as host:
        code = host.stderr.readline().removeprefix("code: ")
        os.write(keyboard, b"n\n")  # before the question, so it is no answer
        with bea.spawn("pair", code, "--yes", "--json") as guest:
            assert any("calls themselves: bea" in line for line in host.stderr)
            assert ada.json("friends") == []
            os.write(keyboard, b"y\n")
            assert json.loads(guest.communicate(timeout=30)[0])["verified"]
        assert json.loads(host.communicate(timeout=30)[0])["route"] == "direct"
    os.close(keyboard), os.close(terminal)


@pytest.mark.skipif(
    sys.platform != "linux", reason="needs Linux, for iproute2 and network namespaces"
)
def test_two_network_namespaces_converse_and_a_capture_holds_no_text(person, tmp_path):
    isolated = ["unshare", "-r", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    need("ip")
    need("unshare")
    if subprocess.run([*isolated, "true"], timeout=20, check=False).returncode:
        pytest.skip("needs the right to make user namespaces")
    script = Path(__file__).with_name("two_machines.py")
    env = person("unused").env | {"PYTHONPATH": str(script.parents[1]), "RECADO_PORT": ""}
    subprocess.run([*isolated, sys.executable, script, tmp_path], env=env, check=True, timeout=100)
    capture = (tmp_path / "capture").read_bytes()
    assert capture.count(b"POST /v1/direct") >= 4
    assert b"POST /v1/pair/" in capture
    assert [word for word in (b"marmalade", b"Adalberta", b"Beatriz") if word in capture] == []


@pytest.mark.parametrize("is_cut", [False, True])
async def test_friends_who_pair_again_stay_friends_even_if_the_guest_is_cut_off(net, is_cut):
    ada, bea = await net.friends("ada", "bea")
    shown = []

    async def approve(_):
        if is_cut:
            monkeypatched.setattr("recado.direct.pairing._friend", lambda *_: 1 / 0)
        return True

    with pytest.MonkeyPatch.context() as monkeypatched:
        waiting = asyncio.create_task(ada.offer_code(shown.append, approve))
        code = (await eventually(lambda: shown))[0]
        _, guest = await asyncio.gather(waiting, bea.pair(code), return_exceptions=True)
    assert isinstance(guest, ZeroDivisionError) == is_cut
    await ada.send("bea", "still there?"), await bea.send("ada", "yes")
    assert (await texts(bea, 1), await texts(ada, 1)) == (["still there?"], ["yes"])
