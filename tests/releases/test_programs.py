"""Every name, parameter, field, command, flag and tool of a release is still there, and fits."""

from pathlib import Path

import pytest
from support.release import TODAY, read_json, running

# One of each kind, which shows that the search for that kind finds something.
LANDMARKS = {
    "PROTOCOL_VERSION",
    "create_bus",
    "Node.send",
    "MessageBus.ask",
    "Mail.call.trace_id",
    "Job.delivery",
    "error.hint",
    "node.jobs.verify",
    "recado room hand-over",
    "tool send_message",
}


async def surface_of(version, home, url):
    async with running(version.command(Path(__file__).with_name("surface.py"), home, url)) as run:
        answer = await read_json(run)
    version.check(answer.imported)
    async with version.person(home, url).agent() as agent:
        tools = (await agent.client.list_tools()).tools
    return answer.surface | {f"tool {tool.name}": describe_tool(tool) for tool in tools}


def describe_tool(tool):
    required = tool.input_schema.get("required", ())
    parameters = {}
    for name, schema in tool.input_schema["properties"].items():
        described = {key: schema[key] for key in ("type", "items", "default") if key in schema}
        parameters[name] = described | {"required": name in required, "choices": schema.get("enum")}
    return {"facts": {}, "parameters": parameters}


def breaks(released, today):
    """Name each change that could stop a program which was written against the release."""
    for name, old in released.items():
        if name not in today:
            yield f"{name} is gone"
            continue
        yield from changed_facts(name, old["facts"], today[name]["facts"])
        if "parameters" in old:
            yield from changed_parameters(
                name, old["parameters"], today[name].get("parameters", {})
            )


def changed_facts(name, old, new):
    for fact, value in old.items():
        if fact not in new or new[fact] != value:
            yield f"{name}: {fact} was {value!r}, and is {new.get(fact)!r}"


def changed_parameters(name, released, today):
    for parameter in released.keys() - today.keys():
        yield f"{name}: {parameter} is gone"
    for parameter, new in today.items():
        old = released.get(parameter, {})
        if new["required"] and not old.get("required"):
            yield f"{name}: {parameter} is now required"
        if old and not takes_all(old.get("choices"), new.get("choices")):
            yield f"{name}: {parameter} takes fewer values"
        facts = {fact: value for fact, value in old.items() if fact not in ("required", "choices")}
        yield from changed_facts(f"{name}: {parameter}", facts, new)


def takes_all(old_choices, new_choices):
    """Say whether every value that was allowed still is. None allows any."""
    if new_choices is None:
        return True
    return old_choices is not None and set(old_choices) <= set(new_choices)


async def test_all_that_a_release_offered_is_still_offered(release, tmp_path):
    async with release.relay(tmp_path / "relay.db") as url:
        released = await surface_of(release, tmp_path / "released", url)
        today = await surface_of(TODAY, tmp_path / "today", url)
    assert released.keys() >= LANDMARKS
    assert list(breaks(released, today)) == []


def send(awaited=True, **parameters):
    return {"send": {"facts": {"awaited": awaited}, "parameters": parameters}}


TO = {"required": True, "position": 0}
MODE = {"required": False, "default": "a", "choices": ["a", "b"]}


@pytest.mark.parametrize(
    ("today", "expected"),
    [
        (send(to=TO, mode=MODE, added={"required": False}) | {"more": {"facts": {}}}, []),
        (send(to=TO | {"required": False}, mode=MODE | {"choices": ["a", "b", "c"]}), []),
        ({}, ["send is gone"]),
        (send(to=TO), ["send: mode is gone"]),
        (send(awaited=False, to=TO, mode=MODE), ["send: awaited was True, and is False"]),
        (send(to=TO, mode=MODE, added={"required": True}), ["send: added is now required"]),
        (send(to=TO, mode=MODE | {"required": True}), ["send: mode is now required"]),
        (send(to=TO | {"position": 1}, mode=MODE), ["send: to: position was 0, and is 1"]),
        (send(to=TO, mode=MODE | {"default": "b"}), ["send: mode: default was 'a', and is 'b'"]),
        (send(to=TO, mode=MODE | {"choices": ["a"]}), ["send: mode takes fewer values"]),
        (send(to=TO | {"choices": ["bea"]}, mode=MODE), ["send: to takes fewer values"]),
    ],
)
def test_a_break_is_told_from_an_addition(today, expected):
    assert list(breaks(send(to=TO, mode=MODE), today)) == expected
