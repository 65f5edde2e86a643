"""Projects, threads and passed-on messages beside a release."""

from support import eventually
from support.evidence import value
from support.nodes import befriend, reaches, texts


async def test_replies_that_a_release_stored_are_threaded(released, net):
    ada, bea = [await released.open(name, net.relay.url) for name in ("ada", "bea")]
    await befriend(ada, bea)
    asked = await ada.send("bea", "question")
    await texts(bea, 1)
    answer = await bea.send("ada", "answer", reply_to=asked.id)
    await texts(ada, 1)
    await ada.send("bea", "thanks", reply_to=answer.id)
    await ada.close()
    ada = await net.open("ada")
    assert [mail.text for mail in await ada.thread(answer.id)] == ["question", "answer", "thanks"]


async def test_a_friend_on_a_release_answers_a_project_and_is_told_what_is_passed_on(released, net):
    ada, bea = await net.open("ada", project="api"), await released.open("bea", net.relay.url)
    await befriend(ada, bea)
    await ada.projects.share("api", "bea")
    asked = await ada.send("bea", "question", ask=True)
    assert await texts(bea, 1) == ["question"]
    await reaches(bea, await bea.send("ada", "answer", reply_to=asked.id), "delivered")
    assert [mail.project for mail in (await ada.read()).messages] == ["api"]
    assert (await ada.questions()).waiting_on_them == []

    await ada.rooms.create("team")
    await ada.rooms.set_topic("team", "The migration")
    await ada.send("#team", "before you came")
    await ada.rooms.invite("team", "bea", history=5)
    await eventually(bea.rooms.all)
    await bea.rooms.join("team")
    assert (await texts(bea, 1))[0] == "[Passed on. ada wrote this earlier.]\nbefore you came"


async def test_a_friend_is_told_of_a_shared_project_once_they_upgrade(released, net):
    ada, bea = await net.open("ada", project="api"), await released.open("bea", net.relay.url)
    await befriend(ada, bea)
    await ada.projects.share("api", "bea")
    await bea.close()
    bea = await net.open("bea")

    async def shared():
        return (await bea.friends.get("ada")).projects

    assert await eventually(shared) == ("api",)


async def test_mail_for_a_project_that_a_release_has_collected_finds_it(released, net):
    old = await released.open("ada", net.relay.url)
    bea = await net.open("bea")
    await befriend(old, bea)
    ada = await net.open("ada", project="api")
    await ada.projects.share("api", "bea")
    await net.close(ada)
    await reaches(bea, await bea.send("ada:api", "for api"), "delivered")
    ada = await net.open("ada")
    await eventually(lambda: value(net.folder / "ada", "SELECT max(project) FROM messages"))
    assert [mail.project for mail in (await ada.read()).messages] == ["api"]
