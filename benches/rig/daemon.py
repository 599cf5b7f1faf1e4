"""A private Forge, and what a process uses. Linux only."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

BIN = Path(os.environ.get("FORGE_BIN", Path(__file__).parents[2] / "target/release")).resolve()


class Forge:
    def __init__(self, root: Path) -> None:
        self.root, self.home, self.project = root, root / "forge", root / "project"
        self.env = {"HOME": str(root), "FORGE_HOME": str(self.home)}
        self.prepare(self.project)

    @staticmethod
    def prepare(project: Path) -> None:
        """Routing on, and a ceiling, so that every call is admitted against the ledger."""
        (project / ".sf").mkdir(parents=True)
        (project / ".sf/PREFERENCES.md").write_text(
            "---\nbudget_ceiling: 100000000\ndynamic_routing: {enabled: true}\n---\n"
        )

    def ctl(self, *args: str, project: Path | None = None) -> Any:
        command = [str(BIN / "forgectl"), "-C", str(project or self.project), "--json", *args]
        return json.loads(subprocess.run(command, env=self.env, check=True, stdout=subprocess.PIPE).stdout)

    def gateway(self, upstream: str) -> str:
        return str(self.ctl("gateway", "--anthropic", upstream, "--openai", upstream)["url"])

    @property
    def pid(self) -> int:
        return int((self.home / "forged.lock").read_text().split()[0])


@contextmanager
def private_forge() -> Iterator[Forge]:
    # A benchmark that is told to end must still stop what it started.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory(prefix="forge") as root:
        forge = Forge(Path(root))
        try:
            yield forge
        finally:
            forge.ctl("stop")


def memory_mb(pid: int, field: str = "VmRSS") -> float:
    """Of the process and its descendants. `VmHWM` is the peak."""
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith(field))
    children = (child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split())
    return int(line.split()[1]) * 1024 / 1e6 + sum(memory_mb(int(child), field) for child in children)


def cpu_ms(pid: int) -> float:
    """Of the process's living threads."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e6


def disk_mb(folder: Path) -> float:
    used = subprocess.run(["du", "-sk", str(folder)], capture_output=True, text=True, check=False).stdout
    return int(used.split()[0]) * 1024 / 1e6


def percentile(samples: list[float], share: float) -> float:
    return sorted(samples)[min(len(samples) - 1, int(share * len(samples)))]


class Targets:
    """Prints each figure beside its target, and exits with 1 if any is missed."""

    def __init__(self) -> None:
        self.missed = False

    def at_most(self, name: str, value: float, limit: float, unit: str = "") -> None:
        self.missed |= value > limit
        print(
            f"{'ok    ' if value <= limit else 'MISSED'} {name}: {value:.3g}{unit} (at most {limit:g}{unit})",
            flush=True,
        )

    def exit(self) -> None:
        sys.exit(self.missed)
