"""The examples for pydantic-ai and LangGraph, served to a friend with those libraries' test models.

A person's processes inherit no variable but PATH, so no provider's key or tracing setting.
"""

import json
from pathlib import Path

import pytest
from support import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"

# Tracing uploads from a thread, which the audit hook sees, though not what uvloop connects to.
# Each model holds back its last answer until there is a file `go`.
SHARED = """
import asyncio, pathlib, sys

def keep_to_loopback(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "127.0.0.1", "::1", "localhost"):
        pathlib.Path("reached").write_text(str(host))
        raise OSError(f"{host} is outside the test")

sys.addaudithook(keep_to_loopback)

async def go():
    while not pathlib.Path("go").exists():
        await asyncio.sleep(0.05)
"""

REVIEWER = """
from pydantic_ai.models.test import TestModel
from pydantic_ai_agent import agent, bus

agent.model = TestModel(custom_output_args={"approved": False, "comments": ["Add a test."]})

@agent.output_validator
async def hold_back(review):
    await go()
    return review
"""

WRITER = """
import types
from langchain_core.language_models import ParrotFakeChatModel

class Parrot(ParrotFakeChatModel):
    async def ainvoke(self, prompt):
        if prompt.startswith("Write"):
            await go()
        return await super().ainvoke(prompt)

# langchain's init_chat_model knows only real providers.
sys.modules["langchain.chat_models"] = types.SimpleNamespace(init_chat_model=lambda _: Parrot())
from langgraph_agent import bus
"""


@pytest.fixture
def serving(pair, tmp_path):
    """Bea serves an example to Ada, while the block lasts."""
    bea = pair[1]

    def serve(source, name):
        (tmp_path / "served.py").write_text(SHARED + source)
        env = {**bea.env, "PYTHONPATH": str(EXAMPLES), "MODEL": "test"}
        words = "serve", "served:bus", "--expose", name, "--to", "ada", "--json"
        return bea.running(*words, cwd=tmp_path, env=env)

    yield serve
    assert not (tmp_path / "reached").exists(), (tmp_path / "reached").read_text()


OUTLINE = "Outline an article on: tea"


@pytest.mark.parametrize(
    ("source", "name", "action", "payload", "progress", "result"),
    [
        pytest.param(
            REVIEWER,
            "reviewer",
            "review",
            {"diff": "+print(1)"},
            "reading the house rules",
            {"approved": False, "comments": ["Add a test."]},
            id="pydantic-ai",
        ),
        pytest.param(
            WRITER,
            "writer",
            "write",
            {"topic": "tea"},
            {"topic": "tea", "outline": OUTLINE, "text": ""},
            {"topic": "tea", "outline": OUTLINE, "text": f"Write from this outline: {OUTLINE}"},
            id="langgraph",
        ),
    ],
)
async def test_an_example_checks_its_payload_reports_and_outlives_a_kill(
    pair, serving, tmp_path, source, name, action, payload, progress, result
):
    ada, _ = pair
    call = "call", f"bea/{name}", action
    with serving(source, name) as server:
        assert "Field required" in ada.error(*call, "{}")["message"]
        id = ada.json(*call, json.dumps(payload), "--detach")["id"]
        await eventually(lambda: ada.json("task", "show", id)["progress"] == progress)
        server.kill()
    (tmp_path / "go").touch()
    with serving(source, name):
        task = ada.json("task", "wait", id)
    assert (task["state"], task["result"]) == ("completed", result)
