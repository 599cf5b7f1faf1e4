#!/usr/bin/env python3
"""Compacts every recorded conversation of over 100k tokens, and has the meter's provider judge the result.

Usage: checks/compact/check.py FOLDER, where FOLDER holds meter/ and data/conversations/.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

LARGE = 100_000
AIM = (0.5, 0.7)
MODELS = ("claude-sonnet-4-6", "claude-opus-5-6")  # the second binds thinking
EDITING_TOOLS = {"edit", "multiedit", "write", "notebookedit"}
PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)
REFERENCE = re.compile(r"forgectl recall ([0-9a-f]{16})")


class Forge:
    """A private daemon."""

    def __init__(self, home: Path) -> None:
        self.program = Path(os.environ.get("FORGE_BIN", "target/release"), "forgectl").resolve()
        self.home = home

    def __call__(self, *arguments: str, request: Json | None = None) -> Json:
        done = subprocess.run(
            [self.program, "--json", *arguments],
            input=json.dumps(request),
            capture_output=True,
            text=True,
            cwd=self.home,
            env={"HOME": str(self.home), "FORGE_HOME": str(self.home / "forge")},
            check=False,
        )
        if done.returncode:
            raise SystemExit(f"forgectl {arguments[0]} failed: {done.stderr}")
        reply: Json = json.loads(done.stdout)
        return reply


class Meter:
    """The meter's own modules, and requests as its agent would send them."""

    def __init__(self, folder: Path) -> None:
        sys.dont_write_bytecode = True
        sys.path.insert(0, str(folder))
        self.agent: Any = importlib.import_module("agent")
        self.provider: Any = importlib.import_module("provider")

    def tokens(self, request: Json) -> int:
        return sum(self.provider.tokens(block.text) for block in self.provider.flatten(request))

    def requests(self, recording: Json, model: str) -> Iterator[Json]:
        """The first request that is large, where the system prompt weighs most, and the last."""
        agent = self.agent.Agent(recording, model, "5m", 8, None)
        blocks = self.provider.flatten({**agent.head, "messages": []})
        size, history, large = sum(self.provider.tokens(block.text) for block in blocks), [], []
        sent = {call["upto"] for call in recording["calls"]}
        for message in recording["messages"][: max(sent)]:
            content = self.provider.parts(message["content"])
            if message["role"] == "assistant":
                thought = "\n".join(part["thinking"] for part in content if part["type"] == "thinking")
                thinking = {"type": "thinking", "thinking": thought, "signature": self.provider.sign(blocks, False)}
                content = [thinking, *(part for part in content if part["type"] != "thinking")]
            added = [self.provider.to_block(message["role"], part) for part in content]
            blocks += added
            size += sum(self.provider.tokens(block.text) for block in added)
            history.append({"role": message["role"], "content": content})
            if size > LARGE and len(history) in sent:
                large.append(len(history))
        for end in sorted({*large[:1], *large[-1:]}):
            last = history[end - 1]
            marked = {**last, "content": [*last["content"][:-1], {**last["content"][-1], "cache_control": agent.mark}]}
            yield {**agent.head, "messages": [*history[: end - 1], marked]}

    def rejection(self, request: Json) -> str | None:
        """Why the provider refuses the request, or the one that carries on from it."""
        provider = self.provider.Provider()
        try:
            answer = provider.answer(request, self.provider.EDITING_BETA, 0, 0)
            reply = {"role": "assistant", "content": self.agent.Agent.signed([{"type": "text", "text": "ok"}], answer)}
            later = [*request["messages"], reply, {"role": "user", "content": "Go on."}]
            provider.answer({**request, "messages": later}, self.provider.EDITING_BETA, 1, 0)
        except self.provider.Rejected as why:
            return str(why)
        return None

    def must_survive(self, request: Json) -> Iterator[tuple[str, str]]:
        for message in request["messages"]:
            for part in message["content"]:
                if part["type"] == "text" and message["role"] == "user":
                    yield "instruction", part["text"]
                elif part["type"] == "tool_result" and part.get("is_error"):
                    _, said, words = self.provider.text_of(part.get("content")).partition(self.agent.USER_WORDS)
                    yield from [("instruction", words)] if said else []
                elif part["type"] == "tool_use":
                    given = part["input"]
                    if part["name"].lower() in EDITING_TOOLS:
                        yield from (("path", given[key]) for key in ("file_path", "path") if key in given)
                    for text in self.agent.strings(given) if part["name"] == "apply_patch" else []:
                        yield from (("path", path) for path in PATCHED.findall(text))


def faults(meter: Meter, forge: Forge, before: Json, reply: Json) -> Iterator[str]:
    after = reply["request"]
    if why := meter.rejection(after):
        yield f"rejected: {why}"
    if {**before, "messages": None} != {**after, "messages": None}:
        yield "something other than the messages changed"
    text = "\n".join(meter.agent.strings(after["messages"]))
    yield from (f"lost {kind}: {item[:60]!r}" for kind, item in set(meter.must_survive(before)) if item not in text)
    if reply["changed"] and json.loads(forge("recall", reply["original"])["text"]) != before["messages"]:
        yield "the stored history differs"
    for reference in REFERENCE.findall(text)[:3]:
        forge("recall", reference)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    meter = Meter(folder / "meter")
    shares: list[tuple[float, float]] = []
    conversations, failed = set(), 0
    with tempfile.TemporaryDirectory(prefix="forge") as home:
        forge = Forge(Path(home))
        try:
            for path in sorted((folder / "data/conversations").glob("*.json.gz")):
                recording = meter.agent.load(path)
                for request in (request for model in MODELS for request in meter.requests(recording, model)):
                    if why := meter.rejection(request):
                        raise SystemExit(f"{path} is rejected before compaction: {why}")
                    reply = forge("compact", request=request)
                    share = 1 - meter.tokens(reply["request"]) / meter.tokens(request)
                    found = list(faults(meter, forge, request, reply))
                    if not all(AIM[0] <= each <= AIM[1] for each in (share, reply["reduction"])):
                        found.append("outside the aim")
                    shares.append((share, reply["reduction"]))
                    conversations.add(path)
                    failed += bool(found)
                    sizes = f"{meter.tokens(request):7} tokens  -{share:.1%}  (by Forge -{reply['reduction']:.1%})"
                    print(f"{recording['id']:34} {request['model']:18}{sizes}", *found, file=sys.stderr)
        finally:
            forge("stop")
    if not shares:
        raise SystemExit(f"no conversation of over {LARGE} tokens in {folder}")
    by_meter, by_forge = ([round(min(column), 3), round(max(column), 3)] for column in zip(*shares, strict=True))
    totals = {"conversations": len(conversations), "requests": len(shares), "failed": failed}
    print(json.dumps({**totals, "removed": by_meter, "removed_by_forge_count": by_forge}))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
