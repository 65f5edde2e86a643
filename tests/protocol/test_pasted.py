"""Links, quotes, hosts, codes and ids, as a chat, a sentence or Markdown wraps them."""

import random
import re
import textwrap
import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.refusals import refused

from recado import RecadoError
from recado.protocol import pasted
from recado.protocol.address import Invitation, link_of, parse_target
from recado.protocol.pairing import parse_code
from recado.protocol.quote import as_quote, check_fingerprint, fingerprint_of, parse_quote
from recado.protocol.urls import parse_place, parse_relay

FINGERPRINT = fingerprint_of(bytes(range(32)), bytes(range(32, 64)))
QUOTE, OTHER = "worth-fiction-hen-tragic.awake", "zoo-apple-river-stone.zebra"
INVITATION = Invitation(FINGERPRINT, bytes(range(100, 116)), 2_000_000_000)
HOST = "relay.example.com"
RELAY = f"https://{HOST}"
LINK = link_of(INVITATION, RELAY)
DIGITS = LINK[7:95]
CODE = "42-apple-river-stone"
RELAYS = [
    RELAY,
    "https://my-relay.example.co.uk:8443/r_1",
    "http://127.0.0.1:8737",
    "http://[::1]:8737",
    "http://localhost:8737",
]


def wide(text):
    return "".join(chr(ord(c) + 0xFEE0) for c in text)


def arabic(text):
    return text.translate({ord("0") + digit: 0x660 + digit for digit in range(10)})


FORMS = [
    *["{}", "**{}**", "*{}*", "_{}_", "__{}__.", "~~{}~~", "***_{}_***", "||{}||", "`{}`"],
    *["```\n{}\n```", "```text\n{}\n```", "[here]({})", "[{0}]({0})", "<{}>", "<{}|click>"],
    *["<{0}|{0}>", "&lt;{}&gt;", '<a href="{0}">{0}</a>', "> {}", "> > {}\n> Thanks", "- {}"],
    *["Here it is: {}, see you!", "({})", "Is it {}?", "{}...", "{}…", "{} — thanks", "{} 🙂"],
    *["{}🙂", "_Here it is: {}_", "Hi,\r\n\r\n{}\r\nSee you soon\r\nAda", "{}.\nThanks", "{0} {0}"],
    *["「{}」。", "«{}»", "«\u00a0{}\u00a0»", "“{}”", "这是{}请添加", "これは{}です。", "{}입니다"],
    *["\u200f{}\u200e", "\u2066{}\u2069", "\ufeff{}\u200b", "Вот: {}, пока", "@bea try {}"],
    *["=={}==", "=={}==\nthanks", "{}^^", "{}^_^", "{}:smile:", "{}:+1::tada:", "{} :smile:"],
    *[r"{}\n", r"\n{}\n", r'"Hi,\r\n{}\r\nAda"', r"\t{}\\n", "_{}_ thanks", "{} and say hello"],
]
WAYS = [pytest.param(form.format, id=ascii(form)) for form in FORMS] + [
    pytest.param(wide, id="full width"),
    pytest.param(arabic, id="Arabic digits"),
    pytest.param("\u200b".join, id="zero-width spaces"),
    pytest.param(lambda text: text.replace("-", "\u2011"), id="no-break hyphens"),
    pytest.param(lambda text: text.replace("-", "\u2013"), id="en dashes"),
    pytest.param(lambda text: re.sub(r"([-_.\[\]])", r"\\\1", text), id="escapes"),
]


def read(typed):
    target = parse_target(typed)
    return target.quote, target.relay, target.invitation


@pytest.mark.parametrize("paste", WAYS)
def test_everything_is_read_however_it_is_wrapped(paste):
    for relay in RELAYS:
        assert read(paste(link_of(INVITATION, relay))) == (QUOTE, relay, INVITATION)
        assert read(paste(f"{QUOTE}@{relay.removeprefix('https://')}")) == (QUOTE, relay, None)
        assert parse_relay(paste(relay)) == relay
    assert read(paste(QUOTE)) == (QUOTE, None, None)
    assert parse_quote(paste(QUOTE)) == QUOTE
    assert parse_relay(paste(HOST)) == RELAY
    assert parse_place(paste("192.168.1.7:9876")) == ("192.168.1.7", 9876)
    assert parse_place(paste("ada-laptop.local")) == ("ada-laptop.local", None)
    assert str(parse_code(paste(CODE))) == CODE
    assert pasted.hex_id(paste("0A1B2C3D")) == "0a1b2c3d"
    check_fingerprint(paste(FINGERPRINT.hex()), FINGERPRINT)


