"""Making an identity, opening its home, and changing its name or its relay."""

import getpass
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
from recado.protocol.address import parse_relay, require_tls
from recado.protocol.identity import Identity
from recado.store import key_values, sync_requests
from recado.store.home import Home
from recado.store.paths import DATABASE, SCHEMA, make_folder, mark_used, was_used
from recado.store.profile import Profile
from recado.store.registry import Registry
from recado.util.sqlite import Database, damaged, network_warning, require_recent_sqlite, unwritable

log = logging.getLogger(__name__)

DEFAULT_RELAY = "http://127.0.0.1:8737"  # where `recado relay` listens unless told otherwise


@dataclass(frozen=True)
class Settings:
    """What is None keeps its present value, or takes its default in a new identity."""

    name: str | None = None
    relay: str | None = None
    no_relay: bool = False
    allow_http: bool | None = None
    relay_secret: str | None = field(default=None, repr=False)


def open_home(path: Path, settings: Settings | None, registry: Registry | None = None) -> Home:
    """Open a home. With `settings`, a folder that never held an identity gets one."""
    require_recent_sqlite()
    if not was_used(path):
        if settings is None:
            raise RecadoError(
                "no_identity",
                f"There is no identity in {path} yet.",
                "Make one with `recado init --name NAME --relay URL`.",
            )
        # Before anything is written, so that a typing slip leaves no half-made home behind.
        _create(path, _new_profile(settings), _secret_of(settings))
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


def change(home: Home, settings: Settings) -> None:
    """Change a name or a relay. The keys stay, and friends are sent a card with the new relay."""
    db = home.db
    with home.write():
        profile = Profile.of(db)
        if settings.name is not None:
            profile.name = names.own(settings.name)
        if settings.allow_http is not None:
            profile.allow_http = settings.allow_http
        was = profile.relay
        typed = was if settings.relay is None else settings.relay
        relay = None if settings.no_relay or typed is None else _checked(typed, profile.allow_http)
        has_moved = relay != was
        if has_moved:
            profile.keys, profile.bearer = profile.identity.moved(relay, time.time()).dumped, None
            profile.left_relay = profile.left_relay or was
        profile.save(db)
        if has_moved or _secret_of(settings):  # one relay's secret is never shown to another
            key_values.put(db, key_values.RELAY_SECRET, _secret_of(settings))
        if has_moved:
            sync_requests.request(db)
            lifecycle.greet_all(db)


def _new_profile(settings: Settings) -> Profile:
    """What is not given comes from RECADO_NAME and RECADO_RELAY, or else from defaults."""
    name, relay, allow_http = settings.name, settings.relay, bool(settings.allow_http)
    if name is None:
        name = os.environ.get("RECADO_NAME", "").strip() or getpass.getuser()
    if relay is None:
        relay = os.environ.get("RECADO_RELAY", "").strip() or DEFAULT_RELAY
    url, now = None if settings.no_relay else _checked(relay, allow_http), time.time()
    return Profile(1, names.own(name), Identity.generate(url, now).dumped, now, allow_http)


def _create(path: Path, profile: Profile, relay_secret: str | None) -> None:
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
                key_values.put(db, key_values.RELAY_SECRET, relay_secret)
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


def _checked(typed: str, allow_http: bool) -> str:
    relay = parse_relay(typed)
    require_tls(relay, allow_http=allow_http)
    return relay


def _secret_of(settings: Settings) -> str | None:
    typed = settings.relay_secret or os.environ.get("RECADO_RELAY_SECRET", "")
    return typed.strip().encode(errors="replace").decode() or None
