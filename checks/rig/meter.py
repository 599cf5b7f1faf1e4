"""The meter, a program that bills recorded conversations directly and through Forge."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from .forge import BIN, Forge, free_port
from .measure import Targets

# What Forge claims, over the true saving.
LEAST_CLAIM, MOST_CLAIM = 0.80, 1.05
AGENTS = Path(
    os.environ.get("FORGE_AGENTS") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "forge-agents")
)


def meter(program: Path, forge: Forge, flags: str, recordings: list[Path], verbose: bool = False) -> Any:
    """Its result. With `--run` among the flags it starts each recording itself; else it is given a gateway's URL."""
    port = free_port()
    way = [] if "--run" in flags.split() else ["--gateway", forge.gateway(f"http://127.0.0.1:{port}")]
    command: list[str | Path] = [sys.executable, program.resolve(), *way, "--port", str(port), *flags.split()]
    command += [path.resolve() for path in recordings]
    return result_of(command, forge.project, forge.env, verbose)


def real(program: Path, flags: str, recordings: list[Path], verbose: bool = False) -> Any:
    """The same through the real Claude Code that `checks/agents/run` installs, in a home and a network of its own."""
    command: list[str | Path] = [sys.executable, program.resolve(), "--claude", AGENTS / "node_modules/.bin/claude"]
    command += [*flags.split(), *(path.resolve() for path in recordings)]
    return result_of(command, Path.cwd(), {"PATH": f"{BIN}:{os.environ['PATH']}", "HOME": str(Path.home())}, verbose)


def result_of(command: list[str | Path], folder: Path, env: dict[str, str], verbose: bool) -> Any:
    errors = None if verbose else subprocess.PIPE
    done = subprocess.run(command, cwd=folder, env=env, check=False, text=True, stdout=subprocess.PIPE, stderr=errors)
    if not done.stdout:
        sys.exit(f"the meter gave no result:\n{done.stderr or ''}")
    return json.loads(done.stdout)


def hold_claim(targets: Targets, name: str, claimed_usd: float, found: Any, least: float = LEAST_CLAIM) -> None:
    """Holds what Forge says is saved to what the meter found."""
    ratio = claimed_usd / (found["direct_usd"] - found["usd"])
    targets.at_most(f"{name}: claimed over true saving", ratio, MOST_CLAIM)
    targets.at_least(f"{name}: claimed over true saving", ratio, least)
