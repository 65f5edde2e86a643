"""Write docs/reference.md and docs/errors.md from the source: `python tools/reference.py`.

The source is parsed and never imported, so the pages are the same on every version of Python.
"""

import ast
import copy
import itertools
import re
import sys
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = "recado"

# Expressions that give an error its code, and cannot be followed to a string. Each is written as
# in the source, with the codes that it adds to the list: none, if they are all made elsewhere.
DECLARED: dict[str, tuple[str, ...]] = {
    "error.code": (),  # an error that is raised again in other words
    "refusal.code": (),  # the same
    "problem.code": (),  # the first problem that `doctor` found
    "*msgspec.json.decode(dumped)": (),  # an error that another process stored
    "fields['error']": (),  # an error that an MCP tool gave the demo as JSON
    "result.cause": (),  # the code that a friend's action chose
}

# What the page says of a code whose message explains nothing. Every Malformed code needs one.
MEANINGS = {
    "action_refused": "An action raised `ActionError`. The message is the action's own.",
    "network_file_system": "`recado doctor` found the home on a network file system.",
    "unhealthy": "`recado doctor` found a problem that has no code of its own.",
}
MALFORMED = {
    "bad_batch": "An envelope's plaintext is not a valid batch.",
    "bad_card": "A card cannot be read, misspells its relay, or holds an unusable key.",
    "bad_frame": "A frame to or from a relay cannot be read.",
    "bad_listing": "A listing cannot be read, has expired, or shows receipts that do not count.",
    "bad_message": "A message's body is not valid for its kind.",
    "bad_offer": "A step of a pairing opened, but cannot be read.",
    "bad_operation": "A request to a relay has an unknown tag or an invalid field.",
    "bad_roster": "A room's roster cannot be read, repeats a member, or omits its owner.",
    "bad_seal": "An envelope's outer layer does not open.",
    "bad_signature": "A signature does not verify.",
    "bad_size": "An envelope, or a part of it, is too short or too long.",
    "blocked_sender": "An envelope is from someone whom the owner has blocked.",
    "ended_friendship": "A batch belongs to no present friendship, and asks for none.",
    "repeat": "An envelope was taken before.",
    "stale_roster": "A roster is for another room, or is no newer than the one held.",
    "too_many_requests": "A friend request came while the most that may wait were waiting.",
    "undecryptable": "No ratchet opens an envelope.",
    "unknown_key": "An envelope is sealed to a key that we do not have.",
    "unknown_version": "An envelope has a version that this recado does not know.",
    "wrong_code": "A step of a pairing does not open, since the two codes differ.",
    "wrong_identity": "A card or a batch names someone other than who it should.",
}

_NOTICE = "<!-- Written by tools/reference.py. Change the source, then run it. -->"

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Unresolved(Exception):
    """The source holds something that the pages would otherwise leave out."""


# The source


@dataclass(eq=False)
class Module:
    """One parsed file, with the dotted name that each of its imports stands for."""

    name: str
    path: Path
    tree: ast.Module
    imports: dict[str, str] = field(default_factory=dict)
    globals: dict[str, ast.stmt] = field(default_factory=dict)


class Definition(NamedTuple):
    """A statement at the top of a module that defines a class, a function or a constant."""

    module: Module
    node: ast.stmt


