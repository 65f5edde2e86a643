"""What a face can do with no home open. It loads no keys and no network."""

from typing import Any

from recado.bus import json_value
from recado.policy.holds import parse_level
from recado.policy.settings import checked as check_policy
from recado.store.paths import locate, was_used

__all__ = ["check_policy", "locate", "parse_level", "parse_payload", "verify_receipt", "was_used"]


def parse_payload(typed: str | bytes) -> Any:
    return json_value.parse(typed, "payload")


def verify_receipt(document: str) -> dict[str, Any]:
    from recado.market import receipts

    return receipts.verify(document)
