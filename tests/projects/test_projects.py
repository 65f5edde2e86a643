"""Which project's inbox mail goes to, and who may see it."""

import subprocess

import pytest
from support import eventually
from support.evidence import all_settled
from support.nodes import befriend, home_of, reaches, texts
from support.programs import need
from support.refusals import refused

from recado import limits
from recado.policy import turn_limit
from recado.policy.pending import unattended
from recado.render.messages import reference
from recado.store import projects


@pytest.fixture
async def scene(net):
    """Ada as the owner, the agents of her projects api and web, and her friend Bea."""
    ada, bea = await net.friends("ada", "bea")
    api, web = [await net.open("ada", project=name, role="agent") for name in ("api", "web")]
    return ada, api, web, bea


async def unread(node, **which):
    return [mail.text for mail in (await node.read(peek=True, **which)).messages]


async def delivered(sender, to, text, **how):
    sent = await sender.send(to, text, **how)
    await reaches(sender, sent, "delivered")
    return sent


async def test_a_reply_goes_to_the_project_that_wrote_and_all_else_to_everyone(scene):
    ada, api, web, bea = scene
    first, second = await api.send("bea", "from api"), await web.send("bea", "from web")
    await texts(bea, 2)
    await bea.send("ada", "for web", reply_to=second.id)
    await bea.send("ada", "for api", reply_to=first.id)
    await delivered(bea, "ada", "for anyone")
    assert await unread(api) == ["for api", "for anyone"]
    assert await unread(ada) == ["for web", "for api", "for anyone"]
    assert await unread(ada, project="WEB") == await unread(api, project="web") == ["for web"]
    page = await api.read()
    assert [mail.project for mail in page.messages] == ["api", None]
    assert (page.remaining, page.elsewhere) == (0, {"web": 1})
    assert await texts(web, 1) == ["for web"]


async def test_a_friend_addresses_only_what_is_shared_and_learns_no_other_name(scene, tmp_path):
    ada, api, web, bea = scene
    await api.send("bea", "hello", ask=True)
    await ada.projects.share("api", "bea")
    await eventually(lambda: _shared(bea))
    sent = [await delivered(bea, f"ada:{name}", name) for name in ("API", "web", "nope")]
    assert sent[0].warning is None
    assert sent[1].warning.replace("web", "nope") == sent[2].warning
    assert [(mail.text, mail.project) for mail in (await ada.read()).messages] == [
        ("API", "api"),
        ("web", None),
        ("nope", None),
    ]
    await web.send("bea", "from the other one", ask=True)
    await all_settled(tmp_path / "ada")
    heard = home_of(bea).db.run("SELECT body FROM messages WHERE NOT outgoing AND kind != 'hello'")
    assert [b"web" in body for (body,) in heard] == [False] * 3

    await ada.projects.unshare("api", "bea")
    await delivered(bea, "ada:api", "too late")
    assert await unread(web) == ["too late"]
    assert not await _shared(bea)


async def _shared(node):
    return (await node.friends.get("ada")).projects


