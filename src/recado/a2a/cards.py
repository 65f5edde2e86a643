"""An agent's card, as a friend may see it."""

import ipaddress
import re
from typing import Any

import msgspec

from recado.a2a.errors import Json, nonsense
from recado.a2a.methods import VERSION

PATH = ".well-known/agent-card.json"
BINDING = "JSONRPC"

_HIDDEN = "[local address]"
_URL = re.compile(r"\b[a-z][a-z0-9+]{0,15}://(?:[^\s/@]{0,200}@)?(\[[^\s\]]*\]|[\w.-]*)\S*", re.I)
_BARE_ADDRESS = re.compile(r"\b(localhost|\d{1,3}(?:\.\d{1,3}){3}):\d+\S*", re.I)
_LOCAL_DOMAINS = ".localhost", ".local", ".internal", ".lan", ".home.arpa"


class _Shape(msgspec.Struct, rename="camel", omit_defaults=True):
    """Only declared fields cross. Interfaces, security schemes and signatures are not declared."""


class _Skill(_Shape):
    id: str
    name: str | None = None
    description: str | None = None
    tags: list[str] | None = None
    examples: list[str] | None = None
    input_modes: list[str] | None = None
    output_modes: list[str] | None = None


class _Capabilities(_Shape):
    streaming: bool | None = None
    extensions: list[Json] | None = None


class _Card(_Shape):
    name: str
    description: str | None = None
    version: str | None = None
    provider: dict[str, str] | None = None
    documentation_url: str | None = None
    icon_url: str | None = None
    capabilities: _Capabilities | None = None
    default_input_modes: list[str] | None = None
    default_output_modes: list[str] | None = None
    skills: list[_Skill] | None = None


def cleaned(card: object, own_host: str = "") -> Json:
    """Keep what describes the agent, without any local address or any URL on `own_host`."""
    try:
        known = msgspec.to_builtins(msgspec.convert(card, _Card))
    except msgspec.ValidationError:
        raise nonsense("a card that is not an A2A card") from None
    shown: Json = _without_addresses(known, own_host)
    for name in ("documentationUrl", "iconUrl"):
        if shown.get(name) == _HIDDEN:
            del shown[name]
    if shown.get("provider", {}).get("url") == _HIDDEN:
        shown["provider"]["url"] = ""
    shown["capabilities"] = {**shown.get("capabilities", {}), "pushNotifications": False}
    return shown


def served_at(card: object, url: str) -> Json:
    """Make `url` the one interface of a friend's card, so that it leads a client nowhere else."""
    interface = {"url": url, "protocolBinding": BINDING, "protocolVersion": VERSION}
    return {**cleaned(card), "supportedInterfaces": [interface]}


def _without_addresses(value: Any, own_host: str) -> Any:
    def hide(match: re.Match[str]) -> str:
        host = match[1].lower().strip("[].")
        return _HIDDEN if host == own_host or _is_local(host) else match[0]

    if isinstance(value, str):
        return _BARE_ADDRESS.sub(hide, _URL.sub(hide, value))
    if isinstance(value, list):
        return [_without_addresses(each, own_host) for each in value]
    if isinstance(value, dict):
        return {key: _without_addresses(each, own_host) for key, each in value.items()}
    return value


def _is_local(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(_LOCAL_DOMAINS)
