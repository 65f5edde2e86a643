"""Making an identity, and changing its name or its relay."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from recado.errors import RecadoError
from recado.node import errand, facts, friendship, names
from recado.node.home import Home
from recado.node.profile import Profile, checked_relay, has_profile, new_profile
from recado.node.store import DATABASE


@dataclass(frozen=True)
class Settings:
    """What is None keeps its present value, or takes its default in a new identity."""

    name: str | None = None
    relay: str | None = None
    no_relay: bool = False
    allow_http: bool | None = None
    relay_secret: str | None = field(default=None, repr=False)


def open_home(path: Path, settings: Settings | None) -> Home:
    """With `settings`, a missing identity is made. Of several processes at once, one wins."""
    # Before anything is written, so that a typing slip leaves no half-made home behind.
    made = None if (path / DATABASE).exists() else _new_profile(path, settings)
    home = Home(path)
    try:
        if not has_profile(home):
            made = made or _new_profile(path, settings)
            with home.write():
                if not has_profile(home):
                    made.save(home.db)
                    _keep_secret(home, settings)
    except BaseException:
        home.db.close()
        raise
    return home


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
            errand.ask(home.db)
        if relay != was or _secret_of(settings):
            _keep_secret(home, settings)
        profile.save(home.db)
        if relay != was:
            friendship.greet_all(home)


def _secret_of(settings: Settings | None) -> str | None:
    typed = (settings and settings.relay_secret) or os.environ.get("RECADO_RELAY_SECRET", "")
    return typed.strip().encode(errors="replace").decode() or None


def _keep_secret(home: Home, settings: Settings | None) -> None:
    facts.put(home.db, facts.RELAY_SECRET, _secret_of(settings))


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
