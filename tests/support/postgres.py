"""A PostgreSQL server of our own, from the system's binaries."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from support.programs import where


class Postgres:
    def __init__(self, parent=None):
        assert where("initdb"), "needs PostgreSQL: run `make programs`"
        self.bin, self._numbers = Path(where("initdb")).resolve().parent, itertools.count()
        self.folder = Path(tempfile.mkdtemp(prefix="recado-pg-", dir=parent))
        self._as = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
        if self._as:
            shutil.chown(self.folder, "nobody")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.run("initdb", "--no-sync", "-A", "trust", "-U", "test", "-D", self.folder, **self._as)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.folder)

    def start(self):
        command = [
            self.bin / "postgres",
            "-D",
            self.folder,
            "-p",
            str(self.port),
            "-h",
            "127.0.0.1",
        ]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen([*command, "-k", ""], cwd="/", stderr=log, **self._as)
        while self.run("pg_isready", "-d", self.url("postgres"), check=False).returncode:
            assert self.process.poll() is None, (self.folder / "log").read_text()
            time.sleep(0.05)
        return self

    def kill(self):
        """Every one of its processes, with no warning."""
        self.process.send_signal(signal.SIGSTOP)
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                child.kill()
                while child.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.005)
        self.process.kill()
        self.process.wait()

    def url(self, database):
        return f"postgresql://test@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        self.sql(self.url("postgres"), f"CREATE DATABASE {(name := f'r{next(self._numbers)}')}")
        return self.url(name)

    def sql(self, url, statement):
        return self.run("psql", "-XAtc", statement, url).stdout.decode().split()

    def run(self, program, *arguments, check=True, **how):
        command = [self.bin / program, *arguments]
        return subprocess.run(
            command, cwd="/", capture_output=True, check=check, timeout=600, **how
        )
