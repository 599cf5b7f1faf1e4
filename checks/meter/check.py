#!/usr/bin/env python3
"""Runs the meters through a fresh Forge for each run, and fails if a figure has slipped from its measured value.

    checks/meter/check.py DATA [--subset] [--run NAME]...

DATA holds `conversations/`, `sessions/`, `people/` and `codex/`, and the meters are in `../meter` beside it. The
binaries come from $FORGE_BIN (default: target/release).
"""

from __future__ import annotations

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rig.forge import Forge
from rig.measure import Targets
from rig.meter import LEAST_CLAIM, hold_claim, meter, real

MAX_SLIP = 0.015
MAX_REFETCHES = 4.5
MAX_COMPACTIONS = 1.5
MAX_LEDGER_ERROR = 0.001
SUBSET_STEP = 9
FOLDERS = {"conversations": ["conversations"], "codex": ["codex"], "claude": ["sessions", "people"]}


@dataclass(frozen=True)
class Run:
    """The bill and the worst recording's are as measured: on all of the recordings, and on the subset."""

    data: str
    flags: str
    bills: tuple[float, float]
    subset_bills: tuple[float, float]
    least_claim: float = LEAST_CLAIM


RUNS = {
    "default": Run("conversations", "", (0.661, 1.21), (0.752, 1.03)),
    "bound": Run("conversations", "--model claude-opus-5-6", (0.616, 1.04), (0.707, 1.03)),
    "bound-keep-counts-all": Run(
        "conversations", "--model claude-opus-5-6 --keep-counts-all", (0.615, 1.04), (0.711, 1.03)
    ),
    "no-pauses": Run("conversations", "--no-pauses", (0.777, 1.04), (0.808, 1.03)),
    "bound-1h": Run("conversations", "--model claude-opus-5-6 --ttl 1h", (0.823, 1.06), (0.841, 1.04)),
    "codex": Run("codex", "--run", (0.783, 1.19), (0.783, 1.19)),
    # Misses that only the longer history has are common there, and go unseen.
    "codex-subscription": Run("codex", "--run --subscription", (0.783, 1.18), (0.783, 1.18), least_claim=0.75),
    "claude": Run("claude", "", (0.753, 1.49), (0.779, 1.05)),
    "claude-subscription": Run("claude", "--subscription", (0.868, 1.06), (0.914, 1.03)),
}


def play(run: Run, data: Path, subset: bool, verbose: bool) -> Any:
    recordings = sorted(path for folder in FOLDERS[run.data] for path in data.glob(f"{folder}/*.gz"))
    meters = data.resolve().parent / "meter"
    if not recordings or not meters.is_dir():
        raise SystemExit(f"expected {FOLDERS[run.data]} in {data}, and the meters in {meters}")
    if run.data == "claude":
        return real(meters / "real", f"{run.flags} {'--subset' * subset}", recordings, verbose)
    step = SUBSET_STEP if subset and run.data == "conversations" else 1
    with Forge() as forge:
        found = meter(meters / "meter", forge, run.flags, recordings[::step], verbose)
        total = forge("report")["total"]
    return found | {"ledger_usd": total["cost_usd"], "claimed_usd": total["saved_usd"]}


def judge(targets: Targets, name: str, run: Run, found: Any, subset: bool) -> None:
    targets.at_most(f"{name}: faults {found['faults']}", sum(found["faults"].values()), 0)
    if found["bill"] is None:
        return
    for figure, measured in zip(("bill", "worst_bill"), run.subset_bills if subset else run.bills, strict=True):
        targets.at_most(f"{name}: {figure}", found[figure], round(measured + MAX_SLIP, 3))
    if run.data == "conversations":
        targets.at_most(f"{name}: re-fetches per 100 calls", found["refetches_per_100_calls"], MAX_REFETCHES)
    else:
        targets.at_most(f"{name}: compactions per 100 calls", found["compactions_per_100_calls"], MAX_COMPACTIONS)
    targets.at_most(f"{name}: the ledger's error", abs(found["ledger_usd"] / found["usd"] - 1), MAX_LEDGER_ERROR)
    hold_claim(targets, name, found["claimed_usd"], found, run.least_claim)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--subset", action="store_true", help="play only some of the longer sets")
    parser.add_argument("--run", action="append", choices=RUNS, help="only this run; may be repeated")
    parser.add_argument("--verbose", action="store_true", help="show each recording's bill, and all of the figures")
    args = parser.parse_args()
    targets = Targets()
    for name in args.run or RUNS:
        found = play(RUNS[name], args.data, args.subset, args.verbose)
        if args.verbose:
            print(json.dumps(found))
        judge(targets, name, RUNS[name], found, args.subset)
    targets.exit()


if __name__ == "__main__":
    main()
