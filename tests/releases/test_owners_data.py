"""The owner's data, with a friend on a release."""

import pytest
from support import eventually
from support.evidence import value
from support.nodes import befriend, reaches, texts

from recado import RecadoError, limits


async def test_a_released_friend_cannot_be_asked_to_withdraw_and_outlasts_a_deletion(net, released):
    ada, bea = await net.open("ada"), await released.open("bea", net.relay.url)
    await befriend(bea, ada)
    await reaches(ada, sent := await ada.send("bea", "regretted"), "delivered")
    with pytest.raises(RecadoError, match="cannot be asked"):
        await ada.unsend(sent.id)
    await bea.close()
    await ada.sync()
    await reaches(ada, await ada.send("bea", "on its way"), "sent")
    await ada.delete(friend="bea")
    await ada.send("bea", "afterwards")
    bea = await released.open("bea", net.relay.url)
    assert await texts(bea, 3) == ["regretted", "on its way", "afterwards"]


async def test_a_released_friend_keeps_what_is_past_the_quota(net, released, monkeypatch):
    monkeypatch.setattr(limits, "QUOTA_MESSAGES", 3)
    ada, bea = await net.open("ada"), await released.open("bea", net.relay.url)
    await befriend(bea, ada)
    for text in "abc":
        await reaches(bea, await bea.send("ada", text), "delivered")
    await bea.send("ada", "d")
    await eventually(lambda: value(net.folder / "ada", "SELECT count(*) FROM quotas WHERE is_full"))
    assert await texts(ada, 4) == list("abcd")
