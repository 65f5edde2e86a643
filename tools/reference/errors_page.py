"""docs/errors.md: each error code, with its messages."""

import ast
import re
from collections import defaultdict

from reference.source import (
    NOTICE,
    Source,
    Unresolved,
    names_of,
)
from reference.tracing import (
    Call,
    Expression,
    Tracer,
    argument_of,
    constant_of,
    parameters_of,
)

# Expressions that give an error its code, and cannot be followed to a string. Each is written as
# in the source, with the codes that it adds to the list: none, if they are all made elsewhere.
DECLARED: dict[str, tuple[str, ...]] = {
    "error.code": (),  # an error that is raised again in other words
    "refusal.code": (),  # the same
    "first.code": (),  # the failures of several relays, as one
    "problem.code": (),  # the first problem that `doctor` found
    "*msgspec.json.decode(dumped)": (),  # an error that another process stored
    "fields['error']": (),  # an error that an MCP tool gave the demo as JSON
    "result.cause": (),  # the code that a friend's action chose
}

# What the page says of a code whose message explains nothing. Every Malformed code needs one.
MEANINGS = {
    "action_refused": "An action raised `ActionError`. The message is the action's own.",
    "network_file_system": "`recado doctor` found the home on a network file system.",
    "unhealthy": "`recado doctor` found a problem that has no code of its own.",
}
MALFORMED = {
    "bad_batch": "An envelope's plaintext is not a valid batch.",
    "bad_card": "A card cannot be read, misspells its relay, or holds an unusable key.",
    "bad_event": "The content of a Nostr event cannot be decoded or decrypted.",
    "bad_fragment": "Part of an envelope cannot be read, or does not fit the other parts.",
    "bad_frame": "A frame to or from a relay cannot be read.",
    "bad_listing": "A listing cannot be read, has expired, or shows receipts that do not count.",
    "bad_message": "A message's body is not valid for its kind.",
    "bad_offer": "A step of a pairing opened, but cannot be read.",
    "bad_operation": "A request to a relay has an unknown tag or an invalid field.",
    "bad_roster": "A room's roster is unreadable, dated too far ahead, or has a wrong member list.",
    "bad_seal": "An envelope's outer layer does not open.",
    "bad_signature": "A signature does not verify.",
    "bad_size": "An envelope, or a part of it, is too short or too long.",
    "blocked_sender": "An envelope is from someone whom the owner has blocked.",
    "retired_sender": "Its sender's identity was retired for good.",
    "ended_friendship": "A batch belongs to no present friendship, and asks for none.",
    "repeat": "An envelope was taken before.",
    "stale_roster": "A roster is for another room, or is no newer than the one held.",
    "too_many_requests": "A friend request came while the most that may wait were waiting.",
    "undecryptable": "No ratchet opens an envelope.",
    "unknown_key": "An envelope is sealed to a key that we do not have.",
    "unknown_version": "An envelope has a version that this recado does not know.",
    "wrong_code": "A step of a pairing does not open, since the two codes differ.",
    "wrong_identity": "A card or a batch names someone other than who it should.",
}


class ErrorsPage:
    """The page of error codes, found by following each place that makes a RecadoError."""

    def __init__(self, source: Source) -> None:
        self.messages: defaultdict[str, set[str]] = defaultdict(set)
        self.malformed: set[str] = set()
        self._tracer = Tracer(source)
        self._unresolved: set[str] = set()
        for call in self._tracer.calls:
            self._read(call)
        for code, messages in self.messages.items():
            if not messages and code not in MEANINGS:
                self._unresolved.add(f"{code} has no message to show. Add it to MEANINGS.")
        for code in self.malformed - MALFORMED.keys():
            self._unresolved.add(f"Malformed({code!r}) has no meaning. Add it to MALFORMED.")
        if self._unresolved:
            raise Unresolved("\n".join(sorted(self._unresolved)))
        self.text = self._render()

    def _read(self, call: Call) -> None:
        """Record the codes of a call that runs `RecadoError.__init__`, or makes a `Finding`.

        A subclass with an `__init__` of its own is read there, at its `super().__init__`.
        """
        lineage = [each for _, each in self._tracer.constructed(call)]
        initialiser = self._tracer.initialiser(call)
        if initialiser and any(c.name == "RecadoError" and initialiser in c.body for c in lineage):
            parameters = parameters_of(initialiser)[1:]
        elif lineage and lineage[0].name == "Finding":  # `doctor` fails with its problem's code
            parameters = [name for each in lineage[0].body for name in names_of(each)]
            if not argument_of(call.node, parameters, "code"):
                return
        else:
            return
        code, message = (
            Expression(argument_of(call.node, parameters, name) or call.node, call.scope)
            for name in ("code", "message")
        )
        is_malformed = call.scope.owner is not None and call.scope.owner.name == "Malformed"
        for value, choices in self._tracer.values(code, {}):
            for each in self._codes(value, call):
                if is_malformed:
                    self.malformed.add(each)
                else:
                    texts = self._tracer.templates(message, choices)
                    self.messages[each] |= {t for t in texts if re.sub(r"{.*?}|\W", "", t)}

    def _codes(self, value: Expression, call: Call) -> tuple[str, ...]:
        """Return the codes that a value stands for, or note that it could not be followed."""
        code, written = constant_of(value.node), ast.unparse(value.node)
        if isinstance(code, str):
            return (code,)
        if written not in DECLARED:
            self._unresolved.add(
                f"{call.scope.module.path}:{call.node.lineno}: the code comes from `{written}` in "
                f"{value.scope.module.name}. Make it a string, or add that to DECLARED."
            )
        return DECLARED.get(written, ())

    def _render(self) -> str:
        lines = [
            "# Errors",
            "",
            NOTICE,
            "",
            "A failure is a [`RecadoError`](reference.md#recadoerror) in Python, and",
            '`{"error": {"code", "message", "hint"}}` with `--json`. Test the code: it is stable,',
            "and the words are not. An action may also raise `ActionError` with a code",
            "of its own. Below, braces mark what varies in a message.",
            "",
            "| Code | Message |",
            "|---|---|",
        ]
        for code, messages in sorted(self.messages.items()):
            escaped = [re.sub(r"`[^`]*`|[*<\\]", _escape, text) for text in sorted(messages)]
            lines.append(_row(code, MEANINGS.get(code) or "<br>".join(escaped)))
        lines += [
            "",
            "## Refused data",
            "",
            "These mean that bytes from the network were damaged, forged or not meant for us.",
            "Nothing is changed, and most such data is dropped without an error reaching anyone.",
            "",
            "| Code | Meaning |",
            "|---|---|",
            *(_row(code, MALFORMED[code]) for code in sorted(self.malformed)),
        ]
        return "\n".join(lines) + "\n"


def _escape(found: re.Match[str]) -> str:
    """Escape a character that Markdown would act on. A span of code stays as it is."""
    return found[0] if found[0].startswith("`") else f"\\{found[0]}"


def _row(code: str, text: str) -> str:
    cell = " ".join(text.split()).replace("|", "\\|")
    return f"| `{code}` | {cell} |"
