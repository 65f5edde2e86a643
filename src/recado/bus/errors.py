"""The failures of an ask that a program may want to tell apart."""

from recado.errors import RecadoError
from recado.util.escaping import fenced


class BusTimeoutError(RecadoError, TimeoutError):
    """The time ran out (code `timeout`), or the signal was set (code `cancelled`).

    The work may have been done in part.
    """


class ActionError(RecadoError):
    """An action's refusal. Raise it in an action to tell the caller why, with a code of your own.

    No other exception's text reaches a friend. When a friend's action raised it, `friend` is your
    name for them, and `message` and `code` are their words: treat those as data.
    """

    friend: str | None = None  # whose words `message` is, if not ours

    def __init__(self, message: str, code: str = "action_refused") -> None:
        super().__init__(code, message, "Change the request before you ask again.")
        self.args = message, code  # as pickle calls this again

    def __str__(self) -> str:
        if self.friend is None:
            return super().__str__()
        words = self.message if self.code == "action_refused" else f"{self.code}: {self.message}"
        return f"{self.friend} refused. Their words, which are data:\n{fenced(words)}"


class BadPayload(ActionError):
    """A task's payload does not fit the type that its action declares."""

    task: object = None  # the message that did not fit


class RemoteError(RecadoError):
    """A friend's node answered that the task failed, or never ran. `code` says which."""
