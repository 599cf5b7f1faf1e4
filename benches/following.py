#!/usr/bin/env python3
"""A daemon that follows 5,000 transcripts of 2 GB: its start, its idling, and the reading of what is new. Linux only.

Every transcript has a call since `setup`, so each has a bookmark to be compared at a start.
"""

import argparse
import json
import statistics
import time
from datetime import UTC, datetime
from pathlib import Path

from rig.forge import Forge, write
from rig.measure import Targets, cpu_ms, memory_mb

STARTS = 11
IDLE_SECONDS = 20
CLOCK_TICK_MS = 10
PROJECTS = 50
RESULT_BYTES = 8_000
LONG_AGO = "2026-01-05T09:00:00Z"


def turn(forge: Forge, session: int, number: int, at: str) -> str:
    """A reply of Claude Code's, and its tool's result."""
    common = {"sessionId": f"s{session}", "cwd": str(forge.project), "timestamp": at}
    usage = {"input_tokens": 3, "cache_read_input_tokens": 20_000 + number, "output_tokens": 50}
    use = {"type": "tool_use", "id": f"t{number}", "name": "Read", "input": {}}
    reply = {"id": f"msg_01{session:011}{number:011}", "model": "claude-sonnet-4-6", "content": [use], "usage": usage}
    result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": "let x = 1;\n" * (RESULT_BYTES // 12)}
    lines = [("assistant", reply), ("user", {"content": [result]})]
    return "".join(
        json.dumps({"type": kind, "uuid": f"{kind}{number}", "message": message} | common) + "\n"
        for kind, message in lines
    )


def go_on(forge: Forge, path: Path, number: int) -> None:
    with path.open("a") as file:
        file.write(turn(forge, int(path.stem), number, datetime.now(UTC).isoformat()))


def timed_ms(forge: Forge, *command: str) -> float:
    started = time.perf_counter()
    forge(*command)
    return (time.perf_counter() - started) * 1e3


def after_a_stop_ms(forge: Forge, *command: str) -> float:
    forge("stop")
    return timed_ms(forge, *command)


def bytes_read(pid: int) -> int:
    return int(Path(f"/proc/{pid}/io").read_text().split()[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transcripts", type=int, default=5000)
    parser.add_argument("--gigabytes", type=float, default=2)
    args, targets = parser.parse_args(), Targets()
    with Forge() as forge:
        turns = int(args.gigabytes * 1e9 / args.transcripts / len(turn(forge, 0, 0, LONG_AGO)))
        folder = forge.user_home / ".claude/projects"
        paths = [folder / f"p{session % PROJECTS}/{session}.jsonl" for session in range(args.transcripts)]
        for session, path in enumerate(paths):
            write(path, "".join(turn(forge, session, number, LONG_AGO) for number in range(turns)))
        forge("setup", "--yes")
        forge("stop")
        for path in paths:
            go_on(forge, path, turns)
        started = time.perf_counter()
        while forge("report")["total"]["calls"] < len(paths) and time.perf_counter() - started < 600:
            pass
        print(f"       reading them all for the first time: {time.perf_counter() - started:.3g} s")

        ready = statistics.median(after_a_stop_ms(forge, "route", "plan-slice") for _ in range(STARTS))
        targets.at_most("first answer, restart", ready, 100, " ms")
        caught_up = statistics.median(after_a_stop_ms(forge, "budget") for _ in range(STARTS))
        print(f"       first answer that waits for every file to be compared: {caught_up:.3g} ms")
        # Threads that have nothing to do end after ten seconds, and take their CPU time out of the sum.
        time.sleep(12)
        before = cpu_ms(forge.pid)
        time.sleep(IDLE_SECONDS)
        targets.at_most(f"CPU in {IDLE_SECONDS} idle seconds", cpu_ms(forge.pid) - before, CLOCK_TICK_MS, " ms")
        targets.at_most("idle memory", memory_mb(forge.pid), 30, " MB")

        times, sizes = [], []
        for number in range(STARTS):
            before = bytes_read(forge.pid)
            go_on(forge, paths[0], turns + 1 + number)
            times.append(timed_ms(forge, "budget"))
            sizes.append(bytes_read(forge.pid) - before)
        print(f"       `budget`, with a new call to read first: {statistics.median(times):.3g} ms")
        targets.at_most("read for each new call", statistics.median(sizes) / 1e3, 100, " KB")
        targets.at_most("calls wrongly booked", abs(forge("report")["total"]["calls"] - len(paths) - STARTS), 0)
    targets.exit()


if __name__ == "__main__":
    main()
