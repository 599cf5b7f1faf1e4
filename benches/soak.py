"""Whether memory and disk level off over 100,000 gateway calls, with default limits."""

import argparse
import itertools
from concurrent.futures import ThreadPoolExecutor

from rig.forge import Forge
from rig.measure import Targets, disk_mb, memory_mb
from rig.traffic import BUSY, Client, conversation
from rig.upstream import timed

STEPS = 10
SESSIONS = 4
# Conversations of about 50 calls, whose results are all distinct.
CONVERSATION_BYTES, TURN_BYTES = 400_000, 8_000
# The most that a peak may exceed the peak of the stretch before it.
GROWTH = 1.1
# sled frees space in bursts, so its size swings too much for a trend. Its rows are capped, and take about 6 MB.
MAX_STORE_MB = 60
MAX_MEMORY_MB = 120


def session(url: str, first: int, calls: int) -> None:
    client = Client(url)
    bodies = (
        body for number in itertools.count(first) for body in conversation(number, TURN_BYTES, CONVERSATION_BYTES)
    )
    for body in itertools.islice(bodies, calls):
        client.call(body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    calls, targets = parser.parse_args().calls, Targets()
    memory, disk, stores, share = [], [], [], calls // STEPS // SESSIONS
    with timed() as upstream, Forge(BUSY) as forge, ThreadPoolExecutor(SESSIONS) as pool:
        url = forge.gateway(upstream)
        for step in range(STEPS):
            firsts = [(step * SESSIONS + index) * calls for index in range(SESSIONS)]
            list(pool.map(lambda first: session(url, first, share), firsts))
            memory.append(memory_mb(forge.pid))
            disk.append(disk_mb(forge.home))
            stores.append(store := disk_mb(forge.home / "store"))
            done = (step + 1) * share * SESSIONS
            print(
                f"{done:7} calls: memory {memory[-1]:4.0f} MB, disk {disk[-1]:4.0f} MB, of which the store {store:4.0f} MB",
                flush=True,
            )
        targets.at_most("calls not in the ledger", abs(done - forge("report")["total"]["calls"]), 0)
    # Results fill their cap and are thinned out every 40,000 calls or so, and each stretch must hold such a peak.
    for name, sizes, steps in [("memory", memory, 2), ("disk", disk, 4)]:
        growth = max(sizes[-steps:]) / max(sizes[-2 * steps : -steps])
        targets.at_most(f"{name}, peak of the last {steps} readings over the {steps} before", growth, GROWTH)
    targets.at_most("memory's peak", max(memory), MAX_MEMORY_MB, " MB")
    targets.at_most("the store's peak", max(stores), MAX_STORE_MB, " MB")
    targets.exit()


if __name__ == "__main__":
    main()
