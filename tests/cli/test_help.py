"""What `--help` shows."""

import re

import pytest
import typer
from typer.testing import CliRunner

from recado.cli.app import build

app = build()


def commands(command, *path):
    yield pytest.param(path, command, id=" ".join(["recado", *path]))
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from commands(subcommand, *path, name)


@pytest.mark.parametrize(("path", "command"), list(commands(typer.main.get_command(app))))
def test_no_switch_shows_a_type(path, command):
    done = CliRunner().invoke(app, [*path, "--help"], env={"COLUMNS": "200"})
    shown = re.sub(r"\x1b\[[0-9;]*m", "", done.output)
    assert done.exit_code == 0
    assert "bool" not in shown.lower()
    switches = [p.opts[0] for p in command.params if getattr(p, "is_flag", False) and not p.hidden]
    for switch in ["--help", *switches]:
        assert re.search(rf"{switch}\s", shown)
        assert not re.search(rf"{switch}\s+(-\S+\s+)*<", shown)
