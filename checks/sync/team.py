"""What the tests share: one server, a database for each test, and machines that have a clone of one repository."""

import atexit
import contextlib
import functools
import json
import os
import signal
import subprocess
import unittest
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

from rig.forge import Forge
from rig.postgres import REMOTE, Postgres, clone, wait_for
from rig.traffic import KEY
from rig.upstream import Upstream

ROUTED = "dynamic_routing: {enabled: true}"
GRANTS = "GRANT USAGE ON SCHEMA forge TO bob; GRANT EXECUTE ON FUNCTION forge.exchange TO bob;"


@functools.cache
def server() -> Postgres:
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(Postgres("fsync=off"))


def spend(forge: Forge, dollars: float, *flags: str, ok: bool = True, unit: str = "") -> None:
    run = forge("start", "execute-task", *([unit] if unit else []), "--reserve", "0", *flags)["run"]
    forge("finish", run, "--ok" if ok else "--failed", "--cost", str(dollars))


def call(url: str, prompt: str = "Say hello.") -> int:
    """The status of a call through a gateway."""
    body = {"model": "claude-sonnet-4-6", "max_tokens": 200, "messages": [{"role": "user", "content": prompt}]}
    headers = {"content-type": "application/json", "anthropic-version": "2023-06-01", "x-api-key": KEY}
    try:
        request = urllib.request.Request(f"{url}/v1/messages", json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request, timeout=90) as response:
            response.read()
            return int(response.status)
    except urllib.error.HTTPError as refusal:
        with refusal:
            return refusal.code


def total(forge: Forge, *flags: str) -> float:
    return round(float(forge("report", *flags)["total"]["cost_usd"]), 9)


def rows(forge: Forge, by: str, *flags: str) -> dict[str, float]:
    return {row["name"]: row["cost_usd"] for row in forge("report", "--by", by, *flags)["rows"]}


def learned(forge: Forge) -> dict[str, Any]:
    history = forge("history")
    return {part: history[part] for part in ("windows", "feedback")}


def sync(*machines: Forge) -> None:
    """Afterwards each knows all that the others did."""
    for forge in (*machines, *machines[:-1]):
        forge("sync")


def kill(forge: Forge) -> None:
    forge("status")
    status = Path(f"/proc/{forge.pid}/status")
    os.kill(forge.pid, signal.SIGKILL)

    def is_gone() -> bool:
        with contextlib.suppress(OSError):
            # Its sockets stay open until its last thread has ended.
            return {"State:\tZ (zombie)", "Threads:\t1"} <= set(status.read_text().splitlines())
        return True

    wait_for(is_gone)


def skew(forge: Forge, offset: str) -> None:
    """Sets the clock of its next daemon, by an offset such as +3h."""
    preload = subprocess.check_output(["faketime", "-m", "-f", "+0", "printenv", "LD_PRELOAD"], text=True).strip()
    forge.env |= {"LD_PRELOAD": preload, "FAKETIME": offset, "FAKETIME_DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1"}


class TeamTest(unittest.TestCase):
    maxDiff = None

    def setUp(self) -> None:
        self.server = server()
        self.database = self.server.database()
        self.url = self.server.url(self.database)

    def machine(self, name: str = "", *, url: str = "", remote: str = REMOTE, preferences: str = ROUTED) -> Forge:
        """One with a name has joined."""
        forge = self.enterContext(Forge(preferences))
        if remote:
            clone(forge, remote)
        if name:
            forge("sync", url or self.url, "--machine", name)
        return forge

    def teammate(self, name: str) -> Forge:
        self.sql(GRANTS, "ann")
        return self.machine(name, url=self.server.url(self.database, "bob"))

    def provider(self, pause: float = 0) -> Upstream:
        return self.enterContext(Upstream(lambda *_: "Hello.", pause=pause).serving())

    def sql(self, text: str, role: str = "admin") -> str:
        return self.server.sql(text, self.database, role)
