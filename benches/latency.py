"""The latency that Forge and its peers add to a call. Run it through `benches/peers`, which isolates it."""

import argparse
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import proxies
from rig.forge import Forge
from rig.measure import Targets, memory_mb, percentile
from rig.traffic import BUSY, Client, conversation
from rig.upstream import timed

# By request size: the bytes that a turn adds, and the number of conversations.
SIZES = {100_000: (2_500, 20), 1_000_000: (10_000, 8)}
# Each conversation grows from nothing. Its calls within this share of the size are timed.
NEAR = 0.2
PEERS = ("headroom", "litellm")


def measure(urls: dict[str, str], size: int, share: float, model: str) -> dict[str, list[float]]:
    turn_bytes, conversations = SIZES[size]
    samples: dict[str, list[float]] = defaultdict(list)
    for number in range(max(1, round(conversations * share))):
        for index, (name, url) in enumerate(urls.items()):
            client = Client(url)
            for body in conversation(size + 100 * number + index, turn_bytes, int(size * (1 + NEAR)), model):
                took = client.call(body)
                if len(body) >= size * (1 - NEAR):
                    samples[name].append(took)
    return samples


def report(size: int, samples: dict[str, list[float]], pids: dict[str, int], targets: Targets) -> None:
    direct = percentile(samples.pop("direct"), 0.5)
    added = {name: [percentile(times, share) - direct for share in (0.5, 0.99)] for name, times in samples.items()}
    print(f"\n{size // 1000} KB, {len(samples['forge'])} calls each; a direct call takes {direct:.2f} ms")
    for name, (median, p99) in added.items():
        print(f"  {name:22} adds {median:7.2f} ms, p99 {p99:7.2f} ms, holds {memory_mb(pids[name]):4.0f} MB")
    for index, (label, limit) in enumerate([("median", 1 / 8), ("p99", 1 / 4)]):
        print(f"  Forge over nginx, {label}: {added['forge'][index] / added['nginx'][index]:.1f}")
        if other := added.get("other forge"):
            print(f"  Forge over the other Forge, {label}: {added['forge'][index] / other[index]:.2f}")
        if others := [times[index] for name, times in added.items() if name.startswith(PEERS)]:
            targets.at_most(f"Forge over the faster peer, {label}", added["forge"][index] / min(others), limit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("installed", type=Path, help="holds the virtual environments `headroom` and `litellm`")
    parser.add_argument("--share", type=float, default=1, help="run this share of the conversations")
    parser.add_argument("--only", action="append", help="start nginx and only these peers")
    parser.add_argument("--model", default="claude-sonnet-4-6", help="claude-opus-5-6 binds its thinking")
    parser.add_argument("--beside", type=Path, help="also time the Forge whose binaries are in this folder")
    args, targets = parser.parse_args(), Targets()
    with ExitStack() as stack:
        upstream, forge = stack.enter_context(timed()), stack.enter_context(Forge(BUSY))
        urls = {"direct": upstream, "forge": forge.gateway(upstream)}
        pids = {"forge": forge.pid}
        if args.beside:
            other = stack.enter_context(Forge(BUSY, binaries=args.beside.resolve()))
            urls["other forge"], pids["other forge"] = other.gateway(upstream), other.pid
        for name, (command, port, env) in proxies.commands(args.installed, forge.root, upstream).items():
            if args.only is None or name in [*args.only, "nginx"]:
                pids[name] = stack.enter_context(proxies.serving(command, forge.root, port, env))
                urls[name] = f"http://127.0.0.1:{port}" + ("/anthropic" if name.endswith("pass-through") else "")
        for size in SIZES:
            report(size, measure(urls, size, args.share, args.model), pids, targets)
        total, stored = forge("report")["total"], sum(1 for _ in (forge.home / "results").rglob("*"))
        print(f"\nForge booked {total['calls']} calls, and has {stored} files of masked results")
    targets.exit()


if __name__ == "__main__":
    main()
