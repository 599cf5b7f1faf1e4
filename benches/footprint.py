"""How fast the daemon starts, what it uses when idle, and its memory with 64 sessions streaming."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from rig.forge import Forge
from rig.measure import Targets, cpu_ms, memory_mb
from rig.traffic import BUSY, Client, conversation
from rig.upstream import timed

STARTS = 11
IDLE_SECONDS = 20
# The least CPU time that `ps` and `top` can show.
CLOCK_TICK_MS = 10
SESSIONS = 64
# Each session grows to this size, in turns of this size, and each reply streams for a second.
SESSION_BYTES, TURN_BYTES = 600_000, 20_000


def first_answer_ms(forge: Forge) -> float:
    forge("stop")
    started = time.perf_counter()
    forge("route", "plan-slice", "--model", "claude-opus-5-6")
    return (time.perf_counter() - started) * 1e3


def fresh_start_ms() -> float:
    with Forge(BUSY) as forge:
        return first_answer_ms(forge)


def session(url: str, number: int) -> None:
    client = Client(f"{url}/~session=s{number}")
    for body in conversation(number, TURN_BYTES, SESSION_BYTES):
        client.call(body)


def main() -> None:
    targets = Targets()
    targets.at_most("first answer, new home", statistics.median(fresh_start_ms() for _ in range(STARTS)), 100, " ms")
    with timed(words=45, pause=0.02) as upstream, Forge(BUSY) as forge:
        url = forge.gateway(upstream)
        targets.at_most(
            "first answer, restart", statistics.median(first_answer_ms(forge) for _ in range(STARTS)), 100, " ms"
        )
        forge("start", "plan-slice", "--model", "claude-opus-5-6")
        forge("finish", "--ok", "--cost", "1")
        # Threads that have nothing to do end after ten seconds, and take their CPU time out of the sum.
        time.sleep(12)
        before = cpu_ms(forge.pid)
        time.sleep(IDLE_SECONDS)
        targets.at_most(f"CPU in {IDLE_SECONDS} idle seconds", cpu_ms(forge.pid) - before, CLOCK_TICK_MS, " ms")
        targets.at_most("idle memory", memory_mb(forge.pid), 30, " MB")

        with ThreadPoolExecutor(SESSIONS) as pool:
            list(pool.map(lambda number: session(url, number), range(SESSIONS)))
        targets.at_most(f"peak memory, {SESSIONS} sessions streaming", memory_mb(forge.pid, "VmHWM"), 200, " MB")
    targets.exit()


if __name__ == "__main__":
    main()