@pytest.mark.parametrize(
    "form",
    [
        "{}@[{host}](http://{host})",
        "{}@<http://{host}|{host}>",
        "{}@{host} <http://{host}/>",
        "{}@<https://{host}>",
        "[{0}@{host}](mailto:{0}@{host})",
        "**{}**@{host}",
        "{} @ {host}",
        "recado add {}@{host} --as ada",
        "Add me on recado: {}@{host}",
        "{}@{host}\nada@example.org",
        "{}@{host}—thanks",
        "{}@{host}--thanks",
        "{}@{host}...thanks",
        "{}@{host}\nsee you soon",
        "{}@relay。example。com",
        "{}@{host}.谢谢",
        "{}@{host}.Let me know",
        "{}@{host}.Спасибо",
        "{}@{host}. it works",
        "{}@{host} 2 days left",
        "{}@{host} 10:42",
        "{}@{host} and/or mine",
        "{}@{host} (see docs.example.org)",
        "{}@{host}\n\nexample.org",
        "{}@{host} " + QUOTE,
        "{}@relay.example.co     \nm",
        "{}@relay.example.co │\n│ m",
        "{}@relay.example.co=\nm",
        "{}@relay.example.co\\\nm",
        "{}@relay.example.co\\nm",
    ],
)
def test_the_relay_is_found_after_its_at_sign(form):
    assert read(form.format(QUOTE, host=HOST)) == (QUOTE, RELAY, None)
    assert read(form.format(f"recado:{DIGITS}", host=HOST)) == (QUOTE, RELAY, INVITATION)


@pytest.mark.parametrize(
    "typed",
    [
        f"recado:<mailto:{DIGITS}@{HOST}|{DIGITS}@{HOST}>",
        f"recado:[{DIGITS}@{HOST}](mailto:{DIGITS}@{HOST})",
        f"{LINK}<mailto:{DIGITS}@{HOST}>",
        f"[{LINK[:30]}…]({LINK})",
        f"I am {QUOTE}@{HOST}, so please add this one now: {LINK}",
        f"{LINK[:40]} {LINK[40:]}",
    ],
)
def test_a_link_survives_what_a_chat_made_of_it(typed):
    assert read(typed) == (QUOTE, RELAY, INVITATION)


@pytest.mark.parametrize("relay", [RELAY, "http://127.0.0.1:8737"])
@pytest.mark.parametrize("between", ["\n", "\r\n> ", "\n    "])
def test_a_link_may_be_broken_anywhere(relay, between):
    link = link_of(INVITATION, relay)
    for at in range(1, len(link)):
        assert read(f"{link[:at]}{between}{link[at:]}\nAda") == (QUOTE, relay, INVITATION), at


@pytest.mark.parametrize("relay", [*RELAYS, "https://relay.acme.studio/team/one"])
def test_no_width_of_line_gives_another_relay(relay):
    for width in range(30, 140):
        lines = textwrap.wrap(f"Use {link_of(INVITATION, relay)} and say hello.", width)
        with suppress(RecadoError):
            assert parse_target("\n".join(lines)).relay == relay, lines


def relay_or_none(typed):
    try:
        return parse_target(typed).relay
    except RecadoError:
        return None


def random_relay(rng):
    """Make a relay, often with labels that look like the end of a host."""
    labels = ["relay", "my-relay", "example", "acme", "devops", "company", "chat", "eu", "r2", "a"]
    endings = ["com", "co", "co.uk", "com.br", "net", "network", "dev", "de", "info", "internal"]
    name = ".".join([*rng.choices(labels, k=rng.randint(1, 3)), rng.choice(endings)])
    number = ".".join(str(rng.randrange(256)) for _ in range(4))
    host = rng.choice([name, name, name, number, "localhost", "[fd00::1]"])
    port = rng.choice(["", "", f":{rng.randrange(1000, 65536)}"])
    path = rng.choice(["", "", "/recado", "/team/one", "/r_1", "/v2", "/my-team", "/~ada"])
    return f"{rng.choice(['https', 'http'])}://{host}{port}{path}"


