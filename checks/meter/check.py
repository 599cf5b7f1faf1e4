#!/usr/bin/env python3
"""Runs the meter through a fresh Forge for each of the four runs, and compares the results with their targets.

    checks/meter/check.py DATA [--every N] [--run NAME]...

DATA holds `conversations/`. The binaries come from $FORGE_BIN (default: target/release).
"""

from __future__ import annotations

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BIN = Path(os.environ.get("FORGE_BIN", Path(__file__).parents[2] / "target/release")).resolve()
MAX_REFETCHES = 4.5
MAX_LEDGER_ERROR = 0.001
MAX_ESTIMATE_ERROR = 0.05
# The total depends on which conversations are long, so a subset only has to show a clear saving.
SUBSET_BILL = 0.95


@dataclass(frozen=True)
class Run:
    flags: tuple[str, ...]
    bill: float
    worst_bill: float


RUNS = {
    "default": Run((), 0.68, 1.12),
    "bound": Run(("--model", "claude-opus-5-6"), 0.66, 1.15),
    "no-pauses": Run(("--no-pauses",), 0.78, 1.05),
    "bound-1h": Run(("--model", "claude-opus-5-6", "--ttl", "1h"), 0.85, 1.12),
}


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def measure(meter: Path, run: Run, recordings: list[Path], verbose: bool) -> tuple[Any, Any]:
    """What the meter found, and the total of Forge's report."""
    with tempfile.TemporaryDirectory(prefix="forge") as root:
        project = Path(root, "project")
        project.mkdir()

        def forgectl(*args: str) -> Any:
            command = [str(BIN / "forgectl"), "-C", str(project), "--json", *args]
            env = {"HOME": root, "FORGE_HOME": f"{root}/forge"}
            return json.loads(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout)

        port = free_port()
        upstream = f"http://127.0.0.1:{port}"
        try:
            url = forgectl("gateway", "--anthropic", upstream, "--openai", upstream)["url"]
            command = [sys.executable, str(meter), "--gateway", url, "--port", str(port), *run.flags]
            command += map(str, recordings)
            errors = None if verbose else subprocess.PIPE
            done = subprocess.run(command, check=False, text=True, stdout=subprocess.PIPE, stderr=errors)
            if not done.stdout:
                sys.exit(f"the meter gave no result:\n{done.stderr or ''}")
            return json.loads(done.stdout), forgectl("report")["total"]
        finally:
            forgectl("stop")


def judge(name: str, found: Any, total: Any, bill: float) -> bool:
    """Prints each figure beside its target, and says whether all are met."""
    if found["bill"] is None or found["faults"]:
        print(f"{name:10} MISSED  faults: {found['faults']}")
        return False
    cost, saved = total["cost_usd"], total["saved_usd"]
    estimate = saved / (cost + saved)
    figures = [
        ("bill", found["bill"], bill),
        ("worst_bill", found["worst_bill"], RUNS[name].worst_bill),
        ("refetches per 100 calls", found["refetches_per_100_calls"], MAX_REFETCHES),
        ("ledger's error", abs(cost / found["usd"] - 1), MAX_LEDGER_ERROR),
        (f"error of the estimated saving, {estimate:.3f}", abs(estimate - (1 - found["bill"])), MAX_ESTIMATE_ERROR),
    ]
    for figure, value, limit in figures:
        print(f"{name:10} {'ok' if value <= limit else 'MISSED':7} {figure}: {value:.3f} (at most {limit})")
    print(f"{name:10} {'':7} ${found['usd']:.2f}, tokens {found['input_tokens']}, hit rate {found['cache_hit_rate']}")
    return all(value <= limit for _, value, limit in figures)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--meter", type=Path, help="the meter's program (default: DATA/../meter/meter)")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="play every Nth conversation")
    parser.add_argument("--run", action="append", choices=RUNS, help="only this run; may be repeated")
    parser.add_argument("--verbose", action="store_true", help="show each conversation's bill")
    args = parser.parse_args()
    meter = args.meter or args.data.resolve().parent / "meter/meter"
    recordings = sorted(args.data.glob("conversations/*.gz"))[:: max(1, args.every)]
    if not recordings or not meter.is_file():
        parser.error(f"expected recordings in {args.data}/conversations and the meter at {meter}")
    met = True
    for name in args.run or RUNS:
        found, total = measure(meter, RUNS[name], recordings, args.verbose)
        met &= judge(name, found, total, RUNS[name].bill if args.every <= 1 else SUBSET_BILL)
        sys.stdout.flush()
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
