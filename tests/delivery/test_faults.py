"""Faults from a seed, then calm: every message must arrive once, and in order."""

import asyncio
import random

import pytest
from support.meddler import Meddler
from support.nodes import befriend, reaches, texts

from recado import limits


@pytest.mark.parametrize("seed", range(4))
async def test_mail_survives_loss_repeats_reordering_and_restarts(net, monkeypatch, seed):
    monkeypatch.setattr(limits, "RESEND_CEILING", 0.2)
    monkeypatch.setattr(limits, "PROBE_CEILING", 0.2)
    monkeypatch.setattr(limits, "CLOSE_TIMEOUT", 0.01)  # closing is then much like a crash
    dice, noise = random.Random(seed), random.Random(-seed)

    def damage(request):
        if request[0] == "deposit" and noise.random() < 0.3:
            request[4] = request[4][:-1]

    def shuffle(reply):
        if reply[0] == "mail":
            reply[2] += noise.sample(reply[2], len(reply[2]) // 2)
            noise.shuffle(reply[2])

    async with Meddler().before(net.relay.url) as meddler:
        nodes = {name: await net.open(name, relay=meddler.url) for name in ("ada", "bea")}
        await befriend(*nodes.values())
        meddler.on_request, meddler.on_reply = damage, shuffle
        sent, last = {"ada": [], "bea": []}, {}
        for step in range(80):
            me, you = dice.sample(sorted(nodes), 2)
            if dice.random() < 0.1:
                await net.close(nodes[me])
                nodes[me] = await net.open(me)
            last[me] = await nodes[me].send(you, str(step))
            sent[you].append(str(step))
            await asyncio.sleep(dice.random() / 50)
        meddler.on_request = meddler.on_reply = lambda _: None

        for name, node in nodes.items():
            assert await texts(node, len(sent[name])) == sent[name]
        for name, node in nodes.items():
            await reaches(node, last[name], "read")
            assert (await node.read()).messages == []
            await net.close(node)