@pytest.mark.parametrize("seed", range(4))
def test_one_space_or_line_break_never_gives_another_relay(seed):
    rng = random.Random(seed)
    for _ in range(40):
        relay = random_relay(rng)
        link = link_of(INVITATION, relay)
        assert read(link) == (QUOTE, relay, INVITATION)
        for at in [rng.randrange(1, 95), *range(95, len(link))]:
            for gap in " \n":
                typed = link[:at] + gap + link[at:] + rng.choice(["", " thanks", "\nAda"])
                found = relay_or_none(typed)
                # Two cases have the very shape of a whole link and a sentence after it:
                # "example.com/re cado", and "example.co. de thanks".
                in_path = "/" in link[:at].rpartition("://")[2].replace(":/", "")
                if link[at - 1 :] == ".de" and typed.endswith(" thanks"):
                    assert found in (relay, relay.removesuffix(".de"), None), typed
                elif found and gap == " " and in_path and link[at:].isalpha():
                    assert found.split("/")[:3] == relay.split("/")[:3], typed
                else:
                    assert found in (relay, None), typed


@pytest.mark.parametrize(
    "where",
    [
        *["relay.example.co m", "rel ay.example.com", "relay.example.co  m", "relay.acme.st udio"],
        *["http://127.0.0.1:873 7", "http://10.0.0.1 2", "relay.example.com: 8443", "local host"],
        *["h ttp://127.0.0.1", "relay.dev ops.example.com", "example.com. br thanks"],
        *["example.com /recado", "example.com/ recado", "example.com/v 2", "example.com/a%C 3"],
        *["rel\n\nay.example.com", "relay.example.co\n\nm", "relay.example-\n.com"],
        *["example.com.It works", "example.com.let me know", "example.comThanks"],
        *["relay.acme.fi.Let me know", "relay.acme.fi.\nit works", "example.com/r.Let me know"],
        *["relay.de vops.a.co", "a.com. mx thanks", "a.co.\nza", "a.eu. dev thanks", "a.com /Team"],
        *["relay.acme.f i", "example.com- thanks", r"example.com/r\u003e"],
    ],
)
def test_a_relay_with_two_readings_is_refused_with_the_cause(where):
    with pytest.raises(RecadoError) as refusal:
        parse_target(f"recado:{DIGITS}@{where}")
    assert refusal.value.code == "bad_link"
    assert "split by a space or a line break" in refusal.value.hint
    with refused("bad_relay_url"):
        parse_target(f"{QUOTE}@{where}")


def test_a_line_break_before_a_path_is_mended():
    assert relay_or_none(f"recado:{DIGITS}@example.co\nm/recado") == "https://example.com/recado"


@pytest.mark.parametrize(
    "typed", ["relay.example.co m", "http://127.0.0.1:873 7", "use\nrelay.example.com"]
)
def test_a_relay_by_itself_is_not_guessed_either(typed):
    with refused("bad_relay_url"):
        parse_relay(typed)


@pytest.mark.parametrize(
    "relay", [*RELAYS, "https://example.com/recado", "https://relay.acme.fi", "https://myrelay"]
)
@pytest.mark.parametrize(
    "prose", ["thanks", "a friend's", "--as ada", "- see you", "I think", "да"]
)
def test_an_ordinary_word_may_follow_any_relay(relay, prose):
    assert relay_or_none(f"{link_of(INVITATION, relay)} {prose}") == relay


@pytest.mark.parametrize(
    "where",
    ["relay.net.corp", "a.com-b", "a.com/Team.One", "Relay.Example.Com", "a.b.IO", "RELAY.ACME.FI"],
)
def test_a_clean_link_is_not_taken_for_a_sentence(where):
    host, slash, path = where.partition("/")
    assert relay_or_none(f"recado:{DIGITS}@{where}") == f"https://{host.lower()}{slash}{path}"


@pytest.mark.parametrize(
    "typed",
    [
        f"{LINK} or {link_of(Invitation(FINGERPRINT, bytes(16), 1), RELAY)}",
        f"[{LINK}]({link_of(INVITATION, 'https://other.example.org')})",
        f"{LINK} {OTHER}",
        f"{QUOTE} or {OTHER}",
        f"{QUOTE}@{HOST} {QUOTE}@other.example.org",
    ],
)
def test_two_are_refused(typed):
    with pytest.raises(RecadoError, match="more than one"):
        parse_target(typed)


def test_two_of_anything_else_are_refused_too():
    with refused("bad_code", "more than one"):
        parse_code(f"{CODE} or 7-zoo-zoo-zoo")
    with refused("bad_relay_url", "more than one"):
        parse_relay(f"[{RELAY}](https://other.example.org)")
    with refused("bad_fingerprint", "more than one"):
        check_fingerprint(f"theirs {FINGERPRINT.hex()} yours {'0' * 64}", FINGERPRINT)
    assert pasted.hex_id("0a1b2c3d or 0a1b2c3e") == ""


