"""Following an expression of the source back to the values that it can have."""

import ast
import itertools
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from reference.source import (
    Definition,
    Function,
    Module,
    Source,
    defaults_of,
    method_of,
    value_of,
)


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
        methods = (method_of(each, "__init__") for _, each in self.constructed(call))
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
            if isinstance(node, ast.Name) and node.id in parameters_of(function):
                origins += list(self._arguments(node.id, inner, choices)) or [(expression, choices)]
            if origins:
                yield from origins
                return
        found = self._source.find(scope.module, node)
        value = value_of(found)
        yield Expression(value, Scope(found.module)) if found and value else expression, choices

    def _tested_keys(self, expression: Expression) -> list[Expression]:
        """Return the keys of the table that the function checks an attribute against with `in`."""
        node, scope = expression
        if not scope.functions or not isinstance(node, ast.Attribute):
            return []
        for test in ast.walk(scope.functions[0]):
            match test:
                case ast.Compare(left=left, ops=[ast.In() | ast.NotIn()], comparators=[right]):
                    table = value_of(self._source.find(scope.module, right))
                    if isinstance(table, ast.Dict) and ast.dump(left) == ast.dump(node):
                        return [Expression(key or table, scope) for key in table.keys]
        return []

    def _arguments(self, name: str, scope: Scope, choices: Choices) -> Values:
        """Yield what each caller of the scope's function passes for a parameter."""
        function = scope.functions[0]
        parameters = [each for each in parameters_of(function) if each not in ("self", "cls")]
        chosen = choices.get(function)
        if function not in self._callers:
            self._callers[function] = [call for call in self.calls if self._is_call_of(call, scope)]
        for call in self._callers[function]:
            if chosen and call.node is not chosen.node:
                continue
            after = {**choices, function: Expression(*call)}
            if given := argument_of(call.node, parameters, name):
                yield Expression(given, call.scope), after
            elif default := defaults_of(function).get(name):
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
                rows = list(zip(map(constant_of, found.node.keys), found.node.values, strict=True))
            elif isinstance(found.node, ast.Tuple | ast.List):
                rows = list(enumerate(found.node.elts))
            else:
                yield lookup, so_far
                continue
            for index, after in self.values(Expression(key, scope), {**so_far, table: found}):
                wanted = constant_of(index.node)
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
        placeholder, texts = f"{{{label_of(node)}}}", set()
        for value, _ in self.values(Expression(node, part.scope), choices):
            text = constant_of(value.node)
            texts.add(str(text))
            if not isinstance(text, str | int) or len(texts) > 1:
                return placeholder
        return texts.pop() if texts else placeholder


def constant_of(node: ast.expr | None) -> object:
    return node.value if isinstance(node, ast.Constant) else None


def _parts(text: ast.expr) -> list[ast.expr]:
    """Split an f-string, or texts joined by `+`, into its pieces."""
    if isinstance(text, ast.BinOp) and isinstance(text.op, ast.Add):
        return _parts(text.left) + _parts(text.right)
    return text.values if isinstance(text, ast.JoinedStr) else [text]


def parameters_of(function: Function) -> list[str]:
    arguments = function.args
    return [each.arg for each in arguments.posonlyargs + arguments.args + arguments.kwonlyargs]


def argument_of(call: ast.Call, parameters: list[str], name: str) -> ast.expr | None:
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


def label_of(node: ast.expr) -> str:
    """Name a value in a message, such as `path` for `quoted(self.path)`."""
    match node:
        case ast.Attribute(attr="__name__"):
            return "type"
        case ast.Call(func=ast.Name(id="len")):
            return "count"
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name.strip("_")
        case ast.Call(args=[inner, *_]) if not isinstance(inner, ast.Constant):
            return label_of(inner)
        case ast.Call(func=ast.Attribute(value=inner) | inner) | ast.Subscript(value=inner):
            return label_of(inner)
        case ast.BoolOp(values=[inner, *_]):
            return label_of(inner)
    return "…"