class Source:
    """Every module of the package, and what the names in them refer to."""

    def __init__(self, folder: Path = ROOT / "src" / PACKAGE) -> None:
        self.modules: dict[str, Module] = {}
        for path in sorted(folder.rglob("*.py")):
            parts = (PACKAGE, *path.relative_to(folder).with_suffix("").parts)
            name = ".".join(parts).removesuffix(".__init__")
            module = self.modules[name] = Module(name, path, ast.parse(path.read_text("utf-8")))
            module.globals = {each: node for node in module.tree.body for each in _names_of(node)}
            for node in ast.walk(module.tree):
                if isinstance(node, ast.ImportFrom):
                    package = parts[: -node.level] if node.level else ()
                    origin = ".".join(filter(None, (*package, node.module)))
                    for alias in node.names:
                        module.imports[alias.asname or alias.name] = f"{origin}.{alias.name}"
                elif isinstance(node, ast.Import):
                    module.imports |= {each.asname: each.name for each in node.names if each.asname}

    def find(self, module: Module, node: ast.expr) -> Definition | None:
        """Find what `name` or `module.name` refers to, if it is defined in the package."""
        if isinstance(node, ast.Name):
            return self.lookup(module, node.id)
        if isinstance(node, ast.Attribute):
            prefix = node.value.id if isinstance(node.value, ast.Name) else ast.unparse(node.value)
            if other := self.modules.get(module.imports.get(prefix, prefix)):
                return self.lookup(other, node.attr)
        return None

    def lookup(self, module: Module, name: str) -> Definition | None:
        """Find a module's global name, following imports."""
        if name in module.globals:
            return Definition(module, module.globals[name])
        origin, _, original = module.imports.get(name, "").rpartition(".")
        other = self.modules.get(origin)
        return self.lookup(other, original) if other and other is not module else None

    def lineage(self, definition: Definition | None) -> Iterator[tuple[Module, ast.ClassDef]]:
        """Yield a class, and then its bases in the package. Anything else yields nothing."""
        if definition and isinstance(definition.node, ast.ClassDef):
            yield definition.module, definition.node
            for base in definition.node.bases:
                yield from self.lineage(self.find(definition.module, base))


def _names_of(node: ast.stmt) -> list[str]:
    """Return the names that a statement defines."""
    if isinstance(node, Function | ast.ClassDef):
        return [node.name]
    if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
        return [node.target.id]
    if isinstance(node, ast.Assign):
        return [target.id for target in node.targets if isinstance(target, ast.Name)]
    return []


def _value_of(definition: Definition | None) -> ast.expr | None:
    """Return the expression that a constant or a type alias is set to."""
    if definition and isinstance(definition.node, ast.Assign | ast.AnnAssign):
        return definition.node.value
    return None


def _method(owner: ast.ClassDef, name: str) -> Function | None:
    return next((n for n in owner.body if isinstance(n, Function) and n.name == name), None)


# docs/reference.md


class Inliner(ast.NodeTransformer):
    """Replaces type aliases and constants, which users cannot import, by what they stand for."""

    def __init__(self, source: Source, module: Module, classes: list[ast.ClassDef]) -> None:
        self._source = source
        self._module = module
        self._classes = classes  # collects each of the package's classes that is named

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.expr:
        found = self._source.find(self._module, node)
        if found and isinstance(found.node, ast.ClassDef):
            if "TypedDict" in map(ast.unparse, found.node.bases):
                return self._typed_dict(found.module, found.node)
            self._classes.append(found.node)
            return ast.Name(found.node.name)
        value = _value_of(found)
        if not found or value is None or isinstance(value, ast.Call):  # a call makes a TypeVar
            return node
        return Inliner(self._source, found.module, self._classes).inline(value)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return self.visit_Name(node)

    def _typed_dict(self, module: Module, node: ast.ClassDef) -> ast.expr:
        """Spell out a TypedDict. Users pass and get plain dicts, so it needs no export."""
        inliner = Inliner(self._source, module, self._classes)
        fields = [each for each in node.body if isinstance(each, ast.AnnAssign)]
        keys: list[ast.expr | None] = [ast.Constant(ast.unparse(each.target)) for each in fields]
        values = [inliner.inline(each.annotation) for each in fields]
        return ast.Subscript(ast.Name("TypedDict"), ast.Dict(keys, values))

    def inline(self, node: ast.expr) -> ast.expr:
        inlined: ast.expr = self.visit(copy.deepcopy(node))
        return inlined

    def annotation(self, node: ast.expr) -> str:
        """Write a type, without the quotes of a forward reference."""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node = ast.parse(node.value, mode="eval").body
        return ast.unparse(self.inline(node))

    def default(self, node: ast.expr) -> str:
        """Write a default value, with arithmetic on constants worked out."""
        text = ast.unparse(self.inline(node))
        return repr(eval(text)) if re.fullmatch(r"[\d\s.()*/+-]*\d\)*", text) else text


