"""Expecting an error by its code."""

import pytest

from recado import RecadoError


def refused(code, match=None):
    return pytest.raises(RecadoError, match=match, check=lambda error: error.code == code)
