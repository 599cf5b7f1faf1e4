#!/usr/bin/env python3
"""Plays published outcomes through routing with the judge, and fails if cost or solve rate misses its target.

    checks/routing/check.py JUDGE [--subset] [--strategy tiers]

JUDGE is the judge's program. The binaries come from $FORGE_BIN (default: target/release).
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

from rig.forge import BIN
from rig.measure import Targets


@dataclass(frozen=True)
class Limits:
    """Cost per solved unit over the user's own and points of solve rate lost, as means over ladders; and the worst cost."""

    cost: float
    points_lost: float
    dearest_ladder: float


@dataclass(frozen=True)
class Check:
    """The whole run has the targets. The subset's limits stand just beyond its figures, which repeat exactly."""

    flags: str
    whole: Limits
    subset: Limits


CHECKS = {
    "perfect": Check("--check perfect", Limits(0.75, 0.5, 1.10), Limits(0.72, -0.4, 1.01)),
    "imperfect": Check("--check imperfect --rated 0", Limits(0.80, 2, 1.10), Limits(0.67, 2.1, 1.01)),
    "unrated": Check("--check unrated", Limits(0.86, 1, 1.10), Limits(0.86, 1.2, 1.01)),
}
WHOLE, SUBSET = "--seeds 1 2 3", "--seeds 1 --units 150"


def play(judge: Path, ladder: str, flags: str, strategy: str) -> Any:
    """What Forge's choices came to on one ladder."""
    command = [sys.executable, str(judge), ladder, *flags.split()]
    if strategy != "measured":
        models = ladders(judge)[ladder]["models"][:-1]
        routing = {"enabled": True, "strategy": strategy, "tier_models": {"light": models[0], "standard": models[-1]}}
        command += ["--preferences", json.dumps({"dynamic_routing": routing})]
    # Each unit waits for the disk twice.
    env = {"PATH": f"{BIN}:{os.environ['PATH']}"} | ({"TMPDIR": "/dev/shm"} if os.access("/dev/shm", os.W_OK) else {})
    return json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)["forge"]


def ladders(judge: Path) -> Any:
    return json.loads((judge.parent / "data/ladders.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("judge", type=Path)
    parser.add_argument("--subset", action="store_true", help=f"{SUBSET}, in place of {WHOLE}")
    parser.add_argument("--strategy", choices=["measured", "tiers"], default="measured", help="tiers has no targets")
    args = parser.parse_args()
    targets, names = Targets(), list(ladders(args.judge))
    for name, check in CHECKS.items():
        flags = f"{check.flags} {SUBSET if args.subset else WHOLE}"
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            runs = [pool.submit(play, args.judge, ladder, flags, args.strategy) for ladder in names]
        found = [run.result() for run in runs]
        for ladder, one in zip(names, found, strict=True):
            print(f"       {name}, {ladder}: cost {one['cost']:.2f}, {one['points']:+.1f} points")
        costs, points = [one["cost"] for one in found], mean(one["points"] for one in found)
        if args.strategy == "measured":
            limits = check.subset if args.subset else check.whole
            targets.at_most(f"{name}: cost per solved unit", mean(costs), limits.cost)
            targets.at_most(f"{name}: points lost", -points, limits.points_lost)
            targets.at_most(f"{name}: the dearest ladder", max(costs), limits.dearest_ladder)
        else:
            print(f"       {name}: cost {mean(costs):.2f}, {points:+.1f} points, dearest ladder {max(costs):.2f}")
    targets.exit()


if __name__ == "__main__":
    main()
