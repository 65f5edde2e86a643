"""The commands of the command line, as Typer has them."""

import typer

from recado.cli.app import build


def all_commands(group=None, prefix=""):
    """Each command that can be run, by the words after `recado`."""
    found = {}
    for name, command in (group or typer.main.get_command(build())).commands.items():
        if command.params:
            found[prefix + name] = command
        if hasattr(command, "commands"):
            found |= all_commands(command, f"{name} ")
    return found
