"""Prints what programs can use of the version that runs this, as one line of JSON.

Each entry has `facts`, which must stay true, and may have `parameters`. It finds them from
`recado.__all__` and the installed command, so it needs no private module's name.
"""

import asyncio
import inspect
import json
import sys
import typing
from importlib.metadata import entry_points
from unittest import mock

import msgspec
import typer

import recado

_PARTS_OF_A_NODE = "friends", "rooms", "directory", "jobs"
_Parameter = inspect.Parameter


def plain(value):
    """Give a value as JSON, so that a string and an enum of strings compare equal."""
    return msgspec.to_builtins(value, enc_hook=str)


def describe_function(function):
    signature = inspect.signature(function)
    is_awaited = inspect.iscoroutinefunction(function)
    is_awaited = is_awaited or "Awaitable" in str(signature.return_annotation).partition("[")[0]
    parameters = {}
    for position, parameter in enumerate(signature.parameters.values()):
        if parameter.kind in (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD):
            parameters[parameter.kind.name] = {"required": False}
            continue
        described = {"required": parameter.default is _Parameter.empty}
        if not described["required"]:
            described["default"] = plain(parameter.default)
        if parameter.kind != _Parameter.KEYWORD_ONLY:
            described["position"] = position
        if parameter.kind != _Parameter.POSITIONAL_ONLY:
            described["by name"] = True
        parameters[parameter.name] = described
    return {"facts": {"awaited": is_awaited}, "parameters": parameters}


def describe_members(prefix, owner):
    """Describe the public methods, properties and fields of a class or an object."""
    for name in dir(owner):
        if not name.startswith("_") and not hasattr(Exception, name):
            member = getattr(owner, name)
            is_method = inspect.isfunction(member) or inspect.ismethod(member)
            yield f"{prefix}.{name}", describe_function(member) if is_method else {"facts": {}}


def describe_fields(prefix, struct):
    """Describe a result's fields, and those of the results inside it."""
    for position, field in enumerate(msgspec.structs.fields(struct)):
        facts = {"key": field.encode_name, "position": position}
        yield f"{prefix}.{field.name}", {"facts": facts}
        for inner in (field.type, *typing.get_args(field.type)):
            if inspect.isclass(inner) and issubclass(inner, msgspec.Struct):
                yield from describe_fields(f"{prefix}.{field.name}", inner)


def describe_class(name, cls):
    # A node comes from `Node.open`, and its constructor takes private things.
    is_made_by_users = cls is not recado.Node and (
        issubclass(cls, msgspec.Struct) or inspect.isfunction(cls.__init__)
    )
    entry = describe_function(cls) if is_made_by_users else {"facts": {}}
    for base in cls.__mro__:
        if base.__name__ in recado.__all__ or base.__module__ == "builtins":
            entry["facts"][f"is a {base.__name__}"] = True
    yield name, entry
    yield from describe_members(name, cls)
    if issubclass(cls, msgspec.Struct):
        yield from describe_fields(name, cls)


def describe_names():
    for name in recado.__all__:
        value = getattr(recado, name)
        if inspect.isclass(value):
            yield from describe_class(name, value)
        elif callable(value):
            yield name, describe_function(value)
        else:
            yield name, {"facts": {"value": plain(value)}}


async def describe_objects(home, relay):
    """Describe what a class does not show: the attributes that its objects are given."""
    found = {}
    found.update(describe_members("agent", recado.Agent("calc", recado.create_bus())))
    found.update(describe_members("error", recado.ActionError("No.")))
    async with recado.Node.open(home, name="ada", relay=relay) as node:
        for part in _PARTS_OF_A_NODE:
            found.update(describe_members(f"node.{part}", getattr(node, part)))
    return found


def load_commands():
    """Run the installed `recado --help` up to the point where it starts its Typer application."""
    (script,) = entry_points(group="console_scripts", name="recado")
    with (
        mock.patch.object(typer.Typer, "__call__", autospec=True) as start,
        mock.patch.object(sys, "argv", ["recado", "--help"]),
    ):
        script.load()()
    return typer.main.get_command(start.call_args.args[0])


def describe_commands(name, command):
    parameters = {}
    arguments = 0
    for parameter in command.params:
        described = {"required": parameter.required}
        if parameter.default is not None:
            described["default"] = plain(parameter.default)
        if parameter.multiple or parameter.nargs == -1:
            described["repeats"] = True
        if parameter.envvar:
            described["variable"] = parameter.envvar
        if parameter.param_type_name == "argument":  # its name appears only in the help
            arguments += 1
            parameters[f"argument {arguments}"] = described
        else:
            described["takes a value"] = not parameter.is_flag
            parameters.update(dict.fromkeys(parameter.opts + parameter.secondary_opts, described))
    subcommands = getattr(command, "commands", {})
    runs = not subcommands or command.invoke_without_command
    yield name, {"facts": {"runs": True} if runs else {}, "parameters": parameters}
    for word, subcommand in subcommands.items():
        yield from describe_commands(f"{name} {word}", subcommand)


if __name__ == "__main__":
    surface = dict(describe_names())
    surface.update(asyncio.run(describe_objects(*sys.argv[1:])))
    surface.update(describe_commands("recado", load_commands()))
    print(json.dumps({"imported": recado.__file__, "surface": surface}))
