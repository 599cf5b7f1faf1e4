#!/usr/bin/env python3
"""What the installed plugin adds to the real Claude Code: to its start, and to each call with a history of 1 MB.

Run it where there is only loopback:  unshare -rn sh -c 'ip link set lo up && benches/plugin.py PATH/TO/claude'
"""

import argparse
import random
import socket
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

from rig.conversation import Block
from rig.forge import Forge, write
from rig.measure import Targets
from rig.streams import ToolCall
from rig.traffic import BUSY, source
from rig.upstream import Upstream

HISTORY_BYTES = 1_000_000
# The history is to stay whole, while every call is still weighed and held to a ceiling.
PREFERENCES = f"{BUSY}\ncontext_management: {{compact_by_price: false}}"


def time_one(claude: Path, forge: Forge, calls: int, prompt: str) -> tuple[float, list[float]]:
    """Milliseconds until the first request, and from each reply to the next request."""
    replied: list[float] = []

    def script(_: str, blocks: list[Block]) -> ToolCall | str:
        replied.append(time.perf_counter())
        write(file := forge.project / f"{len(replied)}.txt", "A line.")
        return ToolCall("Read", {"file_path": str(file)}) if len(replied) <= calls else "Done."

    with Upstream(script, window=10**9).serving() as provider:
        env = forge.env | {"ANTHROPIC_BASE_URL": provider.url, "ANTHROPIC_API_KEY": "dummy"}
        env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_AUTO_COMPACT_WINDOW": "1000000"}
        command: list[str | Path] = [claude, "-p", "--permission-mode=dontAsk", "--model=claude-opus-5-6"]
        started = time.perf_counter()
        subprocess.run(command, input=prompt.encode(), cwd=forge.project, env=env, check=True, capture_output=True)
    gaps = [1e3 * (later - earlier) for earlier, later in pairwise(replied)]
    return 1e3 * (replied[0] - started), gaps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("claude", type=Path, help="Claude Code's program")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--ceiling", action="store_true", help="with a ceiling, under which `-p` hears each request")
    args = parser.parse_args()
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Claude Code runs only where there is no network: see --help.")
    claude, history = args.claude.absolute(), source(random.Random(1), HISTORY_BYTES)
    preferences = PREFERENCES if args.ceiling else PREFERENCES.partition("\n")[2]

    with Forge() as alone, Forge(preferences) as forge:
        forge.env["PATH"] += f":{claude.parent}"
        forge("setup", "--yes")
        starts: list[float] = []
        gaps: list[list[float]] = [[], []]
        # The first round fills Claude Code's own caches.
        for _ in range(args.rounds + 1):
            without, with_plugin = (time_one(claude, home, 0, "Hello.")[0] for home in (alone, forge))
            starts.append(with_plugin - without)
        for _ in range(args.rounds):
            for measured, home in zip(gaps, (alone, forge), strict=True):
                measured += time_one(claude, home, 10, history)[1]

    targets = Targets()
    targets.at_most("added to the start", median(starts[1:]), 50, " ms")
    targets.at_most("added to a call", median(gaps[1]) - median(gaps[0]), 10, " ms")
    targets.exit()


if __name__ == "__main__":
    main()
