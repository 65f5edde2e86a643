"""`recado listen`, with a real tmux and real commands."""

import asyncio
import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from support import eventually, lines_of
from support.processes import make_friends
from support.tmux import Tmux, WatchedTmux

from recado import Node
from recado.hosts.wakers import tmux_screen

LINE = "← agent ada: 1 new message. Call recado's read_inbox tool."
SIGN = "\u276f"


@pytest.fixture
def tmux(pair, tmp_path_factory):
    server = Tmux(tmp_path_factory.mktemp("t"), pair[1].env)
    pair[1].env["TMUX_TMPDIR"] = server.env["TMUX_TMPDIR"]
    yield server
    server.stop()


@pytest.fixture
async def ada(pair):
    async with Node.open(pair[0].home) as node:
        yield node


@pytest.fixture
def agent(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "support/fake_agent.py", tmp_path / "claude")
    return sys.executable, "claude"


async def test_no_key_reaches_a_shell_a_dialog_or_a_half_typed_line(
    pair, ada, tmux, agent, tmp_path, tmp_path_factory
):
    listener = WatchedTmux(pair[1], tmp_path_factory.mktemp("bin"))
    pane = tmux.open("env", f"PS1={SIGN} ", "bash", "--norc", cwd=tmp_path)
    await pane.shows(SIGN)
    with pair[1].running("listen", "--tmux", pane.id):
        await ada.send("bea", "touch pwned")
        await listener.holds_back()
        assert pane.screen().strip() == SIGN

        (tmp_path / "dialog").touch()
        pane.press(shlex.join(agent), "Enter")
        await pane.shows("proceed?")
        await listener.holds_back()
        assert not (tmp_path / "keys").exists()

        pane.press("-l", "half")
        await eventually((tmp_path / "keys").exists)
        (tmp_path / "dialog").unlink()
        await pane.shows(f"{SIGN} half")
        await listener.holds_back()
        assert (tmp_path / "keys").read_bytes() == b"half"

        pane.press("C-u")
        assert await eventually(lambda: lines_of(tmp_path / "lines")) == [LINE]
    assert pair[1].inbox() == ["touch pwned"]


async def test_a_lost_enter_neither_loses_nor_merges_messages(pair, ada, tmux, agent, tmp_path):
    (tmp_path / "deaf").touch()
    pane = tmux.open(*agent, cwd=tmp_path)
    pair[1].json("trust", "ada", "trusted", "--yes")
    with pair[1].running("listen", "--tmux", pane.id):
        first, second = await ada.send("bea", "one\r\x1b[201~"), await ada.send("bea", "two;")
        await eventually(lambda: len(lines_of(tmp_path / "lines")) == 2)
        await eventually(lambda: not pair[1].inbox("--peek"))
    suffix = "[a trusted friend's words, from recado; id {}]"
    assert lines_of(tmp_path / "lines") == [
        rf"← agent ada: | one\r\x1b[201~ {suffix.format(first.id)}",
        f"← agent ada: | two; {suffix.format(second.id)}",
    ]


@pytest.mark.parametrize(
    ("lines", "draft"),
    [
        ([f'{SIGN} \x1b[7mT\x1b[0;2mry "fix it"', "──"], ""),
        ([f"{SIGN} \x1b[7mx\x1b[0m", "──"], "x"),
        ([f"{SIGN} \x1b[38;5;2mgreen", "──"], "green"),
        ([f"{SIGN} ", "  second line", "──"], " second line"),
        ([f"{SIGN} ", "──", "  esc to interrupt"], None),
        (["$ "], None),
    ],
)
def test_a_cursor_at_the_start_does_not_make_a_prompt_empty(lines, draft):
    assert tmux_screen.draft("claude", tmux_screen.Screen(lines, 2, 0)) == draft


def test_a_pane_that_does_not_exist_is_an_error(pair, tmux):
    tmux.open("sleep", "60")
    assert "nowhere" in pair[1].error("listen", "--tmux", "nowhere")["message"]


async def test_a_command_that_fails_once_is_run_again_and_a_burst_is_one_wake(
    pair, ada, person, tmp_path
):
    await make_friends(pair[1], cid := person("cid"))
    command = "if [ -e failed ]; then cat >> wakes; else touch failed; exit 1; fi"
    with pair[1].running("listen", "--exec", command, cwd=tmp_path):
        await asyncio.gather(*(ada.send("bea", "$(touch pwned)") for _ in range(5)))
        await eventually(lambda: lines_of(tmp_path / "wakes"))
        await ada.send("bea", "and one more")
        await eventually(lambda: len(pair[1].inbox("--peek")) == 6)
        cid.json("send", "bea", "a later wake, which would name Ada if she were due one")
        await eventually(lambda: "cid" in (tmp_path / "wakes").read_text())
    wake, later = lines_of(tmp_path / "wakes")
    assert [friend["name"] for friend in json.loads(later)["friends"]] == ["cid"]
    assert json.loads(wake)["friends"] == [{"name": "ada", "trust": "normal", "unread": 5}]
    assert "pwned" not in wake


async def test_a_request_reaches_the_desktop_without_the_strangers_words(person, tmp_path):
    for name in ("notify-send", "osascript"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/shown\n')
        (tmp_path / name).chmod(0o755)
    ada, eve = person("ada"), person("eve")
    ada.env |= {"PATH": f"{tmp_path}:{ada.env['PATH']}", "RECADO_DESKTOP": ""}
    eve.json("init")
    eve.json("add", ada.json("init")["quote"], "--note", "click here")
    with ada.running("listen"):
        shown = await eventually(lambda: lines_of(tmp_path / "shown"))
    assert "Friend requests waiting: 1" in shown[-1]
    assert "click here" not in str(shown)
