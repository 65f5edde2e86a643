"""NATS JetStream, in plaintext: a work queue on disk that syncs each write."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

import nats
import uvloop
from common import HOST, TEXT, bounded, free_port, measure, ready, role, scratch, wait_for_port
from nats.aio.msg import Msg
from nats.js import JetStreamContext, api

WINDOW = 256  # publishes that the server has not acknowledged
ASK, TELL, COUNT = f"a{TEXT[1:]}".encode(), f"t{TEXT[1:]}".encode(), b"c"


async def attend(
    port: int, name: str, hear: Callable[[bytes], Awaitable[None]]
) -> JetStreamContext:
    async def take(message: Msg) -> None:
        await hear(message.data)
        await message.ack()

    connection = await nats.connect(f"nats://{HOST}:{port}", allow_reconnect=False)
    jetstream = connection.jetstream(publish_async_max_pending=WINDOW)
    await jetstream.add_stream(
        name="mail",
        subjects=["mail.*"],
        storage=api.StorageType.FILE,
        retention=api.RetentionPolicy.WORK_QUEUE,
    )
    await jetstream.subscribe(f"mail.{name}", durable=name, cb=take, manual_ack=True)
    return jetstream


async def respond(port: int) -> None:
    told = 0

    async def hear(data: bytes) -> None:
        nonlocal told
        if data == TELL:
            told += 1
        else:
            await jetstream.publish_async("mail.a", b"%d" % told if data == COUNT else data)

    jetstream = await attend(port, "b", hear)
    ready()
    await asyncio.Event().wait()


async def drive(port: int, *pids: int) -> None:
    replies = asyncio.Queue[bytes]()
    jetstream = await attend(port, "a", replies.put)

    async def exchange(data: bytes) -> bytes:
        await jetstream.publish_async("mail.b", data)
        return await replies.get()

    async def ask() -> None:
        assert await exchange(ASK) == ASK

    async def stream(seconds: float) -> int:
        sent = len([await jetstream.publish_async("mail.b", TELL) for _ in bounded(seconds)])
        assert int(await exchange(COUNT)) == sent
        return sent

    await measure(ask, stream, *pids)


def main() -> None:
    port = free_port()
    with scratch() as folder:
        (config := Path(folder, "nats.conf")).write_text(
            f'listen: "{HOST}:{port}"\nlog_file: "{folder}/log"\n'
            f'jetstream {{ store_dir: "{folder}", sync_interval: always }}\n'
        )
        program = os.environ.get("NATS_SERVER", "nats-server")
        with subprocess.Popen([program, "-c", config]) as server:
            try:
                wait_for_port(port)
                with role(port) as receiver:
                    uvloop.run(drive(port, server.pid, receiver))
            finally:
                server.kill()


if __name__ == "__main__":
    match sys.argv[1:]:
        case [port]:
            uvloop.run(respond(int(port)))
        case _:
            main()
