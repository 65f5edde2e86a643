"""AGNTCY SLIM: a reliable MLS session through a local node. Encrypted, not durable.

This is its fastest set-up: the blocking calls, and Nagle's algorithm turned off. As shipped, it
waits for delayed acknowledgements and takes 88 ms a round trip.
"""

import secrets
import signal
import socket
import sys
from collections import deque
from contextlib import suppress
from datetime import timedelta
from typing import Any

import psutil
import slim_bindings as slim
import uvloop
from common import HOST, TEXT, bounded, free_port, measure, ready, role, wait_for_port

WINDOW = 256  # unacknowledged messages
TIMEOUT = timedelta(seconds=30)
ASK, TELL, COUNT = f"a{TEXT[1:]}".encode(), f"t{TEXT[1:]}".encode(), b"c"


def service() -> Any:
    tracing = slim.new_tracing_config()
    tracing.log_level = "error"
    slim.initialize_with_configs(slim.new_runtime_config(), tracing, [slim.new_service_config()])
    return slim.get_global_service()


def turn_nagle_off() -> None:
    for own in psutil.Process().net_connections("tcp"):
        with suppress(OSError), socket.fromfd(own.fd, own.family, own.type) as sock:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def join(name: str, port: object, secret: str) -> tuple[Any, Any]:
    local, address = service(), slim.Name("bench", "local", name)
    link = local.connect(slim.new_insecure_client_config(f"http://{HOST}:{port}"))
    turn_nagle_off()
    app = local.create_app_with_secret(address, secret)
    app.subscribe(address, link)
    return app, link


def node(port: str) -> None:
    service().run_server(slim.new_insecure_server_config(f"{HOST}:{port}"))
    wait_for_port(int(port))
    turn_nagle_off()  # accepted sockets inherit the option
    ready()
    signal.pause()


def respond(port: str, secret: str) -> None:
    app, _ = join("b", port, secret)
    ready()
    session, told = app.listen_for_session(TIMEOUT), 0
    while True:
        payload = session.get_message(TIMEOUT).payload
        if payload == TELL:
            told += 1
        else:
            session.publish(str(told).encode() if payload == COUNT else payload, None, None)


async def drive(port: int, secret: str, *pids: int) -> None:
    app, link = join("a", port, secret)
    peer = slim.Name("bench", "local", "b")
    app.set_route(peer, link)
    config = slim.SessionConfig(
        session_type=slim.SessionType.POINT_TO_POINT,
        max_retries=5,
        interval=timedelta(seconds=5),
        metadata={},
        mls_settings=slim.MlsSettings(
            header_integrity_validation_percent=100, max_seen_control_message_ids_size=None
        ),
    )
    session = app.create_session_and_wait(config, peer)

    def exchange(payload: bytes) -> bytes:
        session.publish(payload, None, None)
        return bytes(session.get_message(TIMEOUT).payload)

    async def ask() -> None:
        assert exchange(ASK) == ASK

    async def stream(seconds: float) -> int:
        in_flight, sent = deque[Any](), 0
        for _ in bounded(seconds):
            in_flight.append(session.publish(TELL, None, None))
            sent += 1
            if len(in_flight) >= WINDOW:  # delivery is ordered: wait for half a window at once
                [in_flight.popleft() for _ in range(WINDOW // 2)][-1].wait_for(TIMEOUT)
        assert int(exchange(COUNT)) == sent
        return sent

    await measure(ask, stream, *pids)
    slim.get_global_service().disconnect(link)


def main() -> None:
    port, secret = free_port(), secrets.token_hex(32)
    with role("node", port) as relay, role("respond", port, secret) as receiver:
        uvloop.run(drive(port, secret, relay, receiver))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["node", port]:
            node(port)
        case ["respond", port, secret]:
            respond(port, secret)
        case _:
            main()
