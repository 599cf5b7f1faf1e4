#!/usr/bin/env python3
"""Checks `forgectl replay` on real data: its token totals against a separate count, and its saving against a meter's.

DATA holds `transcripts/` and `conversations/`. METER is the folder of the meter, which bills the conversations
through a real gateway. The binaries come from $FORGE_BIN (default: target/release).
"""

from __future__ import annotations

import argparse
import gzip
import importlib
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Forge = Callable[..., Json]

FORGECTL = Path(os.environ.get("FORGE_BIN", Path(__file__).parents[2] / "target/release")).resolve() / "forgectl"
MOST_POINTS = 3.0
# A model, and the cache lifetime that the client asks for.
RUNS = [("claude-sonnet-4-6", "5m"), ("claude-opus-5-6", "5m"), ("claude-opus-5-6", "1h")]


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


def metered(meter: Path, conversations: list[Path], model: str, ttl: str) -> Json:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    with fresh_forge() as forge:
        url = forge("gateway", "--anthropic", f"http://127.0.0.1:{port}")["url"]
        options = ["--gateway", url, "--port", port, "--model", model, "--ttl", ttl]
        command = [sys.executable, meter / "meter", *options, *conversations]
        return dict(json.loads(subprocess.run(command, capture_output=True, check=False).stdout))


def as_transcript(meter: Path, conversation: Path, model: str, ttl: str) -> str:
    """What Claude Code would have written, with the usage that the meter's provider reports to a direct client."""
    sys.path.insert(0, str(meter))
    agent, provider = importlib.import_module("agent"), importlib.import_module("provider").Provider()
    recording, usages = agent.load(conversation), []

    def send(request: Json, now: float, reply: list[Json]) -> Any:
        answer = provider.answer(request, "context-management-2025-06-27", now, agent.output_tokens(reply))
        usages.append(answer.usage)
        return answer

    agent.Agent(recording, model, ttl, 8, send).play(pauses=True)
    calls = {call["upto"]: (call["at"], usage) for call, usage in zip(recording["calls"], usages, strict=True)}
    lines = []
    for number, message in enumerate(recording["messages"]):
        name, line = f"{recording['id']}-{number}", {"type": message["role"], "message": message}
        if number in calls:
            at, usage = calls[number]
            line["timestamp"] = datetime.fromtimestamp(at, UTC).isoformat()
            message |= {"id": name, "model": model, "usage": usage}
        lines.append(json.dumps(line | {"uuid": name}))
    return "\n".join(lines)


def saving_agrees(meter: Path, conversations: list[Path], model: str, ttl: str) -> bool:
    measured = metered(meter, conversations, model, ttl)
    saved, refetches = 100 * (1 - float(measured["bill"])), measured["refetches_per_100_calls"]
    print(f"{model}, {ttl} cache: the meter saves {saved:.1f}% with {refetches} re-fetches per 100 calls")
    with fresh_forge() as forge, tempfile.TemporaryDirectory() as folder:
        for path in conversations:
            (Path(folder) / f"{path.name}.jsonl").write_text(as_transcript(meter, path, model, ttl))
        replays = {"as transcripts with usage": forge("replay", folder)}
        if ttl == "5m":
            replays["as recordings"] = forge("replay", "--model", model, *conversations)
    for form, replayed in replays.items():
        refetches = 100 * replayed["refetches"] / replayed["calls"]
        print(f"  replayed {form}: {100 * replayed['saved_share']:.1f}% with {refetches:.1f}")
    return all(abs(100 * replayed["saved_share"] - saved) <= MOST_POINTS for replayed in replays.values())


def main() -> int:
    sys.dont_write_bytecode = True
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("meter", type=Path, metavar="METER", nargs="?", help="without it, only totals are checked")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth conversation")
    args = parser.parse_args()
    results = [totals_agree(sorted(args.data.resolve().glob("transcripts/*.jsonl*")))]
    if args.meter:
        conversations = sorted(args.data.resolve().glob("conversations/*.json.gz"))[:: args.every]
        results += [saving_agrees(args.meter, conversations, *run) for run in RUNS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
