"""docs/reference.md: each public name, with its signature and its docstring."""

import ast
import copy
import re

from reference.source import (
    NOTICE,
    PACKAGE,
    Definition,
    Function,
    Module,
    Source,
    Unresolved,
    defaults_of,
    method_of,
    names_of,
    value_of,
)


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
        value = value_of(found)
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
        listed = value_of(source.lookup(package, "__all__"))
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
            NOTICE,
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
                for name in names_of(statement):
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
            if method := method_of(each, name):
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
        arguments, defaults = node.args, defaults_of(node)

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


def _code(lines: list[str]) -> str:
    return "\n".join(["```python", *lines, "```"])