class ApiPage:
    """The page of public names, and what stands in the way of a complete one."""

    def __init__(self, source: Source) -> None:
        self.undocumented: list[str] = []
        self.unexported: list[str] = []
        self._source = source
        package = source.modules[PACKAGE]
        listed = _value_of(source.lookup(package, "__all__"))
        self._exports: dict[str, Definition] = {}
        for name in sorted(ast.literal_eval(listed) if listed else (), key=str.casefold):
            definition = source.lookup(package, name)
            if definition is None:
                raise Unresolved(f"{name} is in __all__, but {package.path} does not import it.")
            self._exports[name] = definition
        self._public = {definition.node for definition in self._exports.values()}
        blocks = [
            "# API reference",
            "<!-- fmt:off -->",  # or ruff would reformat the signatures, and the page be stale
            _NOTICE,
            "Every name that `from recado import …` gives. [Python](python.md) and "
            "[the bus](bus.md)\nshow them in use, and [Errors](errors.md) lists the error codes.",
            ",\n".join(f"[`{name}`](#{name.lower()})" for name in self._exports),
        ]
        for name, definition in self._exports.items():
            blocks += [f"## {name}", *self._export(name, definition)]
        self.text = "\n\n".join(blocks) + "\n"

    def _export(self, name: str, definition: Definition) -> list[str]:
        module, node = definition
        if isinstance(node, ast.ClassDef):
            return self._class(name, module, node)
        if isinstance(node, Function):
            return self._function(name, module, node)
        # A constant's docstring is the string that follows it.
        following = module.tree.body[module.tree.body.index(node) + 1 :]
        return [_code([ast.unparse(node)]), self._docstring(name, ast.Module(following, []))]

    def _class(self, name: str, module: Module, node: ast.ClassDef) -> list[str]:
        """Describe a class: its fields and constructor, then each public method and property."""
        bases = [base.id for base in node.bases if isinstance(base, ast.Name)]
        bases = [base for base in bases if base in self._exports or base not in module.imports]
        lines = [f"class {name}({', '.join(bases)}):" if bases else f"class {name}:"]
        methods: list[str] = []
        for member, (owner, statement) in self._members(Definition(module, node)).items():
            if isinstance(statement, ast.AnnAssign):
                lines.append(f"    {self._field(f'{name}.{member}', owner, statement)}")
            elif isinstance(statement, Function) and member == "__init__":
                classes: list[ast.ClassDef] = []
                signature = self._signature(member, owner, statement, classes, indent="    ")
                if self._public.issuperset(classes):  # otherwise only recado can make one
                    lines += signature
            elif isinstance(statement, Function):
                methods.append(f"### {name}.{member}")
                methods += self._function(f"{name}.{member}", owner, statement)
        if len(lines) == 1:
            lines[0] += " ..."
        return [_code(lines), self._docstring(name, node), *methods]

    def _members(self, definition: Definition) -> dict[str, Definition]:
        """Collect a class's public members, with those of bases that have no entry themselves."""
        members: dict[str, Definition] = {}
        for module, owner in self._source.lineage(definition):
            if owner is not definition.node and owner in self._public:
                break
            for statement in owner.body:
                for name in _names_of(statement):
                    if name == "__init__" or not name.startswith("_"):
                        members.setdefault(name, self._unaliased(module, owner, statement))
        return members

    def _unaliased(self, module: Module, owner: ast.ClassDef, statement: ast.stmt) -> Definition:
        """Follow `ask = Agent.task`, or `ask = task`, to the method."""
        match statement:
            case ast.Assign(value=ast.Attribute(value=other, attr=name)):
                classes = list(self._source.lineage(self._source.find(module, other)))
            case ast.Assign(value=ast.Name(id=name)):
                classes = [(module, owner)]
            case _:
                return Definition(module, statement)
        for defining_module, each in classes:
            if method := _method(each, name):
                return Definition(defining_module, method)
        return Definition(module, statement)

    def _field(self, name: str, module: Module, node: ast.AnnAssign) -> str:
        classes: list[ast.ClassDef] = []
        inliner = Inliner(self._source, module, classes)
        line = f"{ast.unparse(node.target)}: {inliner.annotation(node.annotation)}"
        self._require_exported(name, classes)
        if node.value is None or isinstance(node.value, ast.Call):  # msgspec.field(…)
            return line
        return f"{line} = {inliner.default(node.value)}"

    def _function(self, name: str, module: Module, node: Function) -> list[str]:
        classes: list[ast.ClassDef] = []
        signature = self._signature(name.rpartition(".")[2], module, node, classes)
        self._require_exported(name, classes)
        return [_code(signature), self._docstring(name, node)]

    def _signature(
        self,
        name: str,
        module: Module,
        node: Function,
        classes: list[ast.ClassDef],
        indent: str = "",
    ) -> list[str]:
        """Write a function's decorators and signature, and add its types to `classes`."""
        inliner = Inliner(self._source, module, classes)
        arguments, defaults = node.args, _defaults(node)

        def written(parameter: ast.arg) -> str:
            text = parameter.arg
            if parameter.annotation:
                text += f": {inliner.annotation(parameter.annotation)}"
            if parameter.arg in defaults:
                text += f" = {inliner.default(defaults[parameter.arg])}"
            return text

        parts = [*map(written, arguments.posonlyargs), "/"] if arguments.posonlyargs else []
        parts += map(written, arguments.args)
        if arguments.vararg or arguments.kwonlyargs:
            parts.append(f"*{written(arguments.vararg)}" if arguments.vararg else "*")
        parts += map(written, arguments.kwonlyargs)
        if arguments.kwarg:
            parts.append(f"**{written(arguments.kwarg)}")
        start = f"async def {name}(" if isinstance(node, ast.AsyncFunctionDef) else f"def {name}("
        end = f") -> {inliner.annotation(node.returns)}: ..." if node.returns else "): ..."
        lines = [start + ", ".join(parts) + end]
        if len(indent + lines[0]) > 100:
            lines = [start, *(f"    {part}," for part in parts), end]
        decorators = [f"@{ast.unparse(decorator)}" for decorator in node.decorator_list]
        return [indent + line for line in decorators + lines]

    def _docstring(self, name: str, node: Function | ast.ClassDef | ast.Module) -> str:
        docstring = ast.get_docstring(node)
        if not docstring:
            self.undocumented.append(name)
        return docstring or "Not documented."

    def _require_exported(self, name: str, classes: list[ast.ClassDef]) -> None:
        private = sorted({each.name for each in classes if each not in self._public})
        self.unexported += [f"{each}, in {name}" for each in private]


