"""The programs that stand between a node, a relay and its database, each on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from support import eventually
from support.nostr import free_ports
from support.processes import RelayProcess
from support.programs import need

# 127.0.0.1, spelt so that recado takes it for another machine's name. No DNS server is asked.
FAR = "0x7f000001"

USUAL_WEBSOCKET_SETTINGS = """
    proxy_http_version 1.1;
    proxy_set_header Upgrade $http_upgrade;
    proxy_set_header Connection "upgrade";
"""


class Server:
    def __init__(self, port, log):
        self.port, self.at, self._log = port, f"127.0.0.1:{port}", log

    def log(self):
        return self._log.read_text()


class Middleboxes(ExitStack):
    """Whatever it starts, it stops."""

    def relay(self, *options, **how):
        relay = RelayProcess(self._folder(), *options, **how).start()
        self.callback(relay.kill)
        return relay

    def far_relay(self, *tls):
        """A relay whose `url` is not loopback's. `tls` is its certificate and key, if any."""
        (port,) = free_ports(1)
        url = f"{'https' if tls else 'http'}://{FAR}:{port}"
        files = ("--tls-cert", tls[0], "--tls-key", tls[1]) if tls else ()
        relay = self.relay("--url", url, *files, port=str(port))
        relay.url = url
        return relay

    async def tinyproxy(self, *settings):
        folder, (port,) = self._folder(), free_ports(1)
        lines = f"Port {port}", "Listen 127.0.0.1", "Timeout 60", "LogLevel Connect", *settings
        (folder / "conf").write_text("\n".join([*lines, f'LogFile "{folder}/log"', ""]))
        return await self._start([need("tinyproxy"), "-d", "-c", "conf"], folder, port)

    async def microsocks(self, user, password):
        (port,) = free_ports(1)
        options = "-i", "127.0.0.1", "-p", str(port), "-u", user, "-P", password
        return await self._start([need("microsocks"), *options], self._folder(), port)

    async def nginx(self, port, server_block):
        folder = self._folder()
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        temporary = " ".join(f"{kind}_temp_path {folder};" for kind in kinds)
        (folder / "conf").write_text(
            "daemon off; master_process off; pid pid; error_log stderr; events {}\n"
            f"http {{ access_log off; {temporary}\n{server_block} }}"
        )
        command = [need("nginx"), "-p", folder, "-c", "conf", "-e", "stderr"]
        return await self._start(command, folder, port)

    async def tls_before(self, upstream, chain, key):
        """nginx, which serves a plain WebSocket server over TLS."""
        (port,) = free_ports(1)
        return await self.nginx(
            port,
            f"""server {{
                listen 127.0.0.1:{port} ssl; ssl_certificate {chain}; ssl_certificate_key {key};
                location / {{ proxy_pass {upstream}; {USUAL_WEBSOCKET_SETTINGS} }}
            }}""",
        )

    async def pgbouncer(self, postgres, mode, *tls):
        folder, (port,) = self._folder(), free_ports(1)
        (folder / "users").write_text('"test" ""\n')
        lines = [
            *("[databases]", f"* = host=127.0.0.1 port={postgres.port}", "[pgbouncer]"),
            *("listen_addr = 127.0.0.1", f"listen_port = {port}", "unix_socket_dir ="),
            *("auth_type = trust", "auth_file = users", f"pool_mode = {mode}"),
        ]
        for kind, file in zip(("cert", "key"), tls, strict=False):
            lines += [f"client_tls_{kind}_file = {shutil.copy(file, folder)}"]
        if tls:
            lines += ["client_tls_sslmode = require"]
        (folder / "conf").write_text("\n".join([*lines, ""]))
        how = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
        for path in [folder, *folder.iterdir()] if how else ():
            shutil.chown(path, "nobody")
        return await self._start([need("pgbouncer"), "conf"], folder, port, **how)

    def _folder(self):
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="recado-box-")))

    async def _start(self, command, folder, port, **how):
        with (folder / "log").open("ab") as log:
            process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, **how)
        self.callback(process.wait)
        self.callback(process.kill)
        server = Server(port, folder / "log")

        def listens():
            assert process.poll() is None, server.log()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        await eventually(listens)
        return server
