"""Tasks, with a release at the other end or on the same home."""

from support import eventually
from support.evidence import value
from support.nodes import befriend


async def test_a_released_friend_does_a_task_and_a_released_process_takes_its_result(net, released):
    ada, bea = await net.open("ada"), await released.open("bea", net.relay.url)
    await befriend(bea, ada)
    await bea.expose("calc", to=["ada"])
    task = await ada.tasks.start("bea/calc", "divide", {"a": 6, "b": 4})
    assert (await ada.tasks.wait(task.id)).result == {"quotient": 1.5}

    old = await released.open("cid", net.relay.url)
    await befriend(bea, old)
    await bea.expose("calc", to=["cid"])
    await bea.close()
    task = await (cid := await net.open("cid")).tasks.start("bea/calc", "divide", {"a": 1, "b": 1})
    await net.close(cid)
    bea = await released.open("bea", net.relay.url)
    await bea.expose("calc", to=["cid"])
    results = "SELECT count(*) FROM messages WHERE kind = 'result'"
    await eventually(lambda: value(net.folder / "cid", results))
    (mail,) = (await (await net.open("cid")).read(wait=20)).messages
    assert (mail.kind, mail.reply_to) == ("result", task.id)
