"""Mail that was taken for a caller who never got it."""

import asyncio

import pytest
from support import eventually
from support.nodes import texts

from recado.messages import inbox
from recado.util.tasks import background


@pytest.mark.parametrize("has_other_reader", [False, True])
async def test_a_reply_goes_back_unless_another_reader_had_it(net, has_other_reader):
    ada, bea = await net.friends("ada", "bea")
    if has_other_reader:  # in the process that delivers, so it is the first to see the reply
        other = asyncio.create_task(texts(ada, 1))
    service = await net.open_service("ada")
    asking = asyncio.create_task(service.exchange("bea", "well?", None, (), wait=20))
    (question,) = await eventually(bea.history)
    await bea.reply(question, "yes")
    done = await asking
    assert [mail.text for mail in done.answer.messages] == ["yes"]
    if has_other_reader:
        assert await other == ["yes"]
    done.answer.put_back()
    assert [mail.text for mail in (await ada.read()).messages] == ["yes"] * (not has_other_reader)


async def test_a_loop_that_is_cancelled_as_a_message_is_stored_leaves_it_unread(net, monkeypatch):
    ada, bea = await net.friends("ada", "bea")
    reading, real = asyncio.ensure_future(anext(bea.inbox())), inbox.mark_read

    def mark_and_cancel(home, entries):
        assert "seen" in home.db.written  # in the commit that opens the envelope
        real(home, entries)
        reading.cancel()

    with monkeypatch.context() as patch:
        patch.setattr(inbox, "mark_read", mark_and_cancel)
        await ada.send("bea", "one")
        await asyncio.wait([reading], timeout=20)
    assert reading.cancelled()
    assert await texts(bea, 1) == ["one"]


async def test_two_loops_on_one_node_get_each_message_once(net):
    ada, bea = await net.friends("ada", "bea")
    got = []

    async def read():
        async for mail in bea.inbox():
            got.append(int(mail.text))

    async with background(read(), read()):
        for first in range(0, 60, 3):
            await asyncio.gather(*(ada.send("bea", str(n)) for n in range(first, first + 3)))
            await eventually(lambda upto=first + 3: len(got) >= upto)
    assert sorted(got) == list(range(60))