@pytest.mark.parametrize(
    "typed",
    [
        f"{QUOTE} on {HOST}",
        f"{QUOTE}@relay,example.com",
        f"{QUOTE}@my—relay.example.com",
        f"{QUOTE}@relay.example。com",
        f"{QUOTE}@relay.example.c\u043em",
        f"{QUOTE}@{HOST}/a,b",
        f"{LINK}/my—team",
        f"{QUOTE}@relay.exam ple.com",
        f"{LINK}/team\nthanks",
        f"{LINK}\nexample.org",
    ],
)
def test_a_relay_that_is_not_certain_is_not_guessed(typed):
    with pytest.raises(RecadoError):
        parse_target(typed)


@pytest.mark.parametrize("form", ["{}", "**{}**", "Here is my link: {}, see you!", "「{}」"])
@pytest.mark.parametrize(
    "damaged", [LINK[:90], LINK[:95], LINK[:96], LINK[:60] + LINK[61:], LINK[7:], LINK[50:]]
)
def test_a_damaged_link_is_refused_and_never_repeated(form, damaged):
    with refused("bad_link"):
        parse_target(form.format(damaged))
    for parse in (parse_target, parse_quote, parse_code, parse_relay, parse_place):
        try:
            parse(form.format(damaged))
        except RecadoError as error:
            assert DIGITS[48:53] not in str(error)  # noqa: PT017


def test_words_may_stand_apart_in_a_sentence():
    assert parse_quote("My quote: Worth Fiction Hen Tragic Awake. Thanks!") == QUOTE
    assert str(parse_code("It is 42 apple river stone, valid for 10 minutes")) == CODE
    assert str(parse_code(f"code: {CODE}\nWithin ten minutes, run `recado pair` with it.")) == CODE
    groups = " ".join(re.findall("....", FINGERPRINT.hex()))
    check_fingerprint(f"It should be {groups}, I think", FINGERPRINT)


def test_a_slip_within_a_sentence_is_named():
    with refused("bad_quote", "Did you mean 'fiction'"):
        parse_target("Add **worth-fictoin-hen-tragic.awake**, please")
    with refused("bad_code", "Did you mean 'river'"):
        parse_code("Use 42-apple-rivre-stone now")
    with refused("bad_code"):
        parse_code(f"{CODE}-zoo")


def test_unusual_hosts_are_still_read():
    assert parse_relay("bücher.example") == "https://xn--bcher-kva.example"
    assert parse_relay("例え.テスト") == "https://xn--r8jz45g.xn--zckzah"
    assert parse_relay("<my--relay/a--b>") == "https://my--relay/a--b"
    assert parse_relay("**myrelay**") == "https://myrelay"
    for host in ("::", "::1", "fe80::1", "0.0.0.0", "localhost", "laptop", "_svc.local"):
        assert parse_place(host) == parse_place(f"`{host}`") == (host, None)


@given(
    st.from_regex(
        r"https?://[a-z_][a-z0-9_-]{0,5}(\.[a-z_-]{1,4})?(/[a-z_~-]{1,3})?", fullmatch=True
    )
)
def test_a_relay_in_its_one_spelling_is_left_alone(relay):
    assert parse_relay(relay) == relay


def test_what_may_be_a_name_does_not_depend_on_pasting():
    assert as_quote(f"_{QUOTE}_") == QUOTE
    assert [as_quote(text) for text in (f"my {QUOTE}", wide(QUOTE), f"{QUOTE}です")] == [None] * 3


@given(st.lists(st.sampled_from([*"@#_~*[]()<>|\\.:/-\n 。是—", LINK, QUOTE, HOST, "http"])))
def test_any_text_is_read_or_refused(parts):
    for parse in (parse_target, parse_quote, parse_code, parse_relay, parse_place):
        with suppress(RecadoError):
            parse("".join(parts))
    list(pasted.names("".join(parts)))


@pytest.mark.parametrize(
    "unit",
    [
        *"a1[<_@ \n\u0301是\\|",
        ":a",
        "a/.A",
        " |",
        "a-",
        "a.",
        "a\n",
        "a ",
        "recado:",
        "zoo ",
        "a.b\n.",
        LINK + " ",
    ],
)
def test_huge_text_takes_little_work(unit):
    started = time.process_time()
    for size in (pasted.LONGEST - 2, 2_000_000):
        typed = f"x{unit * (size // len(unit))}x"
        for parse in (parse_target, parse_code, parse_relay, pasted.hex_id, pasted.is_room):
            with suppress(RecadoError):
                parse(typed)
    assert time.process_time() - started < 3
