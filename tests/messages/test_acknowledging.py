"""`inbox(ack=True)`, and `SyncNode`."""

import asyncio
import inspect
import subprocess
import sys

import pytest
from support.nodes import reaches

from recado import Node, RecadoError, SyncNode, SyncTasks, Tasks

HANDLER = """
import sys, time
from recado import SyncNode

with SyncNode.open(sys.argv[1]) as node:
    for mail in node.inbox(ack=True):
        assert "pydantic" not in sys.modules
        if mail.text == "fatal":
            print(mail.text, flush=True)
            time.sleep(60)
        node.ack(mail)
"""


async def test_mail_comes_again_after_a_kill_and_to_nobody_else_meanwhile(net):
    ada, bea = await net.friends("ada", "bea")
    fine, fatal = await ada.send("bea", "fine"), await ada.send("bea", "fatal")
    handler = await asyncio.create_subprocess_exec(
        sys.executable, "-c", HANDLER, net.folder / "bea", stdout=subprocess.PIPE
    )
    try:
        assert await handler.stdout.readline() == b"fatal\n"
        await reaches(ada, fine, "read")
        assert ((await bea.read()).messages, (await ada.status(fatal.id)).status) == (
            [],
            "delivered",
        )
    finally:
        handler.kill()
        await handler.wait()
    assert [mail.text for mail in (await bea.read(wait=20)).messages] == ["fatal"]


async def test_a_loop_that_ends_gives_its_mail_to_the_next_in_order(net):
    ada, bea = await net.friends("ada", "bea")
    await ada.send("bea", "one")
    await reaches(ada, await ada.send("bea", "two"), "delivered")
    for _ in range(2):
        async for mail in bea.inbox(ack=True):
            assert mail.text == "one"
            break
    await bea.ack(mail), await bea.ack(mail)
    second = await anext(loop := bea.inbox(ack=True))
    await net.close(bea)
    await loop.aclose()
    assert [each.id for each in (await (await net.open("bea")).read()).messages] == [second.id]


async def test_what_is_deleted_meanwhile_does_not_come_again(net):
    ada, bea = await net.friends("ada", "bea")
    await ada.send("bea", "one")
    await bea.delete((await anext(loop := bea.inbox(ack=True))).id)
    await loop.aclose()
    assert (await bea.read()).remaining == len((await bea.read()).messages) == 0


async def test_a_sync_node_talks_runs_tasks_and_says_when_it_is_closed(net):
    ada, _ = await net.friends("ada", "bea")

    def program():
        with SyncNode.open(net.folder / "bea") as node:
            node.reply(next(node.inbox()), "pong")
            *_, ended = node.tasks.watch(node.tasks.start("ada/none", "none").id)
            assert (ended.error.code, node.tasks.all()) == ("unknown_agent", [ended])
        with pytest.raises(RecadoError, match="closed"):
            node.read()

    sent = await ada.send("bea", "ping")
    await asyncio.to_thread(program)
    assert (await ada.wait_reply(sent.id)).text == "pong"


@pytest.mark.parametrize(("blocking", "original"), [(SyncNode, Node), (SyncTasks, Tasks)])
def test_the_blocking_methods_take_the_same_arguments(blocking, original):
    for name in (name for name in vars(blocking) if name[0] != "_" and name != "open"):
        ours, theirs = (inspect.signature(getattr(each, name)) for each in (blocking, original))
        assert ours.parameters == theirs.parameters
