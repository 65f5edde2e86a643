"""Making an identity, and changing its name or its relay."""

import logging
import os
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from recado.contacts import lifecycle, names
from recado.errors import RecadoError
from recado.store import key_values, sync_requests
from recado.store.home import Home
from recado.store.paths import DATABASE, MARKER, SCHEMA, make_folder, was_used
from recado.store.profile import Profile, checked_relay, new_profile
from recado.util.sqlite import Database, damaged, network_warning, require_recent_sqlite, unwritable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    """What is None keeps its present value, or takes its default in a new identity."""

    name: str | None = None
    relay: str | None = None
    no_relay: bool = False
    allow_http: bool | None = None
    relay_secret: str | None = field(default=None, repr=False)


def open_home(path: Path, settings: Settings | None) -> Home:
    """Open a home. With `settings`, a folder that never held an identity gets one."""
    require_recent_sqlite()
    if not was_used(path):
        # Before anything is written, so that a typing slip leaves no half-made home behind.
        _create(path, _new_profile(path, settings), settings)
    home = Home(path)
    try:
        if not Profile.is_intact(home.db):
            raise damaged(path / DATABASE, "holds no keys, or damaged ones")
        if not (path / MARKER).exists():
            with suppress(OSError):  # a full disk must not keep the owner from reading
                (path / MARKER).touch(0o600)
    except BaseException:
        home.db.close()
        raise
    return home


def _create(path: Path, profile: Profile, settings: Settings | None) -> None:
    """Put a database in place whole, so that one without an identity can only be damaged."""
    make_folder(path)
    if warning := network_warning(path):
        log.warning("%s Set RECADO_HOME to choose the folder.", warning)
    try:
        with FileLock(path / "init.lock", mode=0o600), TemporaryDirectory(dir=path) as folder:
            if was_used(path):  # of several processes at once, one wins
                return
            with closing(Database(Path(folder, DATABASE), SCHEMA)) as db, db.transaction():
                profile.save(db)
                key_values.put(db, key_values.RELAY_SECRET, _secret_of(settings))
            db.path.rename(path / DATABASE)
            _sync_folder(path)
    except OSError as error:
        raise unwritable(path, error) from None


def _sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def change(home: Home, settings: Settings) -> None:
    """The keys stay. Friends are sent the card that names a new relay."""
    with home.write():
        profile = Profile.of(home.db)
        if settings.name is not None:
            profile.name = names.own(settings.name)
        if settings.allow_http is not None:
            profile.allow_http = settings.allow_http
        was = profile.identity.card.relay
        typed = None if settings.no_relay else was if settings.relay is None else settings.relay
        relay = None if typed is None else checked_relay(typed, allow_http=profile.allow_http)
        if relay != was:
            profile.keys, profile.bearer = profile.identity.moved(relay, home.now()).dumped, None
            profile.left_relay = profile.left_relay or was
            sync_requests.ask(home.db)
        if relay != was or _secret_of(settings):
            key_values.put(home.db, key_values.RELAY_SECRET, _secret_of(settings))
        profile.save(home.db)
        if relay != was:
            lifecycle.greet_all(home)


def _secret_of(settings: Settings | None) -> str | None:
    typed = (settings and settings.relay_secret) or os.environ.get("RECADO_RELAY_SECRET", "")
    return typed.strip().encode(errors="replace").decode() or None


def _new_profile(path: Path, settings: Settings | None) -> Profile:
    if settings is None:
        raise RecadoError(
            "no_identity",
            f"There is no identity in {path} yet.",
            "Make one with `recado init --name NAME --relay URL`.",
        )
    return new_profile(
        time.time(),
        settings.name,
        settings.relay,
        no_relay=settings.no_relay,
        allow_http=bool(settings.allow_http),
    )
