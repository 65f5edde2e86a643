"""What a friend's error means for whoever asked. Only an ActionError carries their words."""

from recado import limits
from recado.bus.errors import ActionError, BusTimeoutError, RemoteError
from recado.calls.wire import Result
from recado.errors import RecadoError, quoted

_LIST = "See what they grant you with `recado call {friend}`, or ask them to expose it."
_TELL = "Tell {friend}."
_MEANINGS = {
    "unknown_agent": ("{friend} has no agent {agent} for you.", _LIST),
    "unknown_action": ("{friend}'s agent {agent} has no action {action} for you.", _LIST),
    "handler_failed": (
        "{friend}'s {agent} failed in {action}, with what they call '{cause}'.",
        "Check the payload, or tell {friend}. It may have been done in part.",
    ),
    "interrupted": (
        "{friend}'s {agent} was stopped before it answered {action}.",
        "It may have been done in part, or in full. It is not run again unless you ask again.",
    ),
    "busy": (
        f"{{friend}} has {limits.CALLS_WAITING:,} of your tasks waiting, and took no more.",
        "Ask again when some are answered.",
    ),
    "bad_result": ("{friend}'s {agent} gave a result that is not JSON, or is too large.", _TELL),
    "invalid_message": ("{friend} could not read the task.", "Check that you both run recado."),
}
_UNKNOWN = "{friend} answered with an error that this recado does not know.", "Upgrade recado."


def failure(result: Result, friend: str, agent: str, action: str) -> RecadoError:
    """The exception for a result that is an error."""
    if result.error == "refused":
        refusal = ActionError(result.reason, result.cause or "action_refused")
        refusal.friend = friend
        return refusal
    if result.error == "expired":
        return BusTimeoutError(
            "timeout",
            f"The time for this task ran out at {friend}'s.",
            "Allow more time. If that was too soon, check both machines' clocks.",
        )
    code = result.error if result.error in _MEANINGS else "remote_failure"
    words = {"friend": friend, "agent": quoted(agent), "action": quoted(action)}
    message, hint = (t.format(cause=result.cause, **words) for t in _MEANINGS.get(code, _UNKNOWN))
    return RemoteError(code, message, hint)


def ended_before_answer() -> RemoteError:
    ended = "The friendship ended before an answer came."
    return RemoteError("not_a_friend", ended, "It may have been done in part.")


def framed(error: ActionError) -> RecadoError:
    """A friend's refusal for a terminal or a model, where their words must not pass for ours."""
    return RecadoError("action_refused", f"{str(error)[: limits.REFUSAL_CHARS]}\n", error.hint)
