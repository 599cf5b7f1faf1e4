#!/usr/bin/env python3
"""Runs the meter through a fresh Forge for each run, and fails if a bill has slipped from its measured figure.

    checks/meter/check.py DATA [--subset] [--run NAME]...

DATA holds `conversations/` and `sessions/`. The binaries come from $FORGE_BIN (default: target/release).
"""

from __future__ import annotations

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rig.forge import Forge
from rig.measure import Targets
from rig.meter import hold_to_meter, meter

MAX_SLIP = 0.02
MAX_REFETCHES = 4.5
MAX_COMPACTIONS = 1.3
MAX_LEDGER_ERROR = 0.001
SUBSET_STEP = 9


@dataclass(frozen=True)
class Run:
    """The bills are as measured: on all of the conversations, and on the subset."""

    flags: str
    bill: float
    subset_bill: float
    worst_bill: float


@dataclass(frozen=True)
class Sessions:
    """Whole sessions under `forgectl run`, with every lever. Forge learns from the earlier ones, so none is left out."""

    flags: str
    most: float
    worst_bill: float


RUNS = {
    "default": Run("", 0.660, 0.744, 1.12),
    "bound": Run("--model claude-opus-5-6", 0.626, 0.691, 1.15),
    "bound-keep-counts-all": Run("--model claude-opus-5-6 --keep-counts-all", 0.626, 0.695, 1.15),
    "no-pauses": Run("--no-pauses", 0.777, 0.809, 1.05),
    "bound-1h": Run("--model claude-opus-5-6 --ttl 1h", 0.846, 0.830, 1.12),
}
SESSIONS = {
    "sessions-key": Sessions("", 0.74, 1.08),
    "sessions-keep-counts-all": Sessions("--keep-counts-all", 0.74, 1.08),
    "sessions-subscription": Sessions("--subscription", 0.86, 1.05),
}


def judge(targets: Targets, name: str, found: Any, total: Any, bill: float, worst_bill: float) -> None:
    targets.at_most(f"{name}: faults {found['faults']}", sum(found["faults"].values()), 0)
    if found["bill"] is None:
        return
    cost, saved = total["cost_usd"], total["saved_usd"]
    targets.at_most(f"{name}: bill", found["bill"], bill)
    targets.at_most(f"{name}: worst bill", found["worst_bill"], worst_bill)
    if name in SESSIONS:
        targets.at_most(f"{name}: compactions per 100 calls", found["compactions_per_100_calls"], MAX_COMPACTIONS)
    else:
        targets.at_most(f"{name}: re-fetches per 100 calls", found["refetches_per_100_calls"], MAX_REFETCHES)
    targets.at_most(f"{name}: the ledger's error", abs(cost / found["usd"] - 1), MAX_LEDGER_ERROR)
    hold_to_meter(targets, name, saved / (cost + saved), found["bill"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--meter", type=Path, help="the meter's program (default: DATA/../meter/meter)")
    parser.add_argument("--subset", action="store_true", help=f"play one conversation in {SUBSET_STEP}")
    parser.add_argument("--run", action="append", choices=[*RUNS, *SESSIONS], help="only this run; may be repeated")
    parser.add_argument("--verbose", action="store_true", help="show each conversation's bill")
    args = parser.parse_args()
    program = args.meter or args.data.resolve().parent / "meter/meter"
    conversations = sorted(args.data.glob("conversations/*.gz"))[:: SUBSET_STEP if args.subset else 1]
    sessions = sorted(args.data.glob("sessions/*.gz"))
    if not conversations or not sessions or not program.is_file():
        parser.error(f"expected recordings in {args.data}/conversations and sessions, and the meter at {program}")
    targets = Targets()
    for name in args.run or [*RUNS, *SESSIONS]:
        run = RUNS.get(name) or SESSIONS[name]
        if isinstance(run, Sessions):
            flags, recordings, most = f"--run --model claude-opus-5-6 {run.flags}", sessions, run.most
        else:
            measured = run.subset_bill if args.subset else run.bill
            flags, recordings, most = run.flags, conversations, round(measured + MAX_SLIP, 3)
        with Forge() as forge:
            found = meter(program, forge, flags, recordings, args.verbose)
            total = forge("report")["total"]
        judge(targets, name, found, total, most, run.worst_bill)
    targets.exit()


if __name__ == "__main__":
    main()
