"""A made-up secret, and a search of a home's bytes."""

import random
import string

_TAIL = "".join(random.Random(7).choices(string.ascii_letters + string.digits, k=36))
SECRET = "gh" + "p_" + _TAIL  # in pieces, so that no scanner finds it in this repository


def traces(home, words):
    """The files of a home that hold these words."""
    files = (path for path in home.rglob("*") if path.is_file())
    return [path.name for path in files if words.encode() in path.read_bytes()]


def size_of(home):
    return sum(path.stat().st_size for path in home.rglob("*") if path.is_file())