async def test_only_keeps_a_clients_mail_from_every_other_project(scene, net):
    ada, api, web, bea = scene
    homeless, cyd = await net.open("ada", role="agent"), await net.open("cyd")
    await befriend(ada, cyd)
    await ada.rooms.create("team")
    for name, node in (("bea", bea), ("cyd", cyd)):
        await ada.rooms.invite("team", name)
        await eventually(node.rooms.all)
        await node.rooms.join("team")
    await eventually(lambda: _has_members(bea, 3))
    earlier = await delivered(bea, "ada", "secret earlier", ask=True)
    await web.send("bea", "while it could", reply_to=earlier.id)
    await ada.projects.share("api", "bea", only=True)
    asked = await web.send("bea", "web asks")
    assert "will not see an answer" in asked.warning
    await ada.send("bea", "the owner's secret", reply_to=earlier.id, ask=True)
    await texts(bea, 3)
    await bea.send("ada", "secret reply", reply_to=asked.id)
    answer = await api.send("bea", "secret answer", ask=True)
    job = await bea.jobs.offer("ada", "secret job", "secret scope")
    await delivered(bea, "ada:web", "secret addressed")
    in_room = await delivered(bea, "#team", "secret in a room")
    await delivered(cyd, "#team", "noted", reply_to=in_room.id)

    for other in (web, homeless):
        page = await other.read(peek=True)
        seen = [
            page.messages,
            (await other.read(peek=True, project="api")).messages,
            await other.history(),
            await other.history("bea"),
            await other.history(search="secret"),
            await other.thread(page.messages[0].id),
            (await other.questions()).waiting_on_us,
            (await other.questions()).waiting_on_them,
        ]
        assert [m.text for part in seen for m in part if "secret" in f"{m.text} {m.quoted}"] == []
        assert (page.remaining, page.elsewhere, await other.jobs.all()) == (0, {}, [])
        assert [project.unread for project in await other.projects.all()] == [0, 0]
        for attempt in (other.thread, other.status, other.save):
            with refused("unknown_message"):
                await attempt(earlier.id)
        for id in (earlier.id, answer.id):
            with refused("unknown_message" if other is web else "other_project"):
                await other.send("bea", "to have it quoted", reply_to=id)
        with refused("other_project"):
            await other.jobs.get(job.id)
        with refused("owner_only"):
            await other.projects.unshare("api", "bea")
    assert await web.wait_reply(asked.id, timeout=0) is None
    assert sum("secret" in text for text in await unread(api)) == 5

    await ada.friends.remove("bea")
    assert await web.history(search="secret") == []
    await ada.projects.unshare("api", "bea")
    assert await web.history(search="secret")


async def _has_members(node, count):
    return len((await node.rooms.get("team")).fingerprints) == count


async def test_two_projects_talk_with_no_friend_and_no_relay(net, tmp_path):
    ada = await net.open_alone("ada")
    api, web = [await net.open("ada", project=name) for name in ("api", "web")]
    (file := tmp_path / "schema.json").write_text("{}")
    sent = await api.send("Me: Web", "Is this right?", files=[file], ask=True)
    assert (sent.status, await unread(api)) == ("delivered", [])
    assert [len(part) for part in _parts(await api.questions())] == [0, 1]
    assert [len(part) for part in _parts(await web.questions())] == [1, 0]
    (mail,) = (await web.read()).messages
    assert (mail.sender, mail.to, mail.asks) == ("me:api", "me:web", True)
    assert [path.read_text() for path in await web.save(mail.id, tmp_path / "out")] == ["{}"]
    await web.reply(mail, "Yes.")
    answer = await api.wait_reply(sent.id, timeout=10)
    assert (answer.text, answer.quoted) == ("Yes.", "Is this right?")
    assert _parts(await ada.questions()) == ([], [])
    for found in (await ada.thread(sent.id), await api.history("me:web"), await ada.history()):
        assert [each.text for each in found] == ["Is this right?", "Yes."]
    assert await ada.friends.all() == []
    with refused("unknown_project", "api, web"):
        await api.send("me:wbe", "?")
    with refused("own_project"):
        await api.send("me:api", "?")


def _parts(questions):
    return questions.waiting_on_us, questions.waiting_on_them


async def test_two_projects_that_answer_each_other_stop_at_the_budget(scene, monkeypatch):
    monkeypatch.setattr(limits, "TURNS", 3)
    ada, api, web, _ = scene
    await api.send("me:web", "ping")
    with refused("paused"):
        for node in [web, api] * 10:
            for mail in (await node.read()).messages:
                await node.reply(mail, "again")
        await web.send("me:api", "and again")
    await ada.resume("me:api")
    await web.send("me:api", "going on")


async def test_a_prompt_resets_only_its_own_projects_turns(scene):
    ada, api, web, bea = scene
    for node in (api, api, web):
        await delivered(bea, "ada", "and?")
        await node.send("bea", "so")
    db = home_of(ada).db
    for name, left in (("web", 2), ("web", 2), ("api", 0)):
        turn_limit.on_owners_prompt(db, projects.id_of(db, name))
        assert db.value("SELECT max(turns) FROM peers") == left


