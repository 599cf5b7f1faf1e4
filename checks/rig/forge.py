"""A private Forge: a fresh home, a project and a daemon. The binaries come from $FORGE_BIN, else target/release."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Self

BIN = Path(os.environ.get("FORGE_BIN", Path(__file__).resolve().parents[2] / "target/release")).resolve()


class ForgeError(Exception):
    """A command failed."""


def write(path: Path, content: object) -> None:
    """Writes text as it is and anything else as JSON, making the folders."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Forge:
    """Use it in a `with`, which stops the daemon and deletes the folders."""

    def __init__(
        self, preferences: str = "", *, project: str = "project", below: str | None = None, binaries: Path = BIN
    ) -> None:
        self.binaries = binaries
        self.root = Path(tempfile.mkdtemp(prefix="forge", dir=below))
        self.home, self.user_home, self.project = self.root / "forge", self.root / "home", self.root / project
        self.env = {
            "PATH": f"{binaries}:{os.environ['PATH']}",
            "HOME": str(self.user_home),
            "FORGE_HOME": str(self.home),
        }
        for folder in (self.user_home, self.project):
            folder.mkdir()
        if preferences:
            self.prefer(preferences)

    def __enter__(self) -> Self:
        # A check that is told to end must still stop what it started.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self("stop", project=self.root)
        finally:
            shutil.rmtree(self.root, ignore_errors=True)

    def __call__(self, *args: str | Path, project: Path | None = None, stdin: str = "") -> Any:
        """A command's JSON."""
        command = [self.binaries / "forgectl", "-C", project or self.project, "--json", *args]
        done = subprocess.run(command, env=self.env, input=stdin, capture_output=True, text=True, check=False)
        if done.returncode:
            raise ForgeError(f"forgectl {' '.join(map(str, args))}: {done.stderr.strip()}")
        return json.loads(done.stdout)

    def prefer(self, yaml: str, project: Path | None = None) -> None:
        write((project or self.project) / ".sf/PREFERENCES.md", f"---\n{yaml}\n---\n")

    def gateway(self, upstream: str) -> str:
        return str(self("gateway", "--anthropic", upstream, "--openai", upstream)["url"])

    @property
    def pid(self) -> int:
        return int((self.home / "forged.lock").read_text().split()[0])
