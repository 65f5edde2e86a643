"""Addresses and invite links, as people write them."""

import base64
import re
import struct
import zlib
from collections.abc import Sequence

from recado import limits
from recado.errors import RecadoError
from recado.protocol import pasted, pasted_hosts
from recado.protocol.quote import find_quotes, parse_quote, quote_of
from recado.protocol.urls import (
    bad_relay,
    normal_nostr_relay,
    normal_relay,
    parse_nostr_relay,
    parse_relay,
)
from recado.protocol.wire import Secret

_LINK_SCHEME = "recado:"
_LINK = struct.Struct(">32s16s7s")  # 55 bytes fill 88 base32 digits exactly
# Its length in groups of five bytes, what any link holds, and the key that publishes the card.
_NOSTR_LINK = struct.Struct(">H32s16s7s32s")
# A recado relay may be called nostr.example.com, or be at nostr:8737.
_AT_NOSTR = re.compile(
    r"[*_~`]{0,4}\s{0,3}@\s{0,3}nostr"
    r"(?::(?!\d+(?![\w.]))([\w.:/\[\]+%~-]{1,1000})|(?![\w/-]|[.:]\w))",
    re.ASCII | re.IGNORECASE,
)
_LAST_SECOND = 2**37  # since 1970; any calendar can show it
_COPY_AGAIN = "Copy it again, from `recado:` to the end of the relay's name."
_UNCLEAR_RELAY = (
    "The relay after the @ is split by a space or a line break, or runs into the next word. "
    "Give the link alone, on one line and with no spaces."
)


class Invitation(Secret, omit_defaults=True):
    """What an invite link holds: the inviter's whole fingerprint, and a secret for one use."""

    fingerprint: bytes
    secret: bytes
    expires_at: int  # seconds since 1970
    # Only in a link to a mailbox on Nostr:
    publisher: bytes | None = None  # the key that their card is published under
    name: str = ""  # what they call themselves


class Target(Secret):
    """Someone to add as a friend. With neither `relay` nor `nostr`, they are where we are."""

    quote: str
    relay: str | None = None
    invitation: Invitation | None = None
    nostr: tuple[str, ...] | None = None  # relays; empty if the text says only @nostr


def address_of(name: str, relay: str | None, nostr: Sequence[str] = ()) -> str:
    """Write NAME@RELAY or NAME@nostr:RELAY+RELAY, where the name is a quote, a link or a code."""
    if relay:
        return f"{name}@{relay.removeprefix('https://')}"
    return f"{name}@nostr:{_joined(nostr)}" if nostr else name


def link_of(invitation: Invitation, relay: str) -> str:
    """Write an invitation as an invite link."""
    packed = _LINK.pack(
        invitation.fingerprint, invitation.secret, invitation.expires_at.to_bytes(7)
    )
    return address_of(_LINK_SCHEME + base64.b32encode(packed).decode().lower(), relay)


