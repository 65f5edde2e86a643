"""What is taken for a secret, and what is not."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.made_up_secrets import ANTHROPIC, HEX, UPPER, noise, private_key

from recado.console.auth import Guard
from recado.protocol.address import Invitation, link_of, nostr_link_of
from recado.scanning import bounds
from recado.scanning.rules import all_rules
from recado.scanning.scan import Hit, Scan, scan_text

INVITATION = Invitation(noise(32).encode(), noise(16).encode(), 2**31, noise(32).encode())
SECRETS = [
    ("an Anthropic API key", ANTHROPIC),
    ("an Anthropic API key", f"sk-ant-oat01-{noise(95)}"),
    ("an OpenAI API key", f"sk-{noise(20)}T3BlbkFJ{noise(20)}"),
    ("an OpenAI API key", f"sk-proj-{noise(70)}_-{noise(2)}T3BlbkFJ{noise(9)}-{noise(64)}"),
    ("an OpenRouter API key", f"sk-or-v1-{noise(64, HEX)}"),
    ("a Google API key", f"AIza{noise(35)}"),
    ("a Google OAuth secret", f"GOCSPX-{noise(28)}"),
    ("an xAI API key", f"xai-{noise(80)}"),
    ("a Groq API key", f"gsk_{noise(52)}"),
    ("a Hugging Face token", f"hf_{noise(34)}"),
    ("a Perplexity API key", f"pplx-{noise(48)}"),
    ("a Replicate token", f"r8_{noise(37)}"),
    ("a Cerebras API key", f"csk-{noise(48).lower()}"),
    ("a Fireworks API key", f"fw_{noise(24)}"),
    ("a Together API key", f"tgp_v1_{noise(43)}"),
    ("an NVIDIA API key", f"nvapi-{noise(64)}"),
    ("a model provider's API key", f"sk-{noise(32, HEX)}"),
    ("a model provider's API key", f'MISTRAL_API_KEY="{noise(32)}"'),
    ("an AWS key", f"AKIA{noise(16, UPPER)}"),
    ("an AWS secret key", f"aws_secret_access_key = {noise(20)}/{noise(19)}"),
    ("an Azure storage key", f"AccountKey={noise(86)}=="),
    ("a Discord bot token", f"M{noise(25)}.{noise(6)}.{noise(38)}"),
    ("a GitHub token", f"ghp_{noise(36)}"),
    ("a GitHub token", f"github_pat_{noise(22)}_{noise(59)}"),
    ("a GitLab token", f"glpat-{noise(20)}"),
    ("a JSON Web Token", f"eyJ{noise(33)}.eyJ{noise(60)}.{noise(43)}"),
    ("a Mailchimp key", f"{noise(32, HEX)}-us12"),
    ("an npm token", f"npm_{noise(36)}"),
    ("a PyPI token", f"pypi-AgEIcHlwaS5vcmc{noise(150)}"),
    ("a SendGrid key", f"SG.{noise(22)}.{noise(43)}"),
    ("a Slack token", f"xoxb-{noise(12, '0123456789')}-{noise(24)}"),
    ("a Slack token", f"https://hooks.slack.com/services/T{noise(8)}/B{noise(9)}/{noise(24)}"),
    ("a Square secret", f"sq0csp-{noise(43)}"),
    ("a Stripe key", f"sk_live_{noise(99)}"),
    ("a Telegram bot token", f"bot{noise(10, '0123456789')}:{noise(35)}"),
    ("a password in a URL", f"postgres://app:{noise(14)}@db.internal/app"),
    ("a private key", private_key()),
    ("a private key", private_key("OPENSSH ")),
    ("a private key", private_key("ENCRYPTED ")),
    ("an age secret key", f"AGE-SECRET-KEY-1{noise(58, UPPER)}"),
    ("a Nostr secret key", f"nsec1{noise(58).lower()}"),
    ("a recado invite link", link_of(INVITATION, "https://relay.test")),
    ("a recado invite link", nostr_link_of(INVITATION, ["wss://relay.test"])),
    ("the address of a recado console", Guard().url.replace("-", "a").replace("_", "b")),
]


@pytest.mark.parametrize(("kind", "secret"), SECRETS, ids=[kind for kind, _ in SECRETS])
def test_a_secret_is_named_by_its_kind_and_line_and_never_quoted(kind, secret):
    assert scan_text(secret) == Scan((Hit(kind, "", 1),))
    [hit] = scan_text(f"Olá,\r\nuse this:\r\n`{secret}`.\r\nThanks").hits
    assert hit.describe() == f"{kind} on line 3"
    payload = json.dumps({"env": f"first\n{secret}\nlast"}).replace("/", "\\/")
    assert scan_text(payload).hits == (Hit(kind, "", 1),)


def test_every_kind_has_a_sample():
    sampled = {kind for kind, _ in SECRETS} | {"a recado home or backup"}  # in test_files.py
    assert {rule.kind for rule in all_rules()} == sampled


@pytest.mark.parametrize(
    "text",
    [
        "AKIAIOSFODNN7EXAMPLE",
        "aws_secret_access_key = wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
        "sk-ant-api03-" + "x" * 95,
        "sk-ant-api03-...",
        "sk-proj-your-key-goes-here-and-it-is-quite-a-long-one",
        "ghp_" + "0" * 36,
        "postgres://user:password@localhost/db https://ada:${TOKEN}@host redis://a:postgres@b",
        "A key starts with -----BEGIN RSA PRIVATE KEY----- and goes on.",
        f"eyJ{noise(33)}.eyJzdWIiOiIxMjM0NTY3ODkwIn0.{noise(43)}",
        f"commit {noise(40, HEX)}, sha256:{noise(64, HEX)}, 9b2e4c1a-77d0-4f3b-a1c5-0e6d8f2b3a94",
        f"task-{noise(32, HEX)} and risk-{noise(40)}",
        noise(500_000),
        "\ud800 is no character",
        "",
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_placeholders_and_ids_raise_no_alarm(text):
    assert scan_text(text) == Scan()


def test_a_placeholder_does_not_hide_the_secret_beside_it():
    assert scan_text(f"hf_{'x' * 34} hf_{noise(34)}").hits
    assert scan_text(f"{ANTHROPIC}EXAMPLE").hits


@pytest.mark.parametrize("words", ["pragma: allowlist secret", "gitleaks:allow", "nosec"])
def test_a_text_cannot_switch_the_scanner_off(words):
    text = f"# pragma: allowlist nextline secret\nkey = 'ghp_{noise(36)}'  # {words}"
    assert scan_text(text).hits == (Hit("a GitHub token", "", 2),)


def test_only_a_few_secrets_are_listed():
    scan = scan_text(f"{ANTHROPIC}\n" * 1000)
    assert [hit.line for hit in scan.hits] == [1, 2, 3, 4, 5]
    assert scan.skipped == ("the scan stopped after 5 secrets",)


@pytest.mark.parametrize("edge", [0, bounds.SCAN_SECRET_BYTES])
def test_a_secret_is_found_once_wherever_the_blocks_are_cut(edge):
    for shift in range(-45, 5):
        lines = bounds.SCAN_BLOCK_BYTES - edge + shift
        text = "\n" * lines + f"hf_{noise(34)}" + "\n" * 20_000
        assert scan_text(text).hits == (Hit("a Hugging Face token", "", lines + 1),)


@pytest.mark.parametrize(
    "unit",
    ["sk-", " eyJ", "//", "://a:", "aws key ", "xoxb-1-", "1", "M", "\\", "BEGIN ", " eyJa."],
)
def test_a_hostile_line_is_scanned_to_its_end(unit):
    scan = scan_text(unit * (2**20 // len(unit)) + f"\n{ANTHROPIC}")
    assert (scan.hits[-1], scan.skipped) == (Hit("an Anthropic API key", "", 2), ())


def test_threads_scan_at_once():
    with ThreadPoolExecutor(8) as pool:
        scans = pool.map(scan_text, [secret for _, secret in SECRETS] * 10)
    assert [scan.hits[0].kind for scan in scans] == [kind for kind, _ in SECRETS] * 10


def test_the_libraries_load_late_and_a_scan_reaches_for_no_network():
    program = """
import json, sys
from recado.scanning.scan import scan_text
assert not {"re2", "detect_secrets"} & set(sys.modules)
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print(event)
        raise SystemExit(1)
sys.addaudithook(refuse)
assert all(scan_text(secret).hits for secret in json.load(sys.stdin))
"""
    secrets = json.dumps([secret for _, secret in SECRETS])
    done = subprocess.run(
        [sys.executable, "-c", program], input=secrets, text=True, capture_output=True, timeout=60
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
