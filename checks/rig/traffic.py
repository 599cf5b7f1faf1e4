"""Made-up conversations that grow by one tool call a turn, and a client that sends them."""

import http.client
import json
import random
import re
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

KEY = "sk-dummy-3f9c1b7e5a2d48c6b0e7f1a9d4c2b8e6"
MARK = {"cache_control": {"type": "ephemeral"}}
WORDS = re.split(" ", "order price cart total user item cache index queue retry parse token route limit stock refund")
# Routing on, and a ceiling, so that every call is admitted against the ledger.
BUSY = "budget_ceiling: 100000000\ndynamic_routing: {enabled: true}"
TOOK = re.compile(rb"took_(\d+)_us")


def source(rng: random.Random, size: int) -> str:
    def name() -> str:
        return "_".join(rng.choices(WORDS, k=2))

    lines: list[str] = []
    while size > 0:
        lines.append(
            f'{len(lines) + 1}\t    let {name()} = {name()}(&{name()}, "{rng.choice(WORDS)}", {rng.getrandbits(16)})?;'
        )
        size -= len(lines[-1]) + 4
    return "\n".join(lines)


def conversation(number: int, turn_bytes: int, max_bytes: int, model: str = "claude-sonnet-4-6") -> Iterator[bytes]:
    """Each request in turn, with breakpoints where Claude Code sets them. No two conversations share a result."""
    rng = random.Random(number)
    head = {
        "model": model,
        "max_tokens": 8000,
        "stream": True,
        "tools": [{"name": "Read", "description": "Reads a file.", "input_schema": {"type": "object"}}],
        "system": [{"type": "text", "text": f"This is conversation-{number}. " + "Keep changes small. " * 300, **MARK}],
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Find why refunds are counted twice."}]}],
    }
    history = json.dumps(head).encode().removesuffix(b"]}")
    while len(history) < max_bytes:
        call, path = f"toolu_{rng.getrandbits(64):x}", f"src/{rng.choice(WORDS)}_{rng.getrandbits(16)}.rs"
        use = {"type": "tool_use", "id": call, "name": "Read", "input": {"file_path": path}}
        result: dict[str, Any] = {"type": "tool_result", "tool_use_id": call, "content": source(rng, turn_bytes)}
        history += b", " + json.dumps({"role": "assistant", "content": [use]}).encode() + b", "
        yield history + json.dumps({"role": "user", "content": [result | MARK]}).encode() + b"]}"
        history += json.dumps({"role": "user", "content": [result]}).encode()


class Client:
    def __init__(self, base_url: str) -> None:
        url = urlsplit(base_url)
        self.path, self.connection = f"{url.path}/v1/messages", http.client.HTTPConnection(url.netloc, timeout=120)

    def call(self, body: bytes) -> float:
        """Milliseconds from the first byte sent to the last received, less the provider's own time."""
        headers = {"content-type": "application/json", "anthropic-version": "2023-06-01", "x-api-key": KEY}
        started = time.perf_counter()
        self.connection.request("POST", self.path, body, headers)
        response = self.connection.getresponse()
        answer = response.read()
        elapsed = time.perf_counter() - started
        if response.status != 200 or not (took := TOOK.search(answer)):
            raise RuntimeError(f"{response.status}: {answer[:500]!r}")
        return elapsed * 1e3 - int(took.group(1)) / 1e3
