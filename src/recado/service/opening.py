"""Opening a home that has an identity, and saying whose it is. It loads no network."""

from contextlib import closing, suppress
from pathlib import Path

from msgspec.structs import replace

from recado.errors import RecadoError
from recado.results import Me
from recado.store import projects
from recado.store.home import Home
from recado.store.paths import DATABASE, mark_used, was_used
from recado.store.profile import Profile
from recado.store.registry import Registry
from recado.util.sqlite import Database, damaged, require_recent_sqlite


def open_existing(path: Path, registry: Registry | None = None) -> Home:
    require_recent_sqlite()
    if not was_used(path):
        raise RecadoError(
            "no_identity",
            f"There is no identity in {path} yet.",
            "Make one with `recado setup`, or `recado init --name NAME --relay URL`.",
        )
    home = Home(path, registry)
    try:
        if not Profile.is_intact(home.db):
            raise damaged(path / DATABASE, "holds no keys, or damaged ones")
        with suppress(OSError):  # a full disk must not keep the owner from reading
            mark_used(path)
    except BaseException:
        home.close()
        raise
    return home


def me_in(db: Database, project: int) -> Me:
    name = projects.name_of(db, project) if project else None
    return replace(Profile.of(db).present(), project=name)


def whoami(path: Path) -> Me:
    """The identity in a home, with no delivery started."""
    with closing(open_existing(path)) as home:
        return me_in(home.db, projects.enter(home.db, projects.name_from_environment(), None))