def _defaults(function: Function) -> dict[str, ast.expr]:
    """Return the default of each parameter that has one."""
    arguments = function.args
    positional = arguments.posonlyargs + arguments.args
    pairs = [
        *zip(reversed(positional), reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {parameter.arg: default for parameter, default in pairs if default is not None}


def _code(lines: list[str]) -> str:
    return "\n".join(["```python", *lines, "```"])


# docs/errors.md


class Scope(NamedTuple):
    """Where an expression stands: its module, its class, and its functions, innermost first."""

    module: Module
    owner: ast.ClassDef | None = None
    functions: tuple[Function, ...] = ()


class Expression(NamedTuple):
    node: ast.expr
    scope: Scope


class Call(NamedTuple):
    node: ast.Call
    scope: Scope


# What has been assumed on the way to a value: which caller, which assignment, which row of a
# table. A message is read under the choices that gave its code, so the two belong together.
Choices = Mapping[Hashable, Expression | None]
Values = Iterator[tuple[Expression, Choices]]


class Tracer:
    """Follows an expression back through variables, parameters and tables to each of its values."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._callers: dict[Function, list[Call]] = {}
        self.calls: list[Call] = []
        for module in source.modules.values():
            self._collect_calls(module.tree, Scope(module))

    def _collect_calls(self, node: ast.AST, scope: Scope) -> None:
        if isinstance(node, ast.ClassDef):
            scope = scope._replace(owner=node)
        elif isinstance(node, Function):
            scope = scope._replace(functions=(node, *scope.functions))
        elif isinstance(node, ast.Call):
            call = node
            if ast.unparse(node.func) in ("partial", "functools.partial") and node.args:
                call = ast.copy_location(ast.Call(node.args[0], node.args[1:], node.keywords), node)
            self.calls.append(Call(call, scope))
        for child in ast.iter_child_nodes(node):
            self._collect_calls(child, scope)

    def constructed(self, call: Call) -> list[tuple[Module, ast.ClassDef]]:
        """Return the lineage of the class that a call makes, or whose `__init__` it calls."""
        module, owner, _ = call.scope
        own = list(self._source.lineage(Definition(module, owner))) if owner else []
        match call.node.func:
            case ast.Name(id="cls"):
                return own
            case ast.Attribute(value=ast.Call(func=ast.Name(id="super")), attr="__init__"):
                return own[1:]
        return list(self._source.lineage(self._source.find(module, call.node.func)))

    def initialiser(self, call: Call) -> Function | None:
        """Return the `__init__` in the package that a call runs, if any."""
        methods = (_method(each, "__init__") for _, each in self.constructed(call))
        return next(filter(None, methods), None)

    def values(self, expression: Expression, choices: Choices) -> Values:
        """Yield each value that an expression can have. What cannot be followed is its own."""
        node, scope = expression
        match node:
            case ast.IfExp(body=first, orelse=second):
                for branch in (first, second):
                    yield from self.values(Expression(branch, scope), choices)
            case ast.BoolOp(values=branches):
                for branch in branches:
                    yield from self.values(Expression(branch, scope), choices)
            case ast.Call(func=ast.Attribute(value=template, attr="format" | "strip")):
                yield from self.values(Expression(template, scope), choices)
            case ast.GeneratorExp(
                elt=ast.Call(func=ast.Attribute(attr="format")), generators=[loop]
            ):
                yield from self.values(Expression(loop.iter, scope), choices)
            case (
                ast.Subscript(value=table, slice=key)
                | ast.Call(func=ast.Attribute(value=table, attr="get"), args=[key, *_])
            ):
                yield from self._entries(expression, table, key, choices)
            case ast.Name() | ast.Attribute():
                yield from self._variable(expression, choices)
            case _:
                yield expression, choices

    def _variable(self, expression: Expression, choices: Choices) -> Values:
        """Yield a variable's values, each with the choice that it keeps that value."""
        key = expression.scope.module, expression.scope.functions, ast.unparse(expression.node)
        if key in choices:
            if chosen := choices[key]:  # None while it is being followed, as in `x = x or y`
                yield chosen, choices
            return
        for origin, so_far in self._origins(expression, {**choices, key: None}):
            if origin is expression:
                yield expression, {**so_far, key: expression}
                continue
            for value, after in self.values(origin, so_far):
                yield value, {**after, key: value}

    def _origins(self, expression: Expression, choices: Choices) -> Values:
        """Yield what a variable is set from, or the variable itself where that is not known."""
        node, scope = expression
        if keys := self._tested_keys(expression):
            yield from ((key, choices) for key in keys)
            return
        if scope.functions and (value := _set_just_before(scope.functions[0], node)):
            yield Expression(value, scope), choices
            return
        for depth, function in enumerate(scope.functions):
            inner = scope._replace(functions=scope.functions[depth:])
            origins = [
                (Expression(value, inner) if value else expression, choices)
                for value in _assigned(function, ast.unparse(node))
            ]
            if isinstance(node, ast.Name) and node.id in _parameters(function):
                origins += list(self._arguments(node.id, inner, choices)) or [(expression, choices)]
            if origins:
                yield from origins
                return
        found = self._source.find(scope.module, node)
        value = _value_of(found)
        yield Expression(value, Scope(found.module)) if found and value else expression, choices

    def _tested_keys(self, expression: Expression) -> list[Expression]:
        """Return the keys of the table that the function checks an attribute against with `in`."""
        node, scope = expression
        if not scope.functions or not isinstance(node, ast.Attribute):
            return []
        for test in ast.walk(scope.functions[0]):
            match test:
                case ast.Compare(left=left, ops=[ast.In() | ast.NotIn()], comparators=[right]):
                    table = _value_of(self._source.find(scope.module, right))
                    if isinstance(table, ast.Dict) and ast.dump(left) == ast.dump(node):
                        return [Expression(key or table, scope) for key in table.keys]
        return []

    def _arguments(self, name: str, scope: Scope, choices: Choices) -> Values:
        """Yield what each caller of the scope's function passes for a parameter."""
        function = scope.functions[0]
        parameters = [each for each in _parameters(function) if each not in ("self", "cls")]
        chosen = choices.get(function)
        if function not in self._callers:
            self._callers[function] = [call for call in self.calls if self._is_call_of(call, scope)]
        for call in self._callers[function]:
            if chosen and call.node is not chosen.node:
                continue
            after = {**choices, function: Expression(*call)}
            if given := _argument(call.node, parameters, name):
                yield Expression(given, call.scope), after
            elif default := _defaults(function).get(name):
                yield Expression(default, Scope(scope.module)), after
            else:
                yield Expression(*call), after

    def _is_call_of(self, call: Call, scope: Scope) -> bool:
        """Say whether a call may run the scope's function. Methods are matched by name alone."""
        function, called = scope.functions[0], call.node.func
        if function.name == "__init__":
            return self.initialiser(call) is function
        if function in scope.module.tree.body:
            found = self._source.find(call.scope.module, called)
            return found is not None and found.node is function
        is_visible = call.scope.module is scope.module or not function.name.startswith("_")
        name = called.attr if isinstance(called, ast.Attribute) else getattr(called, "id", None)
        return is_visible and name == function.name

    def _entries(
        self, lookup: Expression, table: ast.expr, key: ast.expr, choices: Choices
    ) -> Values:
        """Yield the values of `table[key]` or `table.get(key, default)`."""
        scope = lookup.scope
        default = lookup.node.args[1:] if isinstance(lookup.node, ast.Call) else []
        # Keyed by the node, so that all the names in `a, b = table[key]` come from one row.
        chosen = choices.get(table)
        tables = [(chosen, choices)] if chosen else self.values(Expression(table, scope), choices)
        for found, so_far in tables:
            rows: list[tuple[object, ast.expr]]
            if isinstance(found.node, ast.Dict) and all(found.node.keys):
                rows = list(zip(map(_constant, found.node.keys), found.node.values, strict=True))
            elif isinstance(found.node, ast.Tuple | ast.List):
                rows = list(enumerate(found.node.elts))
            else:
                yield lookup, so_far
                continue
            for index, after in self.values(Expression(key, scope), {**so_far, table: found}):
                wanted = _constant(index.node)
                entries = [Expression(v, found.scope) for k, v in rows if wanted in (None, k)]
                if wanted is None or not entries:
                    entries += [Expression(each, scope) for each in default]
                if not entries:
                    yield lookup, after
                for entry in entries:
                    yield from self.values(entry, after)

    def templates(self, expression: Expression, choices: Choices) -> Iterator[str]:
        """Yield each text that a message can have, with `{name}` for what varies."""
        for (node, scope), after in self.values(expression, choices):
            yield "".join(self._part(Expression(part, scope), after) for part in _parts(node))

    def _part(self, part: Expression, choices: Choices) -> str:
        """Write one part of an f-string: as its text if it can have only one, else by its name."""
        node = part.node.value if isinstance(part.node, ast.FormattedValue) else part.node
        placeholder, texts = f"{{{_label(node)}}}", set()
        for value, _ in self.values(Expression(node, part.scope), choices):
            text = _constant(value.node)
            texts.add(str(text))
            if not isinstance(text, str | int) or len(texts) > 1:
                return placeholder
        return texts.pop() if texts else placeholder


def _constant(node: ast.expr | None) -> object:
    return node.value if isinstance(node, ast.Constant) else None


def _parts(text: ast.expr) -> list[ast.expr]:
    """Split an f-string, or texts joined by `+`, into its pieces."""
    if isinstance(text, ast.BinOp) and isinstance(text.op, ast.Add):
        return _parts(text.left) + _parts(text.right)
    return text.values if isinstance(text, ast.JoinedStr) else [text]


def _parameters(function: Function) -> list[str]:
    arguments = function.args
    return [each.arg for each in arguments.posonlyargs + arguments.args + arguments.kwonlyargs]


def _argument(call: ast.Call, parameters: list[str], name: str) -> ast.expr | None:
    """Return what a call passes for a parameter, or the `*` or `**` that may hold it."""
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    if name in keywords:
        return keywords[name]
    for parameter, argument in zip(parameters, call.args, strict=False):
        if parameter == name or isinstance(argument, ast.Starred):
            return argument
    return keywords.get(None)


def _set_just_before(function: Function, use: ast.expr) -> ast.expr | None:
    """Return the value in `name = value`, if this use of it is in a `raise` that comes next."""
    for block in ast.walk(function):
        body = getattr(block, "body", None)
        for pair in itertools.pairwise(body if isinstance(body, list) else []):
            match pair:
                case ast.Assign(targets=[ast.Name(id=name)], value=value), ast.Raise() as statement:
                    if name == getattr(use, "id", None) and use in ast.walk(statement):
                        return value
    return None


def _assigned(function: Function, name: str) -> Iterator[ast.expr | None]:
    """Yield each value that a function gives a local name. None is one from a loop or the like."""
    values: dict[ast.expr, ast.expr] = {}
    for node in ast.walk(function):
        match node:
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=value):
                for index, each in enumerate(targets):
                    values[each] = ast.Subscript(value, ast.Constant(index))
            case (
                ast.Assign(targets=[target], value=value)
                | ast.AnnAssign(target=target, value=ast.expr() as value)
                | ast.NamedExpr(target=target, value=value)
            ):
                values[target] = value
            case ast.Name(ctx=ast.Store()) if node.id == name:
                yield values.get(node)


def _label(node: ast.expr) -> str:
    """Name a value in a message, such as `path` for `quoted(self.path)`."""
    match node:
        case ast.Attribute(attr="__name__"):
            return "type"
        case ast.Call(func=ast.Name(id="len")):
            return "count"
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name.strip("_")
        case ast.Call(args=[inner, *_]) if not isinstance(inner, ast.Constant):
            return _label(inner)
        case ast.Call(func=ast.Attribute(value=inner) | inner) | ast.Subscript(value=inner):
            return _label(inner)
        case ast.BoolOp(values=[inner, *_]):
            return _label(inner)
    return "…"


class ErrorsPage:
    """The page of error codes, found by following each place that makes a RecadoError."""

    def __init__(self, source: Source) -> None:
        self.messages: defaultdict[str, set[str]] = defaultdict(set)
        self.malformed: set[str] = set()
        self._tracer = Tracer(source)
        self._unresolved: set[str] = set()
        for call in self._tracer.calls:
            self._read(call)
        for code, messages in self.messages.items():
            if not messages and code not in MEANINGS:
                self._unresolved.add(f"{code} has no message to show. Add it to MEANINGS.")
        for code in self.malformed - MALFORMED.keys():
            self._unresolved.add(f"Malformed({code!r}) has no meaning. Add it to MALFORMED.")
        if self._unresolved:
            raise Unresolved("\n".join(sorted(self._unresolved)))
        self.text = self._render()

    def _read(self, call: Call) -> None:
        """Record the codes of a call that runs `RecadoError.__init__`, or makes a `Finding`.

        A subclass with an `__init__` of its own is read there, at its `super().__init__`.
        """
        lineage = [each for _, each in self._tracer.constructed(call)]
        initialiser = self._tracer.initialiser(call)
        if initialiser and any(c.name == "RecadoError" and initialiser in c.body for c in lineage):
            parameters = _parameters(initialiser)[1:]
        elif lineage and lineage[0].name == "Finding":  # `doctor` fails with its problem's code
            parameters = [name for each in lineage[0].body for name in _names_of(each)]
            if not _argument(call.node, parameters, "code"):
                return
        else:
            return
        code, message = (
            Expression(_argument(call.node, parameters, name) or call.node, call.scope)
            for name in ("code", "message")
        )
        is_malformed = call.scope.owner is not None and call.scope.owner.name == "Malformed"
        for value, choices in self._tracer.values(code, {}):
            for each in self._codes(value, call):
                if is_malformed:
                    self.malformed.add(each)
                else:
                    texts = self._tracer.templates(message, choices)
                    self.messages[each] |= {t for t in texts if re.sub(r"{.*?}|\W", "", t)}

    def _codes(self, value: Expression, call: Call) -> tuple[str, ...]:
        """Return the codes that a value stands for, or note that it could not be followed."""
        code, written = _constant(value.node), ast.unparse(value.node)
        if isinstance(code, str):
            return (code,)
        if written not in DECLARED:
            self._unresolved.add(
                f"{call.scope.module.path}:{call.node.lineno}: the code comes from `{written}` in "
                f"{value.scope.module.name}. Make it a string, or add that to DECLARED."
            )
        return DECLARED.get(written, ())

    def _render(self) -> str:
        lines = [
            "# Errors",
            "",
            _NOTICE,
            "",
            "A failure is a [`RecadoError`](reference.md#recadoerror) in Python, and",
            '`{"error": {"code", "message", "hint"}}` with `--json`. Test the code: it is stable,',
            "and the words are not. An action may also raise `ActionError` with a code",
            "of its own. Below, braces mark what varies in a message.",
            "",
            "| Code | Message |",
            "|---|---|",
        ]
        for code, messages in sorted(self.messages.items()):
            escaped = [re.sub(r"`[^`]*`|[*<\\]", _escape, text) for text in sorted(messages)]
            lines.append(_row(code, MEANINGS.get(code) or "<br>".join(escaped)))
        lines += [
            "",
            "## Refused data",
            "",
            "These mean that bytes from the network were damaged, forged or not meant for us.",
            "Nothing is changed, and most such data is dropped without an error reaching anyone.",
            "",
            "| Code | Meaning |",
            "|---|---|",
            *(_row(code, MALFORMED[code]) for code in sorted(self.malformed)),
        ]
        return "\n".join(lines) + "\n"


def _escape(found: re.Match[str]) -> str:
    """Escape a character that Markdown would act on. A span of code stays as it is."""
    return found[0] if found[0].startswith("`") else f"\\{found[0]}"


def _row(code: str, text: str) -> str:
    cell = " ".join(text.split()).replace("|", "\\|")
    return f"| `{code}` | {cell} |"


def main() -> None:
    """Write both pages, and name what the API's page lacks."""
    source = Source()
    try:
        api, errors = ApiPage(source), ErrorsPage(source)
    except Unresolved as problem:
        sys.exit(str(problem))
    for name, text in (("reference.md", api.text), ("errors.md", errors.text)):
        (ROOT / "docs" / name).write_text(text, "utf-8", newline="\n")
    for name in api.undocumented:
        print(f"No docstring: {name}", file=sys.stderr)
    for name in api.unexported:
        print(f"Not exported: {name}", file=sys.stderr)


if __name__ == "__main__":
    main()
