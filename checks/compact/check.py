#!/usr/bin/env python3
"""Compacts every recorded conversation of over 100k tokens, and has the meter's provider judge the result.

Usage: checks/compact/check.py FOLDER, where FOLDER holds meter/ and data/conversations/.
"""

from __future__ import annotations

import argparse
import gzip
import json
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import accumulate
from pathlib import Path
from typing import Any

from rig.forge import Forge, free_port

Json = dict[str, Any]

LARGE = 100_000
LEAD_IN = 10  # calls played before a large one, so that its recent turns hold signed thinking
AIM = (0.5, 0.7)
BY_METER = (0.51, 0.61)  # just beyond what the public recordings give
MODELS = ("claude-sonnet-4-6", "claude-opus-5-6")  # the second binds thinking
EDITING_TOOLS = {"edit", "multiedit", "write", "notebookedit"}
USER_WORDS = "the user said:"
PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)
REFERENCE = re.compile(r"forgectl recall ([0-9a-f]{16})")


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def must_survive(request: Json) -> Iterator[tuple[str, str]]:
    for message in request["messages"]:
        for part in message["content"]:
            if part["type"] == "text" and message["role"] == "user":
                yield "instruction", part["text"]
            elif part["type"] == "tool_result" and part.get("is_error"):
                said = (text.partition(USER_WORDS)[2] for text in strings(part.get("content")))
                yield from (("instruction", words) for words in said if words)
            elif part["type"] == "tool_use":
                given = part["input"]
                if part["name"].lower() in EDITING_TOOLS:
                    yield from (("path", given[key]) for key in ("file_path", "path") if key in given)
                for text in strings(given) if part["name"] == "apply_patch" else []:
                    yield from (("path", path) for path in PATCHED.findall(text))


def faults(forge: Forge, before: Json, reply: Json) -> Iterator[str]:
    after = reply["request"]
    if {**before, "messages": None} != {**after, "messages": None}:
        yield "something other than the messages changed"
    text = "\n".join(strings(after["messages"]))
    yield from (f"lost {kind}: {item[:60]!r}" for kind, item in set(must_survive(before)) if item not in text)
    if reply["changed"] and json.loads(forge("recall", reply["original"])["text"]) != before["messages"]:
        yield "the stored history differs"
    for reference in REFERENCE.findall(text)[:3]:
        forge("recall", reference)


def large_calls(recording: Json) -> list[int]:
    """The first call that is large, where the system prompt weighs most, and the last. Three bytes make a token."""
    sizes = list(accumulate(len("".join(strings(message)).encode()) / 3 for message in recording["messages"]))
    calls = enumerate(recording["calls"])
    large = [number for number, call in calls if recording["preamble_tokens"] + sizes[call["upto"] - 1] > LARGE]
    return sorted({*large[:1], *large[-1:]})


def judged(meter: Path, forge: Forge, recording: Json, model: str) -> list[tuple[int, float, float, list[str]]]:
    """For each large call its tokens, the share that compaction removes by the provider's count and by Forge's, and
    the faults. This stands between the meter's agent and its provider, which is shown the compacted request first."""
    large, found = large_calls(recording), []
    played = sorted({number for last in large for number in range(max(0, last - LEAD_IN), last + 1)})
    numbers = iter(played)

    def send(request: Json, beta: str) -> tuple[int, bytes]:
        with closing(HTTPConnection("127.0.0.1", port)) as provider:
            provider.request("POST", "/v1/messages", json.dumps({**request, "stream": False}), {"anthropic-beta": beta})
            response = provider.getresponse()
            return response.status, response.read()

    def tokens(answer: bytes) -> int:
        return sum(count for key, count in json.loads(answer).get("usage", {}).items() if key.endswith("input_tokens"))

    class Between(BaseHTTPRequestHandler):
        def do_HEAD(self) -> None:
            self.send_response_only(200)
            self.end_headers()

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            reply = forge("compact", stdin=json.dumps(request)) if next(numbers, None) in large else None
            verdict = send(reply["request"], self.headers["anthropic-beta"]) if reply else None
            status, answer = send(request, self.headers["anthropic-beta"])
            if reply and verdict:
                rejected = [f"rejected: {verdict[1].decode()}"] if verdict[0] != 200 else []
                share = 1 - tokens(verdict[1]) / tokens(answer)
                found.append((tokens(answer), share, reply["reduction"], [*rejected, *faults(forge, request, reply)]))
            self.send_response_only(status)
            self.end_headers()

    path = forge.root / "recording.json.gz"
    calls = [recording["calls"][number] for number in played]
    path.write_bytes(gzip.compress(json.dumps({**recording, "calls": calls}).encode(), 1))
    with HTTPServer(("127.0.0.1", 0), Between) as server:
        port = free_port()  # only now, so that it cannot be this server's
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        flags = ["--gateway", f"http://127.0.0.1:{server.server_port}", "--port", str(port), "--model", model]
        done = subprocess.run([sys.executable, meter, *flags, "--no-pauses", path], capture_output=True, check=False)
        server.shutdown()
    if done.returncode or len(found) != len(large):
        raise SystemExit(f"the meter could not play {recording['id']}: {done.stderr.decode()}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    shares: list[tuple[float, float]] = []
    conversations, failed = set(), 0
    with Forge() as forge:
        for path in sorted((folder / "data/conversations").glob("*.json.gz")):
            recording = json.loads(gzip.decompress(path.read_bytes()))
            for model in MODELS if large_calls(recording) else ():
                for tokens, share, by_forge, found in judged(folder / "meter/meter", forge, recording, model):
                    if not (BY_METER[0] <= share <= BY_METER[1] and AIM[0] <= by_forge <= AIM[1]):
                        found.append("outside the aim")
                    shares.append((share, by_forge))
                    conversations.add(path)
                    failed += bool(found)
                    sizes = f"{tokens:7} tokens  -{share:.1%}  (by Forge -{by_forge:.1%})"
                    print(f"{recording['id']:34} {model:18}{sizes}", *found, file=sys.stderr)
    if not shares:
        raise SystemExit(f"no conversation of over {LARGE} tokens in {folder}")
    by_meter, by_count = ([round(min(column), 3), round(max(column), 3)] for column in zip(*shares, strict=True))
    totals = {"conversations": len(conversations), "requests": len(shares), "failed": failed}
    print(json.dumps({**totals, "removed": by_meter, "removed_by_forge_count": by_count}))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
