#!/usr/bin/env python3
"""Has the continuity judge score the notes and recall through the real Claude Code, and fails below the targets.

    checks/notes/check.py DATA [--subset]

DATA holds `sessions/` and `people/`. The binaries come from $FORGE_BIN (default: target/release), and Claude Code from
$FORGE_AGENTS, where `checks/agents/run` installs it.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
from pathlib import Path

from rig.forge import BIN
from rig.measure import Targets

AT_LEAST = {"in_notes": 0.70, "recalled": 0.42, "by_name": 0.95, "either": 0.82, "rules": 0.95, "answers": 0.90}
SUBSET_AT_LEAST = AT_LEAST | {"in_notes": 0.79, "recalled": 0.48, "by_name": 0.97, "either": 0.84}
MOST_TOKENS = {"notes_tokens": 3334, "reply_tokens": 2000}
SUBSET_STEP = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--judge", type=Path, help="the judge's program (default: DATA/../continuity/judge)")
    parser.add_argument("--subset", action="store_true", help=f"play one session in {SUBSET_STEP}")
    args = parser.parse_args()
    judge = args.judge or args.data.resolve().parent / "continuity/judge"
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    claude = Path(os.environ.get("FORGE_AGENTS", cache / "forge-agents"), "node_modules/.bin/claude")
    sets = {name: sorted(args.data.glob(f"{name}/*.gz")) for name in ("sessions", "people")}
    if not all(sets.values()) or not judge.is_file() or not claude.is_file():
        parser.error(f"expected recordings in {args.data}, the judge at {judge} and Claude Code at {claude}")
    if args.subset:
        sets = {"subset": [path for paths in sets.values() for path in paths[::SUBSET_STEP]]}
    targets = Targets()
    for name, paths in sets.items():
        env = {"PATH": f"{BIN}:{os.environ['PATH']}"}
        done = subprocess.run([judge, "--claude", claude, *paths], env=env, stdout=subprocess.PIPE, check=True)
        found = json.loads(done.stdout)
        print(name, found["counts"], "notes", found["notes_tokens"])
        for score, least in (SUBSET_AT_LEAST if args.subset else AT_LEAST).items():
            targets.at_least(f"{name}: {score}", found[score], least)
        for size, most in MOST_TOKENS.items():
            targets.at_most(f"{name}: {size}", found[size]["max"], most)
        targets.at_most(f"{name}: misattributed", found["misattributed"], 0)
    targets.exit()


if __name__ == "__main__":
    main()
