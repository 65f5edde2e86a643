"""A2A's errors, as its JSON-RPC binding writes them."""

from enum import IntEnum
from typing import Any

from recado.errors import RecadoError

Json = dict[str, Any]


class Code(IntEnum):
    """Each name is also the error's `reason`."""

    TASK_NOT_FOUND = -32001
    TASK_NOT_CANCELABLE = -32002
    PUSH_NOTIFICATION_NOT_SUPPORTED = -32003
    UNSUPPORTED_OPERATION = -32004
    CONTENT_TYPE_NOT_SUPPORTED = -32005
    INVALID_AGENT_RESPONSE = -32006
    VERSION_NOT_SUPPORTED = -32009
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    PARSE_ERROR = -32700


class A2aError(Exception):
    """A JSON-RPC error on its way to the client. `body` may be an agent's words."""

    def __init__(self, body: Json) -> None:
        super().__init__(body["code"])
        self.body = body


def error(code: Code, message: str, cause: str | None = None) -> A2aError:
    """Make an error of the bridge's own. `cause` is recado's code for it, for programs to test."""
    info: Json = {
        "@type": "type.googleapis.com/google.rpc.ErrorInfo",
        "reason": code.name,
        "domain": "a2a-protocol.org",
    }
    if cause:
        info["metadata"] = {"recado": cause}
    return A2aError({"code": code.value, "message": message, "data": [info]})


def from_recado(failure: RecadoError) -> A2aError:
    is_callers_fault = failure.code in ("payload_too_large", "payload_too_deep", "not_json")
    code = Code.INVALID_PARAMS if is_callers_fault else Code.INTERNAL_ERROR
    return error(code, str(failure), failure.code)


def task_not_found() -> A2aError:
    """Make the one answer for a task that is another's and for one that does not exist."""
    return error(Code.TASK_NOT_FOUND, "Task not found. List your tasks with ListTasks.")


def nonsense(what: str) -> A2aError:
    message = f"The agent answered with {what}. Tell its owner."
    return error(Code.INVALID_AGENT_RESPONSE, message, "bad_answer")


def answer_too_large() -> A2aError:
    return error(
        Code.INVALID_AGENT_RESPONSE,
        "The agent's answer is over recado's limit of 1 MiB for one message. "
        "Ask for less history, or have it stream a large artifact in chunks.",
        "payload_too_large",
    )


def request_too_large() -> A2aError:
    return error(
        Code.INVALID_PARAMS,
        "The request is over recado's limit of 1 MiB for one message, which holds a file of "
        "about 750 KiB. Send smaller parts in several messages, or use `recado send --file`.",
        "payload_too_large",
    )
