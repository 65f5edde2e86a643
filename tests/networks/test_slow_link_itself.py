"""The slow link that other tests rely on. A busy machine only adds time, so only floors are set."""

import os
import socket
import socketserver
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from support.slow_link import KBIT, MBIT, SlowLink


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError):
            while data := self.request.recv(2**16):
                self.request.sendall(data)


@pytest.fixture
def link():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        with SlowLink(f"http://127.0.0.1:{server.server_address[1]}") as link:
            yield link
        server.shutdown()


def dial(link):
    return socket.create_connection(("127.0.0.1", link.port), timeout=30)


def echo(client, data=b"hello"):
    client.sendall(data)
    with client.makefile("rb") as stream:
        assert stream.read(len(data)) == data


def is_silent(client):
    client.settimeout(0.2)
    try:
        client.recv(1, socket.MSG_PEEK)
    except TimeoutError:
        return True
    finally:
        client.settimeout(30)
    return False


@pytest.mark.parametrize("way", ["up", "down"])
def test_all_connections_share_one_rate_and_are_counted(link, way):
    setattr(link, way, MBIT)
    started = time.monotonic()
    with dial(link) as first, dial(link) as second, ThreadPoolExecutor() as pool:
        list(pool.map(echo, (first, second), (os.urandom(20_000), os.urandom(20_000))))
    assert time.monotonic() - started >= 40_000 / MBIT
    assert (link.bytes_up, link.bytes_down, link.connections) == (40_000, 40_000, 2)


def test_a_new_connection_costs_one_more_round_trip_and_its_end_is_passed_on(link):
    link.round_trip, started = 0.1, time.monotonic()
    with dial(link) as client:
        echo(client)
        assert time.monotonic() - started >= 0.2
        client.shutdown(socket.SHUT_WR)
        assert client.recv(1) == b""


def test_bulk_is_pushed_back_and_another_connection_gets_its_turn(link):
    link.up, taken = 64 * KBIT, 0
    with dial(link) as bulk, dial(link) as short:
        bulk.settimeout(0.2)
        with suppress(TimeoutError):
            while taken < 2**22:
                taken += bulk.send(bytes(2**14))
        assert taken < 2**20
        echo(short)
        assert link.bytes_up < taken


def test_a_cut_resets_what_is_open(link):
    with dial(link) as old:
        echo(old)
        link.cut()
        with pytest.raises(ConnectionResetError):
            old.recv(1)
    with dial(link) as new:
        echo(new)


def test_a_silence_closes_nothing_and_loses_nothing(link):
    with dial(link) as client:
        echo(client)
        link.silence()
        client.sendall(b"x")
        assert is_silent(client)
        link.resume()
        assert client.recv(1) == b"x"


def test_a_stranded_connection_stays_silent_while_a_new_one_works(link):
    with dial(link) as old:
        echo(old)
        link.strand()
        old.sendall(b"x")
        with dial(link) as new:
            echo(new)
        assert is_silent(old)


def test_an_exempt_process_goes_round_the_link(link):
    link.round_trip = 3600
    link.exempt(os.getpid())
    with dial(link) as client:
        echo(client)
        link.cut()
        echo(client)
    assert link.bytes_up == link.connections == 0
