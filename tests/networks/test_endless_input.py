"""Input that never ends is refused, before it fills the memory."""

import json
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("command", "refusal"),
    [
        ("mcp", "a line of more than 64 MiB"),
        ("hook claude", "larger than 64 MiB"),
        ("hook claude --wait", "larger than 64 MiB"),
        ("send bea -", "over the limit"),
        ("call bea add -", "over the limit"),
        ("sento import /dev/zero --yes", "too large"),
    ],
)
def test_endless_bytes(person, command, refusal):
    ada = person("ada")
    ada.json("init")
    with Path("/dev/zero").open("rb") as zeros, ada.spawn(*command.split(), stdin=zeros) as process:
        try:
            _, said = process.communicate(timeout=20)
        finally:
            process.kill()
    assert (process.returncode, refusal in said.decode()) == (1, True)


def test_the_mcp_server_bears_a_few_stray_lines_and_not_a_flood(person):
    ping = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}).encode() + b"\n"
    assert person("ada").run("mcp", stdin=(b"y\n" * 100 + ping) * 2).returncode == 0
    flooded = person("ada").run("mcp", stdin=b"y\n" * 101)
    assert (flooded.returncode, "lines in a row" in flooded.stderr) == (1, True)
