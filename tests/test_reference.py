"""The pages that `make reference` makes from the source are current and complete."""

import ast
import re
import textwrap
from pathlib import Path

import pytest
from reference.api_page import ApiPage
from reference.errors_page import MALFORMED, MEANINGS, ErrorsPage
from reference.source import Source, Unresolved

import recado
import recado.errors

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def source():
    return Source()


@pytest.fixture(scope="module")
def api(source):
    return ApiPage(source)


@pytest.fixture(scope="module")
def errors(source):
    return ErrorsPage(source)


@pytest.fixture
def package(tmp_path):
    """Makes a small package from the real errors.py and these modules."""

    def make(**modules):
        (tmp_path / "errors.py").write_bytes(Path(recado.errors.__file__).read_bytes())
        for name, text in modules.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(text), "utf-8")
        return Source(tmp_path)

    return make


def test_the_pages_are_current(api, errors):
    for name, page in (("reference.md", api), ("errors.md", errors)):
        is_current = (ROOT / "docs" / name).read_text("utf-8") == page.text
        assert is_current, f"docs/{name} is stale. Run `make reference`."


def test_every_public_name_is_on_the_page(api):
    assert sorted(re.findall(r"^## (\w+)$", api.text, re.MULTILINE)) == sorted(recado.__all__)


def test_every_public_name_and_method_has_a_docstring(api):
    assert api.undocumented == []


def test_every_type_in_a_public_signature_or_field_is_exported(api):
    assert api.unexported == []


def test_every_code_that_a_test_expects_is_listed(errors):
    expected, of_actions = set(), set()
    for path in (ROOT / "tests").rglob("*.py"):
        if "node_modules" in path.parts:
            continue
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            match node:
                case ast.Call(func=ast.Name("refused"), args=[ast.IfExp() as code, *_]):
                    expected |= strings(code.body, code.orelse)
                case ast.Call(func=ast.Name("refused"), args=[code, *_]):
                    expected |= strings(code)
                case ast.Call(func=ast.Name("ActionError") | ast.Attribute(attr="ActionError")):
                    of_actions |= strings(*node.args[1:], *(each.value for each in node.keywords))
    assert "unknown_friend" in expected
    assert expected - of_actions - errors.messages.keys() - errors.malformed == set()


def strings(*nodes):
    return {node.value for node in nodes if isinstance(node, ast.Constant)}


def test_no_meaning_outlives_its_code(errors):
    assert MALFORMED.keys() == errors.malformed
    assert MEANINGS.keys() <= errors.messages.keys()


def test_codes_are_followed_through_subclasses_helpers_and_tables(package):
    source = package(
        helpers="""
        from recado.errors import RecadoError as Error

        def failed(code, why):
            return Error(code=code, message=f"It {why}.", hint="")
        """,
        feature="""
        from recado import errors, helpers

        TABLE = {1: ("one", "First."), 2: ("two", "Second.")}

        class Gone(errors.RelayError):
            def __init__(self, place):
                super().__init__("gone", f"{place.host} left.", "")

        def work(status):
            code, message = TABLE.get(status, ("other", "Third."))
            yield errors.StorageError(code, message, "")
            yield helpers.failed("late", "is late")
            yield helpers.failed("lost", "is lost")
            yield errors.Malformed("bad_seal")
        """,
    )
    page = ErrorsPage(source)
    del page.messages["internal_error"]
    assert page.malformed == {"bad_seal"}
    assert page.messages == {
        "gone": {"{host} left."},
        "late": {"It is late."},
        "lost": {"It is lost."},
        "one": {"First."},
        "other": {"Third."},
        "two": {"Second."},
    }


@pytest.mark.parametrize(
    "statement",
    [
        "RecadoError(reply.word, 'No.', '')",
        "RecadoError(f'bad_{reply}', 'No.', '')",
        "RecadoError(reply, 'No.', '')",
        "RecadoError(*reply)",
        "RecadoError(**reply)",
        "partial(RecadoError, hint='')",
        "for code in reply: RecadoError(code, 'No.', '')",
        "code = 'bad'; code += reply; RecadoError(code, 'No.', '')",
    ],
)
def test_a_code_that_cannot_be_followed_stops_the_tool(package, statement):
    text = f"from recado.errors import RecadoError\ndef work(reply):\n    {statement}"
    with pytest.raises(Unresolved, match=r"feature\.py:3"):
        ErrorsPage(package(feature=text))


def test_a_new_export_is_described_and_checked(package):
    source = package(
        __init__="from recado.shop import Shop\n__all__ = ['Shop']",
        shop='''
        DAY = 24 * 3600

        class Item: ...

        Items = list[Item]

        class Shop:
            """Sells things."""

            async def stock(self, *, age: float = 2 * DAY) -> Items: ...
        ''',
    )
    page = ApiPage(source)
    assert "async def stock(self, *, age: float = 172800) -> list[Item]" in page.text
    assert (page.undocumented, page.unexported) == (["Shop.stock"], ["Item, in Shop.stock"])
