"""Whether memory and disk level off over 100,000 gateway calls, with default limits."""

from __future__ import annotations

import argparse
import itertools
from concurrent.futures import ThreadPoolExecutor

from rig.agent import Client, conversation
from rig.daemon import Targets, disk_mb, memory_mb, private_forge
from rig.provider import provider

STEPS = 10
SESSIONS = 4
# Conversations of about 50 calls, whose results are all distinct.
CONVERSATION_BYTES, TURN_BYTES = 400_000, 8_000
# The most that the last fifth of the run may exceed the fifth before it.
GROWTH = 1.1
# sled frees space in bursts, so its size swings more.
STORE_GROWTH = 1.25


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
    with provider() as upstream, private_forge() as forge, ThreadPoolExecutor(SESSIONS) as pool:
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
        targets.at_most("calls not in the ledger", abs(done - forge.ctl("report")["total"]["calls"]), 0)
    for name, sizes in [("memory", memory), ("disk", disk)]:
        targets.at_most(f"{name}, last fifth over the one before", max(sizes[-2:]) / max(sizes[-4:-2]), GROWTH)
    targets.at_most("the store, last fifth over the one before", max(stores[-2:]) / max(stores[-4:-2]), STORE_GROWTH)
    targets.exit()


if __name__ == "__main__":
    main()
