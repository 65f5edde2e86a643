"""autogen-core: an ask inside one process, with its tracing off."""

import os
from dataclasses import dataclass

import autogen_core as autogen
import uvloop
from common import TEXT, keep_asking, measure


@dataclass
class Note:
    text: str


class Echo(autogen.RoutedAgent):
    @autogen.message_handler
    async def echo(self, message: Note, ctx: autogen.MessageContext) -> Note:
        return message


async def main() -> None:
    os.environ["AUTOGEN_DISABLE_RUNTIME_TRACING"] = "true"
    runtime, echo = autogen.SingleThreadedAgentRuntime(), autogen.AgentId("echo", "default")
    await Echo.register(runtime, "echo", lambda: Echo("echo"))
    runtime.start()

    async def ask() -> None:
        assert (await runtime.send_message(Note(TEXT), echo)).text == TEXT

    await measure(ask, keep_asking(ask, 1))


if __name__ == "__main__":
    uvloop.run(main())
