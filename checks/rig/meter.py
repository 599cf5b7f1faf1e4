"""The meter, a program that bills recorded conversations directly and through Forge."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from .forge import Forge, free_port
from .measure import Targets

# How far a saving that Forge states may lie above and below the meter's, as a share of the direct cost.
MAX_OVERSTATED, MAX_UNDERSTATED = 0.03, 0.08


def meter(program: Path, forge: Forge, flags: str, recordings: list[Path], verbose: bool = False) -> Any:
    """Its result. With `--run` among the flags it starts each recording itself; else it is given a gateway's URL."""
    port = free_port()
    way = [] if "--run" in flags.split() else ["--gateway", forge.gateway(f"http://127.0.0.1:{port}")]
    command: list[str | Path] = [sys.executable, program.resolve(), *way, "--port", str(port), *flags.split()]
    command += [path.resolve() for path in recordings]
    errors = None if verbose else subprocess.PIPE
    done = subprocess.run(
        command, cwd=forge.project, env=forge.env, check=False, text=True, stdout=subprocess.PIPE, stderr=errors
    )
    if not done.stdout:
        sys.exit(f"the meter gave no result:\n{done.stderr or ''}")
    return json.loads(done.stdout)


def hold_to_meter(targets: Targets, name: str, stated: float, bill: float) -> None:
    """`stated` is the share that Forge says is saved, and `bill` the meter's."""
    targets.at_most(f"{name}: saving overstated by", stated - (1 - bill), MAX_OVERSTATED)
    targets.at_most(f"{name}: saving understated by", (1 - bill) - stated, MAX_UNDERSTATED)
