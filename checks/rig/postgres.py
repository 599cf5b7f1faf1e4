"""A private PostgreSQL server on loopback, and a wire to it that can be cut. Its programs are in $POSTGRES_BIN."""

import contextlib
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from rig.forge import Forge, free_port, write

DEBIAN = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda folder: int(folder.parent.name))
BIN = Path(os.environ.get("POSTGRES_BIN") or DEBIAN[-1])
# The server will not run as root.
USER = "nobody" if os.geteuid() == 0 else None
PASSWORD = "dummy-pass-7c1f"
REMOTE = "git@github.com:acme/api.git"


def wait_for(condition: Callable[[], object], seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not so after {seconds} seconds")
        time.sleep(0.05)


def clone(forge: Forge, remote: str = REMOTE, folder: Path | None = None) -> Forge:
    """Makes the project look like a clone."""
    git = (folder or forge.project) / ".git"
    write(git / "HEAD", "ref: refs/heads/main\n")
    write(git / "config", f'[remote "origin"]\n\turl = {remote}\n')
    return forge


class Postgres:
    """Use it in a `with`. The roles `ann` and `bob` log in with PASSWORD, and `ann` owns each database."""

    def __init__(self, *settings: str) -> None:
        self.root, self.port, self.numbers = Path(tempfile.mkdtemp(prefix="postgres")), free_port(), itertools.count()
        self.settings = ["listen_addresses=127.0.0.1", f"unix_socket_directories={self.root}", *settings]

    def __enter__(self) -> Self:
        self.own(self.root)
        access = ["--username=admin", "--auth-local=trust", "--auth-host=scram-sha-256"]
        initdb = [str(BIN / "initdb"), "--no-sync", "--encoding=UTF8", "--locale=C", *access, "data"]
        subprocess.run(initdb, cwd=self.root, user=USER, check=True, stdout=subprocess.DEVNULL)
        self.start()
        self.sql("".join(f"create role {role} login password '{PASSWORD}';" for role in ("ann", "bob")))
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self.root)

    def own(self, path: Path) -> None:
        if USER:
            shutil.chown(path, USER)

    def start(self) -> None:
        command = [str(BIN / "postgres"), "-D", "data", "-p", str(self.port), *(f"--{it}" for it in self.settings)]
        with (self.root / "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.root, user=USER, stderr=log)
        ready = [str(BIN / "pg_isready"), "--quiet", "--host", str(self.root), "--port", str(self.port)]
        wait_for(lambda: subprocess.run(ready, check=False).returncode == 0, 60)

    def crash(self) -> None:
        """With no checkpoint, so that the next start recovers from the log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def database(self) -> str:
        name = f"forge{next(self.numbers)}"
        self.sql(f"create database {name} owner ann")
        return name

    def url(self, database: str, role: str = "ann", port: int | None = None) -> str:
        return f"postgres://{role}:{PASSWORD}@127.0.0.1:{port or self.port}/{database}"

    def client(self, program: str, *args: str, database: str, role: str = "admin", stdin: str = "") -> str:
        login = ["--host", str(self.root), "--port", str(self.port), "--username", role, "--dbname", database]
        command = [str(BIN / program), *login, *args]
        done = subprocess.run(command, env={}, input=stdin, capture_output=True, text=True, check=False)
        if done.returncode:
            raise PermissionError(done.stderr)
        return done.stdout.strip()

    def sql(self, text: str, database: str = "postgres", role: str = "admin") -> str:
        return self.client("psql", "-XqAt", "--set=ON_ERROR_STOP=1", database=database, role=role, stdin=text)


class Wire:
    """Passes bytes to a port on loopback. It cuts a share of its packets short, or while silent passes none."""

    def __init__(self, port: int, seed: int = 0) -> None:
        self.listener, self.target, self.random = socket.create_server(("127.0.0.1", 0)), port, random.Random(seed)
        self.port, self.share, self.cuts, self.is_silent = self.listener.getsockname()[1], 0.0, 0, False

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self.listener.accept()[0],), daemon=True).start()

    def _serve(self, near: socket.socket) -> None:
        with contextlib.suppress(OSError), near, socket.create_connection(("127.0.0.1", self.target)) as far:
            threading.Thread(target=self._pass, args=(far, near), daemon=True).start()
            self._pass(near, far)

    def _pass(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while packet := source.recv(1 << 16):
                while self.is_silent:
                    time.sleep(0.05)
                if self.random.random() < self.share:
                    self.cuts += 1
                    sink.sendall(packet[: self.random.choice([0, len(packet) // 2, len(packet)])])
                    break
                sink.sendall(packet)
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
