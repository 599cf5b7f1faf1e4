"""A provider's rules: bound thinking, server-side clearing, the prompt cache and the bill."""

import hashlib
from dataclasses import dataclass
from itertools import accumulate

from rig.conversation import Block, Format, Json

CLEARED = "[Tool result cleared]"
CLEARING = "clear_tool_uses_20250919"
CLEARING_BETA = "context-management-2025-06-27"
MAX_BREAKPOINTS = 4
OUTPUT_TOKENS = 60


@dataclass(frozen=True)
class Model:
    """USD per million tokens."""

    input: float
    output: float
    read: float
    binds_thinking: bool = False


MODELS = {
    "claude-opus-5-6": Model(4, 20, 0.20, binds_thinking=True),
    "claude-sonnet-5-6": Model(2, 10, 0.10, binds_thinking=True),
    "claude-haiku-5-5": Model(0.10, 0.50, 0.01, binds_thinking=True),
    "claude-sonnet-4-6": Model(3, 15, 0.30),
    "gemini-4-neon": Model(3, 15, 0.15),
    "gpt-6.2-sol": Model(2, 10, 0.10),
    "gpt-6.1-terra": Model(1, 5, 0.05),
    "gpt-6-luna": Model(0.10, 0.50, 0.01),
    "qwen-local": Model(0, 0, 0),
}


class RejectedError(Exception):
    """The provider answers 400."""


@dataclass(frozen=True)
class Usage:
    input: int
    read: int
    write_short: int
    write_long: int
    output: int = OUTPUT_TOKENS

    @property
    def prompt(self) -> int:
        return self.input + self.read + self.write_short + self.write_long

    def usd(self, model: Model) -> float:
        fresh = self.input + 1.25 * self.write_short + 2 * self.write_long
        return (fresh * model.input + self.read * model.read + self.output * model.output) / 1e6


def _digest(before: str, block: Block) -> str:
    return hashlib.sha256(f"{before}{block.kind}{block.id}{block.text}".encode(errors="replace")).hexdigest()


def validate(blocks: list[Block]) -> None:
    if {b.id for b in blocks if b.kind == "call"} != {b.id for b in blocks if b.kind == "result"}:
        raise RejectedError("Each tool call needs its result.")
    lifetimes = [block.ttl for block in blocks if block.ttl]
    if len(lifetimes) > MAX_BREAKPOINTS:
        raise RejectedError("A maximum of 4 blocks with cache_control may be provided.")
    if lifetimes != sorted(lifetimes):
        raise RejectedError("A 1h cache_control block must not come after a 5m one.")


def sign(blocks: list[Block]) -> str:
    """The signature for the next thinking block. Rejects one whose history has changed."""
    history = ""
    for block in blocks:
        if block.kind != "thinking":
            history = _digest(history, block)
        elif block.id != history:
            raise RejectedError("Invalid `signature`. The block is bound to a different conversation.")
    return history


def clear(blocks: list[Block], request: Json, betas: str) -> list[Json]:
    """Empties the results that the request asks the provider to clear, and returns `applied_edits`."""
    applied = []
    for edit in (request.get("context_management") or {}).get("edits", []):
        if CLEARING_BETA not in betas:
            raise RejectedError("context_management: Extra inputs are not permitted")
        if edit["type"] != CLEARING:
            continue
        calls = [block for block in blocks if block.kind == "call"]
        trigger = edit.get("trigger") or {"type": "input_tokens", "value": 100_000}
        level = {"tool_uses": len(calls), "input_tokens": sum(block.tokens for block in blocks)}[trigger["type"]]
        kept = (edit.get("keep") or {"value": 3})["value"]
        old = {call.id for call in calls[: max(len(calls) - kept, 0)] if call.name not in edit.get("exclude_tools", [])}
        results = [block for block in blocks if block.kind == "result" and block.id in old]
        freed = sum(result.tokens - Block("result", CLEARED).tokens for result in results)
        if level > trigger["value"] and freed >= (edit.get("clear_at_least") or {"value": 1})["value"]:
            for result in results:
                result.text = CLEARED
            applied.append({"type": CLEARING, "cleared_tool_uses": len(results), "cleared_input_tokens": freed})
    return applied


class Cache:
    """Prefixes that were written. A run is far shorter than their lifetime, so none expires."""

    def __init__(self) -> None:
        self._prefixes: set[str] = set()

    def bill(self, form: Format, model: str, blocks: list[Block]) -> Usage:
        keys = list(accumulate(blocks, _digest, initial=model))[1:]
        sizes = list(accumulate(block.tokens for block in blocks))
        # Anthropic writes at the request's breakpoints; OpenAI writes the whole prompt unasked.
        marks = [i for i, block in enumerate(blocks) if block.ttl] if form is Format.MESSAGES else [len(blocks) - 1]
        reach = max(marks, default=-1) + 1
        read = max((sizes[i] for i in range(reach) if keys[i] in self._prefixes), default=0)
        long_end = max([read, *(sizes[i] for i in marks if blocks[i].ttl == "1h")])
        end = max([read, *(sizes[i] for i in marks)])
        self._prefixes.update([keys[i] for i in marks] if form is Format.MESSAGES else keys)
        if model.startswith("gemini"):
            return Usage(sizes[-1] - read, read, 0, 0)
        return Usage(sizes[-1] - end, read, end - long_end, long_end - read)
