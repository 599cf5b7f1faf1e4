#!/usr/bin/env python3
"""Checks `forgectl replay` on real data: its token totals against a separate count, and its saving against a meter's.

DATA holds `transcripts/` and `conversations/`. METER is the folder of the meter, which bills the conversations
through a real gateway. The binaries come from $FORGE_BIN (default: target/release).
"""

from __future__ import annotations

import argparse
import gzip
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Forge = Callable[..., Json]

FORGECTL = Path(os.environ.get("FORGE_BIN", Path(__file__).parents[2] / "target/release")).resolve() / "forgectl"
MOST_POINTS = 3.0
MODELS = ["claude-sonnet-4-6", "claude-opus-5-6"]


@contextmanager
def fresh_forge() -> Iterator[Forge]:
    with tempfile.TemporaryDirectory() as home:

        def forge(*arguments: str | Path) -> Json:
            environment = {"HOME": home, "FORGE_HOME": f"{home}/forge"}
            printed = subprocess.check_output([FORGECTL, "--json", *arguments], cwd=home, env=environment)
            return dict(json.loads(printed))

        try:
            yield forge
        finally:
            forge("stop")


def recorded_tokens(path: Path) -> Counter[str]:
    """Input, cache reads, cache writes and output, with each reply counted once."""
    raw = path.read_bytes()
    replies: dict[object, list[int]] = {}
    for number, text in enumerate((gzip.decompress(raw) if path.suffix == ".gz" else raw).splitlines()):
        line = json.loads(text)
        message, payload = line.get("message", {}), line.get("payload", {})
        if line["type"] == "assistant" and message["model"] != "<synthetic>":
            keys = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"]
            replies[message["id"]] = [message["usage"].get(key, 0) for key in keys]
        elif line["type"] == "message" and message["role"] == "assistant":
            replies[number] = [message["usage"][key] for key in ("input", "cacheRead", "cacheWrite", "output")]
        elif payload.get("type") == "token_count" and payload["info"]:
            # Replay adds up the single calls, so this takes Codex's own running total.
            total = payload["info"]["total_token_usage"]
            cached = total["cached_input_tokens"]
            replies["total"] = [total["input_tokens"] - cached, cached, 0, total["output_tokens"]]
    sums = map(sum, zip(*replies.values(), strict=True))
    return Counter(dict(zip(("input", "cache_read", "cache_write", "output"), sums, strict=True)))


def totals_agree(transcripts: list[Path]) -> bool:
    agree = bool(transcripts)
    with fresh_forge() as forge:
        for path in transcripts:
            usage, expected = Counter(forge("replay", path)["usage"]), recorded_tokens(path)
            usage["cache_write"] += usage.pop("cache_write_long")
            print(f"{path.name:44} {expected.total():>11,} tokens", "equal" if usage == expected else f"BUT {usage}")
            agree &= usage == expected
    return agree


def metered(meter: Path, conversations: list[Path], model: str) -> Json:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    with fresh_forge() as forge:
        url = forge("gateway", "--anthropic", f"http://127.0.0.1:{port}")["url"]
        command = [sys.executable, meter / "meter", "--gateway", url, "--port", port, "--model", model, *conversations]
        return dict(json.loads(subprocess.run(command, capture_output=True, check=False).stdout))


def saving_agrees(meter: Path, conversations: list[Path], model: str) -> bool:
    measured = metered(meter, conversations, model)
    with fresh_forge() as forge:
        replayed = forge("replay", "--model", model, *conversations)
    ours, theirs = 100 * float(replayed["saved_share"]), 100 * (1 - float(measured["bill"]))
    refetches = 100 * replayed["refetches"] / replayed["calls"]
    print(f"{model}: replay saves {ours:.1f}%, the meter {theirs:.1f}%;", end=" ")
    print(f"re-fetches per 100 calls {refetches:.1f} and {measured['refetches_per_100_calls']}")
    return abs(ours - theirs) <= MOST_POINTS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("meter", type=Path, metavar="METER", nargs="?", help="without it, only totals are checked")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth conversation")
    parser.add_argument("--model", action="append", help=f"default: {' and '.join(MODELS)}")
    args = parser.parse_args()
    results = [totals_agree(sorted(args.data.resolve().glob("transcripts/*.jsonl*")))]
    if args.meter:
        conversations = sorted(args.data.resolve().glob("conversations/*.json.gz"))[:: args.every]
        results += [saving_agrees(args.meter, conversations, model) for model in args.model or MODELS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
