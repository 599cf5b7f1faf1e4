#!/usr/bin/env python3
"""Checks `forgectl replay` on real data: its token totals against a separate count, and its saving against the meter's.

DATA holds `transcripts/`, `sessions/` and `conversations/`. The binaries come from $FORGE_BIN (default: target/release).
"""

from __future__ import annotations

import argparse
import gzip
import json
import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from rig.forge import Forge
from rig.measure import Targets
from rig.meter import hold_claim, meter, real

# The one that the meter bills every session as.
SESSIONS_MODEL = b'"model":"claude-opus-5-6"'
CONVERSATIONS_MODELS = ["claude-sonnet-4-6", "claude-opus-5-6"]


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


def check_totals(targets: Targets, transcripts: list[Path]) -> None:
    with Forge() as forge:
        for path in transcripts:
            usage, expected = Counter(forge("replay", path)["usage"]), recorded_tokens(path)
            usage["cache_write"] += usage.pop("cache_write_long")
            miscounted = (usage - expected).total() + (expected - usage).total()
            targets.at_most(f"{path.name}: tokens miscounted of {expected.total():,}", miscounted, 0)


def lifetime(recording: Path) -> str:
    return str(json.loads(gzip.decompress(recording.read_bytes()))["ttl"])


def as_metered(transcript: Path, folder: Path) -> Path:
    raw = transcript.read_bytes()
    text = gzip.decompress(raw) if transcript.suffix == ".gz" else raw
    copy = folder / f"{transcript.name.split('.')[0]}.jsonl"
    copy.write_bytes(re.sub(rb'"model": ?"claude-[\w.-]+"', SESSIONS_MODEL, text))
    return copy


def check_promise(targets: Targets, name: str, found: Any, *args: str | Path) -> None:
    """Holds what `replay` promises with `args` to what the meter has found."""
    with Forge() as forge:
        hold_claim(targets, f"replay of {name}", forge("replay", *args)["saved_usd"], found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--meter", type=Path, help="the meter's program (default: DATA/../meter/meter)")
    parser.add_argument("--conversations", action="store_true", help="also compare on the conversations, which is slow")
    args = parser.parse_args()
    data = args.data.resolve()
    program, transcripts = args.meter or data.parent / "meter/meter", sorted(data.glob("transcripts/*.jsonl*"))
    sessions = {path: data / "sessions" / f"{path.name.split('.')[0]}.json.gz" for path in transcripts}
    sessions = {transcript: session for transcript, session in sessions.items() if session.is_file()}
    # The meter gives a subscription the one-hour cache, so only a transcript with that compares.
    sessions = {it: session for it, session in sessions.items() if lifetime(session) == "1h"}
    if not sessions or not program.is_file():
        parser.error(f"expected sessions with transcripts in {data}, and the meter at {program}")

    targets = Targets()
    check_totals(targets, transcripts)
    with tempfile.TemporaryDirectory() as folder:
        copies = [as_metered(transcript, Path(folder)) for transcript in sessions]
        found = real(program.with_name("real"), "--subscription", list(sessions.values()))
        check_promise(targets, "sessions", found, "--setup", "--login", "subscription", *copies)
    recordings = sorted(data.glob("conversations/*.gz"))
    for model in CONVERSATIONS_MODELS if args.conversations else []:
        with Forge() as forge:
            found = meter(program, forge, f"--model {model}", recordings)
        check_promise(targets, model, found, "--model", model, *recordings)
    targets.exit()


if __name__ == "__main__":
    main()
