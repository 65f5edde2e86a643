import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recado.util.escaping import fenced, one_line, visible


@pytest.mark.parametrize(
    "text",
    [
        "olá, coração",
        "日本語",
        "שלום",
        "می\u200cشود",
        "👨‍👩‍👧 ❤️ 1️⃣ 🇧🇷",
        "tab\tand\nline",
        r"C:\new",
    ],
)
def test_ordinary_text_is_untouched(text):
    assert visible(text) == text


@pytest.mark.parametrize("hidden", "\x1b\x07\r\x9b\u202e\u2066\u200b\u200d\ufeff\U000e0041")
def test_what_hides_or_steers_is_spelt_out(hidden):
    assert visible(f"a{hidden}b") == f"a{hidden.encode('unicode_escape').decode()}b"


@given(st.text())
def test_no_line_of_a_fenced_text_lacks_its_bar(text):
    assert all(line.startswith("| ") for line in fenced(text).splitlines())


@given(st.text())
def test_one_line_holds_no_control(text):
    assert not {unicodedata.category(c) for c in one_line(text)} & {"Cc", "Zl", "Zp"}
