"""A home's folder and its database. It imports little, since every hook of a host opens it."""

import os
import re
import shlex
import time
from contextlib import AbstractContextManager
from pathlib import Path

from recado.errors import RecadoError, quoted
from recado.sqlite import Database, Schema, unwritable

SCHEMA = Schema("home or backup", "recado.node", 0x72636448)
DATABASE = "home.db"


def locate(profile: str | None = None) -> Path:
    if profile is None and (chosen := os.environ.get("RECADO_HOME", "").strip()):
        return Path(chosen).expanduser().absolute()
    name = (profile or "default").strip().lower()
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise RecadoError(
            "bad_profile",
            f"{quoted(name)} cannot be the name of a profile.",
            "Use letters, digits and dashes. For a folder of your own, set RECADO_HOME.",
        )
    import platformdirs

    return platformdirs.user_data_path("recado", appauthor=False) / name


def make_folder(path: Path) -> None:
    try:
        path.mkdir(0o700, parents=True, exist_ok=True)
        if not (path / DATABASE).exists():
            path.chmod(0o700)
    except OSError as error:
        raise unwritable(path, error) from None


class Store:
    def __init__(self, path: Path) -> None:
        make_folder(path)
        self.path = path
        self.now = time.time
        self.db = Database(path / DATABASE, SCHEMA)

    def write(self) -> AbstractContextManager[None]:
        return self.db.transaction()

    def command(self, words: str) -> str:
        """A command line that reaches this home from the owner's own terminal."""
        if self.path == locate("default"):
            return f"recado {words}"
        if self.path.parent == locate("default").parent:
            return f"recado {words} --profile {shlex.quote(self.path.name)}"
        return f"RECADO_HOME={shlex.quote(str(self.path))} recado {words}"
