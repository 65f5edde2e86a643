"""Links and addresses of mailboxes on Nostr, as people paste them."""

import textwrap

import pytest
from support.refusals import refused

from recado import RecadoError
from recado.protocol import pasted
from recado.protocol.address import Invitation, nostr_link_of, parse_code_place, parse_target

QUOTE = "worth-fiction-hen-tragic.awake"
RELAYS = "wss://a.example", "wss://b.example/inbox", "ws://[::1]:7777"
INVITATION = Invitation(bytes(range(32)), b"s" * 16, 1_800_000_000, b"p" * 32, "Ada Løvelace")
LINK = nostr_link_of(INVITATION, RELAYS)


@pytest.mark.parametrize(
    "typed",
    [
        LINK,
        LINK.upper(),
        f"  {LINK}\r\n",
        f"recado join {LINK}",
        f"Here it is: **{LINK}**. See you",
        f"{LINK} and then write to me",
        f"```\n{LINK}\n```\n{LINK}",
        textwrap.indent(textwrap.fill(LINK, 60), "> "),
    ],
)
def test_a_link_is_read_however_it_is_wrapped(typed):
    target = parse_target(typed)
    assert (target.invitation, target.nostr, target.relay) == (INVITATION, RELAYS, None)


def test_a_link_with_any_digit_wrong_or_missing_is_refused_and_not_repeated():
    start = len(pasted.NOSTR_SCHEME)
    for at in range(start, len(LINK)):
        wrong = LINK[:at] + ("a" if LINK[at] != "a" else "b") + LINK[at + 1 :]
        for typed in (wrong, LINK[:at], LINK[:at] + " and so on, as I was saying before" * 9):
            with pytest.raises(RecadoError) as refusal:
                parse_target(typed)
            assert refusal.value.code == "bad_link"
            assert LINK[start + 50 : start + 60] not in str(refusal.value)


def test_two_different_links_are_refused():
    other = nostr_link_of(Invitation(bytes(range(32)), b"t" * 16, 1, b"p" * 32), RELAYS)
    with refused("bad_link"):
        parse_target(f"{LINK} or {other}")


@pytest.mark.parametrize(
    ("place", "relay", "nostr"),
    [
        ("nostr", None, ()),
        ("Nostr.", None, ()),
        ("nostr:a.example+B.example/inbox+ws://[::1]:7777.", None, RELAYS),
        ("nostr.example.com", "https://nostr.example.com", None),
        ("nostr:8737", "https://nostr:8737", None),
    ],
)
def test_an_address_and_a_code_say_where_the_mailbox_is(place, relay, nostr):
    target = parse_target(f"Add me: {QUOTE}@{place}")
    assert (target.quote, target.relay, target.nostr) == (QUOTE, relay, nostr)
    code, *where = parse_code_place(f"42-apple-river-stone@{place}")
    assert (code.split()[0], where) == ("42-apple-river-stone", [relay, nostr])