async def test_mail_for_a_project_with_no_agent_waits_and_the_owner_is_told(scene, net):
    ada, api, web, _ = scene
    await api.send("me:web", "when you are back")
    assert unattended(home_of(ada)) == {}
    await net.close(web)
    assert list(unattended(home_of(ada)).values()) == ["web"]
    assert [(each.active, each.unread) for each in await ada.projects.all()] == [
        (True, 0),
        (False, 1),
    ]
    assert await texts(await net.open("ada", project="web"), 1) == ["when you are back"]


async def test_a_jobs_next_step_goes_to_the_project_that_offered_it(scene):
    _, api, web, bea = scene
    job = await web.jobs.offer("bea", "Translate", "All of it")
    await eventually(bea.jobs.all)
    await bea.jobs.bid(job.id, price="3 pears")
    (mail,) = (await web.read(wait=20, peek=True)).messages
    assert (mail.project, await unread(api)) == ("web", [])


async def test_a_project_is_its_repository_in_every_worktree_and_subfolder(net, tmp_path):
    db = home_of(await net.open("ada")).db
    root, other = tmp_path / "code/My API", tmp_path / "clients/my api"
    (root / "src/deep").mkdir(parents=True)
    other.mkdir(parents=True)
    git = need("git"), "-c", "user.name=test", "-c", "user.email=test@example.com"
    for words in (
        ["init"],
        ["commit", "--allow-empty", "-m", "first"],
        ["worktree", "add", "../fix"],
    ):
        subprocess.run([*git, *words], cwd=root, check=True, capture_output=True)
    (tmp_path / ".git").mkdir()  # dotfiles

    def name(folder, named=None):
        return projects.name_of(db, projects.enter(db, named, folder))

    assert {name(each) for each in (root, root / "src/deep", root.parent / "fix")} == {"my-api"}
    assert (name(other), name(other, " My-API ")) == ("my-api-2", "my-api")
    assert {name(each) for each in (tmp_path, tmp_path.parents[-1], None)} == {"common"}
    assert name(root.rename(tmp_path / "my-api")) == "my-api"
    twins = [tmp_path / side / ("long" * 12) for side in "ab"]
    for twin in twins:
        twin.mkdir(parents=True)
    assert len({projects.id_of(db, projects.spelt(name(twin))) for twin in twins}) == 2


async def test_a_new_folder_of_the_same_name_does_not_inherit_a_clients_mail(net, tmp_path):
    ada, _ = await net.friends("ada", "bea")
    db, (acme, globex) = (
        home_of(ada).db,
        (tmp_path / client / "api" for client in ("acme", "globex")),
    )
    acme.mkdir(parents=True), globex.mkdir(parents=True)
    first = projects.enter(db, None, acme)
    await ada.projects.share("api", "bea", only=True)
    acme.rmdir()
    assert projects.enter(db, None, globex) != first


async def test_the_owners_wait_takes_no_projects_mail_and_no_project_takes_its_answer(scene):
    ada, api, web, _ = scene
    asked = await ada.send("me:web", "How far are you?")
    (mail,) = (await web.read()).messages
    await web.send("me:api", "for api")
    assert await ada.wait_reply(asked.id, timeout=0) is None
    await web.reply(mail, "Nearly done.")
    assert [each.text for each in (await api.read()).messages] == ["for api"]
    answer = await ada.wait_reply(asked.id, timeout=0)
    assert [each.text for each in await ada.thread(reference(answer))] == [
        mail.text,
        "Nearly done.",
    ]


async def test_a_friend_cannot_pass_for_the_owners_project_or_bury_a_question(net, monkeypatch):
    monkeypatch.setattr(limits, "THREAD_MESSAGES", 4)
    ada, me, cyd = await net.friends("ada", "me", "cyd")
    for _ in range(5):
        await delivered(me, "ada", "again", ask=True)
    await delivered(cyd, "ada", "mine", ask=True)
    owed = (await ada.questions()).waiting_on_us
    assert [mail.sender for mail in owed] == ["friend"] * 3 + ["cyd"]
