"""Mail that was taken for a caller who never got it."""

import asyncio

import pytest
from support import eventually
from support.nodes import texts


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
