"""The package's modules, parsed, and the definitions that their names stand for."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = "recado"

NOTICE = "<!-- Made from the source. Change that, then run `make reference`. -->"

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Unresolved(Exception):
    """The source holds something that the pages would otherwise leave out."""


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
            module.globals = {each: node for node in module.tree.body for each in names_of(node)}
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


def names_of(node: ast.stmt) -> list[str]:
    """Return the names that a statement defines."""
    if isinstance(node, Function | ast.ClassDef):
        return [node.name]
    if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
        return [node.target.id]
    if isinstance(node, ast.Assign):
        return [target.id for target in node.targets if isinstance(target, ast.Name)]
    return []


def value_of(definition: Definition | None) -> ast.expr | None:
    """Return the expression that a constant or a type alias is set to."""
    if definition and isinstance(definition.node, ast.Assign | ast.AnnAssign):
        return definition.node.value
    return None


def method_of(owner: ast.ClassDef, name: str) -> Function | None:
    return next((n for n in owner.body if isinstance(n, Function) and n.name == name), None)


def defaults_of(function: Function) -> dict[str, ast.expr]:
    """Return the default of each parameter that has one."""
    arguments = function.args
    positional = arguments.posonlyargs + arguments.args
    pairs = [
        *zip(reversed(positional), reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {parameter.arg: default for parameter, default in pairs if default is not None}
