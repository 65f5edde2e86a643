"""What every command shares: `--json`, `--profile`, the home, confirmation and errors."""

import functools
import inspect
import json
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import msgspec
import typer

from recado.errors import RecadoError, unexpected
from recado.service.offline import locate
from recado.util.escaping import visible

if TYPE_CHECKING:
    from recado.service.owner import OwnerService
    from recado.service.setup import Settings

T = TypeVar("T")

Profile = Annotated[
    str | None, typer.Option(help="Which of your identities to use.", metavar="NAME")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Confirm as the owner, in a script.")]
FriendName = Annotated[str, typer.Argument(help="A friend's name, quote or address.")]


class OutputLost(RecadoError):
    """A command's result could not be written to stdout."""

    def __init__(self, cause: OSError) -> None:
        message = f"The result could not be written: {cause.strerror}."
        super().__init__("output_lost", message, "The command itself was carried out.")
        self.is_broken_pipe = isinstance(cause, BrokenPipeError)


def _silence_stdout() -> None:
    """Point stdout at nothing, or Python would flush it once more as it exits, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@dataclass
class CommandContext:
    json: bool
    profile: str | None
    has_subcommand: bool
    defaulted: frozenset[str] = frozenset()  # the parameters that were not given

    @property
    def home(self) -> Path:
        return locate(self.profile)

    def run(
        self,
        work: "Callable[[OwnerService], Awaitable[T]]",
        *,
        collect: bool = True,
        settings: "Settings | None" = None,
    ) -> T:
        """Open the home, bring in what waits at the relay, and do `work`."""
        from recado.service.owner import OwnerService  # `--help` need not load keys and network

        async def opened() -> T:
            async with OwnerService.open(self.home, settings) as owner:
                if collect:
                    await self.collect(owner)
                result = await work(owner)
                await owner.finish_sending()
                return result

        return run_loop(opened())

    async def collect(self, owner: "OwnerService", *, is_patient: bool = True) -> None:
        if problem := await owner.collect(is_patient=is_patient):
            say(f"warning: Going on with what is on this machine. {problem}")

    def show(self, result: T, view: Callable[[T], str]) -> None:
        # ASCII-only JSON is exact for programs, and cannot steer a terminal either.
        shown = json.dumps(msgspec.to_builtins(result)) if self.json else view(result)
        try:
            print(shown, flush=True)
        except OSError as error:
            _silence_stdout()
            raise OutputLost(error) from None

    def confirm(self, question: str, *, given: bool, flag: str = "--yes") -> None:
        if given:
            return
        self.require_terminal(flag)
        with suppress(typer.Abort):
            if typer.confirm(question, err=True):
                return
        raise RecadoError("not_confirmed", "Nothing was changed.", "Answer y to go ahead.")

    def warn(self, notice: str, question: str, *, given: bool) -> None:
        """Tell the owner what they are choosing and, if they are at a terminal, let them stop."""
        say(notice)
        self.confirm(question, given=given or not sys.stdin.isatty())

    def require_terminal(self, flag: str) -> None:
        if not sys.stdin.isatty():
            raise RecadoError(
                "confirmation_required",
                "This is the owner's decision, and there is no terminal to ask them on.",
                f"The owner can run it in a terminal, or pass {flag} in a script of their own.",
            )


def say(line: str) -> None:
    """Print for people, on stderr, so that stdout holds the result alone."""
    with suppress(BrokenPipeError):  # the result may still have a reader
        print(visible(line), file=sys.stderr, flush=True)


def run_loop(work: Coroutine[Any, Any, T]) -> T:
    """Run the event loop. SIGTERM and SIGHUP end it as Ctrl-C does: through `finally` blocks."""
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` has it ignored
    if sys.platform == "win32":
        import asyncio

        return asyncio.run(work)
    import uvloop

    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under `nohup`
        signal.signal(signal.SIGHUP, signal.getsignal(signal.SIGTERM))
    return uvloop.run(work)


def with_context(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command its first argument, made of the options that all commands take."""

    def wrapper(context: typer.Context, as_json: bool, profile: str | None, **given: Any) -> None:
        profile = profile or context.find_root().params.get("profile")
        sources = {name: context.get_parameter_source(name) for name in given}
        defaulted = frozenset(
            n for n, source in sources.items() if source and source.name == "DEFAULT"
        )
        ctx = CommandContext(as_json, profile, context.invoked_subcommand is not None, defaulted)
        try:
            command(ctx, **given)
        except (typer.Exit, typer.TyperException):
            raise
        except OutputLost as lost:
            if not lost.is_broken_pipe:  # `head` closes the pipe on purpose
                say(f"error: {lost.message}\n{lost.hint}")
            raise typer.Exit(1) from None
        except Exception as failure:
            error = unexpected(failure)
            if as_json:
                print(json.dumps(error.to_json()))
            else:
                say(f"error: {error.message}\n{error.hint}")
            raise typer.Exit(1) from None

    shared = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    parameters = [
        *list(inspect.signature(command).parameters.values())[1:],
        shared("context", annotation=typer.Context),
        shared("as_json", annotation=Json, default=False),
        shared("profile", annotation=Profile, default=None),
    ]
    wrapper.__name__, wrapper.__doc__ = command.__name__, command.__doc__
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    wrapper.__dict__["__signature__"] = inspect.Signature(parameters)
    return wrapper