def nostr_link_of(invitation: Invitation, relays: Sequence[str]) -> str:
    """Write an invitation to a mailbox on Nostr. It says its length, and has a checksum."""
    words = f"{_joined(relays)} {invitation.name}".encode()
    groups = -(-(_NOSTR_LINK.size + len(words) + 4) // 5)
    head = invitation.fingerprint, invitation.secret, invitation.expires_at.to_bytes(7)
    packed = (_NOSTR_LINK.pack(groups, *head, invitation.publisher) + words).ljust(groups * 5 - 4)
    checked = packed + zlib.crc32(packed).to_bytes(4)
    return pasted.NOSTR_SCHEME + base64.b32encode(checked).decode().lower()


def parse_code_place(typed: str) -> tuple[str, str | None, tuple[str, ...] | None]:
    """Split a pairing code from the @RELAY or @nostr after it, which are given as in a Target."""
    text = pasted.plain(typed)
    sign = pasted.at_after_code(text)
    if sign is None:
        return typed, None, None
    relay, nostr, end = _place_after(text, sign)
    return f"{text[:sign]} ; {text[end:]}", relay, nostr


def parse_target(typed: str) -> Target:
    """Read the one quote, address or invite link in pasted text."""
    if len(typed.strip()) > pasted.LONGEST:
        code = "bad_link" if _LINK_SCHEME in typed.lower() else "bad_quote"
        raise RecadoError(code, "That text is too long.", "Give only the link or the address.")
    invited, text = _links_in(pasted.plain(typed))
    named, text = _addresses_in(text, in_words=not invited)
    targets = [*invited, *named]
    if not targets:
        if text.lower().lstrip().startswith(_LINK_SCHEME):
            raise _bad_link()
        who, at, where = typed.partition("@")
        return Target(parse_quote(who), parse_relay(where) if at else None)
    placed = [target for target in targets if target.relay or target.nostr is not None]
    relays = {(target.relay, target.nostr) for target in placed}
    secrets = {target.invitation.secret for target in invited if target.invitation}
    if max(len({target.quote for target in targets}), len(relays), len(secrets)) > 1:
        raise RecadoError(
            "bad_link" if invited else "bad_quote",
            "That text holds more than one link, address or quote, and they are different.",
            "Give only the one that you mean.",
        )
    if not relays and any(pasted_hosts.is_host(url) for url in pasted_hosts.urls(text)):
        raise RecadoError(
            "bad_quote",
            "That text holds a quote and, apart from it, a host that may be its relay.",
            "Write QUOTE@RELAY, or the quote alone if they are on your relay.",
        )
    return (placed or targets)[0]


def _links_in(text: str) -> tuple[list[Target], str]:
    """Take the invite links out of plain text. Returns them, and the text that is left."""
    (targets, text), rest, at = _nostr_links_in(text), [], 0
    for digits, start, end in pasted.links(text):
        rest.append(text[at:start])
        where, at = pasted_hosts.relay_after(text, end)
        if where == "" and text[end:at].partition("@")[2].strip():
            raise _bad_link(_UNCLEAR_RELAY)
        relay = normal_relay(where or "")
        if not relay:
            raise _bad_link()
        fingerprint, secret, expires_at = _LINK.unpack(base64.b32decode(digits, casefold=True))
        invitation = Invitation(fingerprint, secret, _seconds(expires_at))
        targets.append(Target(quote_of(fingerprint), relay, invitation))
    left = " ; ".join([*rest, text[at:]])
    if pasted.has_link(left):
        raise _bad_link()
    return targets, left


def _addresses_in(text: str, *, in_words: bool) -> tuple[list[Target], str]:
    """Take the quotes and addresses out of plain text. Returns them, and the text that is left."""
    targets, rest, at = [], [], 0
    for quote, start, end in find_quotes(text, in_words=in_words):
        rest.append(text[at:start])
        relay, nostr, at = _place_after(text, end)
        targets.append(Target(quote, relay, nostr=nostr))
    return targets, " ; ".join([*rest, text[at:]])


def _place_after(text: str, at: int) -> tuple[str | None, tuple[str, ...] | None, int]:
    """Read the recado relay or the Nostr relays that follow an offset, and where they end."""
    if found := _AT_NOSTR.match(text, at):
        typed = found[1].rstrip(".:").split("+") if found[1] else []
        relays = dict.fromkeys(map(parse_nostr_relay, typed[: limits.NOSTR_RELAYS_IN_CARD]))
        return None, tuple(relays), found.end()
    where, end = pasted_hosts.relay_after(text, at)
    relay = normal_relay(where or "")
    if where is not None and relay is None:
        raise bad_relay(where or text[at:end].partition("@")[2])
    return relay, None, end


def _nostr_links_in(text: str) -> tuple[list[Target], str]:
    """Take the links to mailboxes on Nostr out of plain text, as `_links_in` does."""
    targets, rest, at = [], [], 0
    while found := pasted.nostr_link(text, at):
        digits, start, ends = found
        try:
            length = 8 * int.from_bytes(base64.b32decode(digits[:8], casefold=True)[:2])
            targets.append(_nostr_target(base64.b32decode(digits[:length], casefold=True)))
            rest.append(text[at:start])
            at = ends[length - 1]
        except (ValueError, IndexError, struct.error):
            raise _bad_link("Copy it again, whole. It starts with `recado-`.") from None
    return targets, " ; ".join([*rest, text[at:]])


def _nostr_target(checked: bytes) -> Target:
    """Read a link's bytes. Raises ValueError or struct.error if they are damaged."""
    packed = checked[:-4]
    _, fingerprint, secret, expires_at, publisher = _NOSTR_LINK.unpack_from(packed)
    where, _, name = packed[_NOSTR_LINK.size :].decode().partition(" ")
    urls = [normal_nostr_relay(url) for url in where.split("+")]
    is_sound = all(urls) and len(urls) <= limits.NOSTR_RELAYS_IN_CARD
    if not is_sound or zlib.crc32(packed).to_bytes(4) != checked[-4:]:
        raise ValueError
    invitation = Invitation(fingerprint, secret, _seconds(expires_at), publisher, name.strip())
    return Target(quote_of(fingerprint), None, invitation, tuple(dict.fromkeys(filter(None, urls))))


def _seconds(packed: bytes) -> int:
    return min(int.from_bytes(packed), _LAST_SECOND)


def _joined(nostr: Sequence[str]) -> str:
    return "+".join(url.removeprefix("wss://") for url in nostr)


def _bad_link(hint: str = _COPY_AGAIN) -> RecadoError:
    return RecadoError(
        "bad_link",
        "That invite link is cut short or damaged, or it is not clear where it ends.",
        hint,
    )
