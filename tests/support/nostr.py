"""Nostr relays that we did not write, each a process on loopback.

Run as a script, it is `nostr_sdk.LocalRelay`. The other is the program `nostr-relay`.
"""

import asyncio
import json
import socket
import subprocess
import sys
import time
from pathlib import Path

OTHER = Path(__file__).parents[2] / ".venv-nostr-relay"  # `make test` builds it where it can


class NostrProcess:
    def __init__(self, command, port, **how):
        self.url = f"ws://127.0.0.1:{port}"
        self._command, self._port, self._how = command, port, how

    def start(self):
        self.process = subprocess.Popen(
            self._command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, **self._how
        )
        return self

    def wait_until_up(self):
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline and self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self._port)) == 0:
                    return self
            time.sleep(0.02)
        raise TimeoutError("the Nostr relay did not start")

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()


class NostrRelays:
    """Whatever it starts, it stops."""

    def __init__(self, monkeypatch=None):
        self.started, self._monkeypatch = [], monkeypatch

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for relay in self.started:
            relay.kill()

    def local(self, count=3, **options):
        """`LocalRelay`s, which keep events in memory. `options` are those of `serve`."""
        relays = []
        for port in free_ports(count):
            command = [sys.executable, "-P", __file__, json.dumps({"port": port, **options})]
            relays.append(NostrProcess(command, port))
        return self._offer(relays)

    def other(self, folder):
        """`nostr-relay` with the settings that it comes with, but for the port."""
        (port,) = free_ports(1)
        (defaults,) = OTHER.glob("lib/*/site-packages/nostr_relay/config.yaml")
        folder.mkdir()
        (folder / "config.yaml").write_text(defaults.read_text().replace("6969", str(port)))
        program = [OTHER / "bin/nostr-relay", "--config", "config.yaml"]
        # Gunicorn's worker would outlive a kill.
        relay = NostrProcess([*program, "serve", "--use-uvicorn"], port, cwd=folder)
        return self._offer([relay])[0]

    def offer(self, urls):
        """Make these the only candidates."""
        if self._monkeypatch:
            self._monkeypatch.setenv("RECADO_NOSTR_RELAYS", ",".join(urls))

    def _offer(self, relays):
        self.started += [relay.start() for relay in relays]
        self.offer([relay.wait_until_up().url for relay in relays])
        return relays


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


async def serve(port, auth_dm=False, min_pow=None, per_minute=None, page=None):
    import nostr_sdk

    builder = nostr_sdk.LocalRelayBuilder().addr("127.0.0.1").port(port).auth_dm(auth_dm)
    if min_pow:
        builder = builder.min_pow(min_pow)
    if per_minute:
        builder = builder.rate_limit(nostr_sdk.RateLimit(max_reqs=500, notes_per_minute=per_minute))
    if page:
        builder = builder.max_filter_limit(page)
    relay = builder.build()
    await relay.run()
    await asyncio.to_thread(sys.stdin.read)  # until whoever started it is gone


if __name__ == "__main__":
    asyncio.run(serve(**json.loads(sys.argv[1])))
