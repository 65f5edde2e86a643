"""What a secret looks like: the patterns of detect-secrets, and our own.

Only that library's patterns are used. Its scanner, which obeys `pragma: allowlist secret` and can
try a key at its provider, is never run.
"""

import re
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import NamedTuple

_PLACEHOLDER = re.compile(
    rb"(?i)example|placeholder|redacted|changeme|your[-_]|xxxxx|1234567|abcdefg|(.)\1{7}"
)
_PLACEHOLDER_PASSWORD = re.compile(rb"(?i)pass|pwd|secret|token|[{}<>\"`\\]|%s|\.\.\.")
_SAMPLE_JWT = b".eyJzdWIiOiIxMjM0NTY3ODkw"  # its subject is 1234567890, as in every tutorial


def _is_no_placeholder(found: bytes) -> bool:
    return not _PLACEHOLDER.search(found)


def _is_real_password(found: bytes) -> bool:
    """Judge `://user:password@`. Documents are full of these, with a plain word for a password."""
    password = found.rpartition(b":")[2].removesuffix(b"@")
    is_word = password.isalpha() and (password[1:].islower() or password.isupper())
    is_sample = is_word or _PLACEHOLDER_PASSWORD.search(password)
    return len(password) >= 8 and not is_sample and _is_no_placeholder(password)


def _is_real_jwt(found: bytes) -> bool:
    return _SAMPLE_JWT not in found


def _is_real_slack_token(found: bytes) -> bool:
    return len(found) >= 32 and _is_no_placeholder(found)  # the pattern takes xoxb-1-a too


def _is_always_real(found: bytes) -> bool:
    """For keys that hold long runs of one character, as a placeholder does."""
    return True


class Rule(NamedTuple):
    kind: str
    pattern: str  # for RE2, on bytes
    is_real: Callable[[bytes], bool] = _is_no_placeholder


_START = "[^A-Za-z0-9]"  # before a prefix so short that it occurs inside other words
_WORD = rf"{_START}(?:%s)[^A-Za-z0-9]"
_KEY_BODY = r"(?s:.{0,200}?)[A-Za-z0-9+/]{40}"  # a header alone is only talk of a key
_IS = r"""["' ]{0,3}[:=]["' ]{0,3}"""

_OURS = [
    Rule("an Anthropic API key", r"sk-ant-[a-z]{2,8}\d\d-[\w-]{32}"),
    Rule("an OpenAI API key", r"sk-(?:proj|svcacct|admin|None)-[\w-]{40}"),
    Rule("an OpenRouter API key", r"sk-or-v1-[0-9a-f]{64}"),
    Rule("a Google API key", _START + r"AIza[\w-]{35}"),
    Rule("a Google OAuth secret", r"GOCSPX-[\w-]{28}|ya29\.[\w.-]{50}"),
    Rule("an xAI API key", r"xai-[A-Za-z0-9]{60}"),
    Rule("a Groq API key", r"gsk_[A-Za-z0-9]{48}"),
    Rule("a Hugging Face token", _WORD % r"hf_[A-Za-z0-9]{34,40}"),
    Rule("a Perplexity API key", r"pplx-[A-Za-z0-9]{40}"),
    Rule("a Replicate token", _WORD % r"r8_[A-Za-z0-9]{37}"),
    Rule("a Cerebras API key", _START + r"csk-[a-z0-9]{40}"),
    Rule("a Fireworks API key", _WORD % r"fw_[A-Za-z0-9]{22,24}"),
    Rule("a Together API key", r"tgp_v1_[\w-]{40}"),
    Rule("an NVIDIA API key", r"nvapi-[\w-]{60}"),
    Rule("a model provider's API key", _WORD % r"sk-[A-Za-z0-9]{32,64}"),  # DeepSeek's, and others
    Rule(  # these have no prefix, so only their variable's name gives them away
        "a model provider's API key",
        r"(?i:(?:mistral|cohere|co|azure_openai|together|gemini)_api_key)" + _IS + r"[\w.-]{32}",
    ),
    Rule("an AWS secret key", r"(?i:secret_?access_?key)" + _IS + r"[A-Za-z0-9/+]{40}"),
    Rule("a GitHub token", r"github_pat_\w{82}"),
    Rule("an npm token", _WORD % r"npm_[A-Za-z0-9]{36}"),
    Rule("a private key", r"BEGIN ENCRYPTED PRIVATE KEY" + _KEY_BODY, _is_always_real),
    Rule("an age secret key", r"AGE-SECRET-KEY-(?:PQ-)?1[0-9A-Z]{58}"),
    Rule("a Nostr secret key", _WORD % r"nsec1[0-9a-z]{58}"),
    Rule("a recado invite link", r"(?i:recado(?:-0\.2-or-later)?:[a-z2-7]{88})"),
    Rule("the address of a recado console", r"http://127\.0\.0\.1:\d+/[\w-]{32}/"),
    # The header of a database with a home's application id.
    Rule("a recado home or backup", r"SQLite format 3\x00(?s:.{52})rcdH", _is_always_real),
]

# By the name of each detector's module. Its patterns take the place of %s.
# Left out: Twilio's, which match public ids, and those that go by entropy or by a keyword alone.
_BORROWED = {
    "aws.AWSKeyDetector": Rule("an AWS key", _WORD),
    "azure_storage_key.AzureStorageKeyDetector": Rule("an Azure storage key", "%s"),
    "discord.DiscordBotTokenDetector": Rule("a Discord bot token", _START + "%s"),
    "github_token.GitHubTokenDetector": Rule("a GitHub token", "%s"),
    "gitlab_token.GitLabTokenDetector": Rule("a GitLab token", _START + "%s"),
    "jwt.JwtTokenDetector": Rule("a JSON Web Token", _START + r"%s\.[\w-]{40}", _is_real_jwt),
    "mailchimp.MailchimpDetector": Rule("a Mailchimp key", _WORD),
    "npm.NpmDetector": Rule("an npm token", "%s"),
    "openai.OpenAIDetector": Rule("an OpenAI API key", "%s"),
    "private_key.PrivateKeyDetector": Rule("a private key", "%s" + _KEY_BODY, _is_always_real),
    "pypi_token.PypiTokenDetector": Rule("a PyPI token", "%s"),
    "sendgrid.SendGridDetector": Rule("a SendGrid key", "%s"),
    "slack.SlackDetector": Rule("a Slack token", "%s", _is_real_slack_token),
    "square_oauth.SquareOAuthDetector": Rule("a Square secret", "%s"),
    "stripe.StripeDetector": Rule("a Stripe key", "%s"),
    "telegram_token.TelegramBotTokenDetector": Rule("a Telegram bot token", r"\D%s[^\w-]"),
    "basic_auth.BasicAuthDetector": Rule("a password in a URL", "%s", _is_real_password),
}


def all_rules() -> Iterator[Rule]:
    """Give every rule. Where two match on one line, the earlier names the kind."""
    for detector, rule in _BORROWED.items():
        module, name = detector.split(".")
        for regex in getattr(import_module(f"detect_secrets.plugins.{module}"), name).denylist:
            flags = "i" if regex.flags & re.IGNORECASE else ""
            # RE2 cannot look ahead, or count past 1,000.
            pattern = regex.pattern.removesuffix(r"(?!\w)").replace(",1024}", ",}")
            yield rule._replace(pattern=rule.pattern % f"(?{flags}:{pattern})")
    yield from _OURS
