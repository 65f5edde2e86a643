"""A PostgreSQL URL as libpq reads it, turned into what asyncpg takes.

asyncpg sends each parameter that it does not know to the server, which refuses those of libpq.
"""

import logging
import os
import ssl
from typing import Any
from urllib.parse import parse_qsl, urlencode

from recado import limits
from recado.errors import StorageError

log = logging.getLogger(__name__)

# They tune libpq, or are hints for other drivers, and promise nothing about safety.
_IGNORED = {
    *("keepalives", "keepalives_count", "keepalives_idle", "keepalives_interval"),
    *("fallback_application_name", "gssdelegation", "load_balance_hosts", "pgbouncer"),
    *("sslcompression", "sslsni", "tcp_user_timeout"),
}
# asyncpg cannot do what these ask for, so each is taken only with a value that demands nothing.
_LENIENT_VALUES = {
    "gssencmode": ("disable", "prefer"),
    "hostaddr": (),
    "require_auth": (),
    "requirepeer": (),
    "requiressl": ("0",),
    "sslcertmode": ("allow",),
    "sslcrldir": (),
}
_OPTIONAL_TLS = "disable", "allow", "prefer"


def connect_arguments(url: str) -> dict[str, Any]:
    """Return the arguments for `asyncpg.connect`. A value that cannot be read is a ValueError."""
    base, _, query = url.partition("?")
    given = dict(parse_qsl(query, strict_parsing=True))
    arguments: dict[str, Any] = {"timeout": limits.CONNECT_TIMEOUT}
    if (seconds := int(given.pop("connect_timeout", 0))) > 0:
        arguments["timeout"] = seconds
    if given.get("sslrootcert") == "system":
        del given["sslrootcert"]
        given["sslmode"], arguments["ssl"] = "verify-full", ssl.create_default_context()
    _replace_channel_binding(given)
    for name, lenient in _LENIENT_VALUES.items():
        if name in given and given.pop(name) not in lenient:
            raise StorageError(
                "bad_database",
                f"The relay's PostgreSQL driver cannot do what {name} in the URL asks for.",
                "Take it out. To be sure of the server, use sslmode=verify-full.",
            )
    rest = {name: value for name, value in given.items() if name not in _IGNORED}
    return arguments | {"dsn": f"{base}?{urlencode(rest)}"}


def _replace_channel_binding(given: dict[str, str]) -> None:
    """Come as near to `channel_binding=require` as asyncpg can: insist on TLS, and say the rest."""
    wanted = given.pop("channel_binding", "prefer")
    if wanted not in ("disable", "prefer", "require"):
        raise ValueError(wanted)
    if wanted != "require" or given.get("sslmode") == "verify-full":
        return
    # One in the URL would take the place of a stricter PGSSLMODE.
    if given.get("sslmode", os.environ.get("PGSSLMODE", "prefer")) in _OPTIONAL_TLS:
        given["sslmode"] = "require"
    log.warning(
        "The driver has no channel binding, so it only insists on TLS. "
        "To be sure of the server, use sslmode=verify-full.",
        extra={"event": "no_channel_binding"},
    )
