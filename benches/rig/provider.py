"""A mock of the Messages API that bills a repeated prefix as a cache read, and says how long it took."""

from __future__ import annotations

import json
import multiprocessing
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

BYTES_PER_TOKEN = 3
BREAKPOINT = re.compile(rb'"cache_control": ?\{[^}]*\}')
CONVERSATION = re.compile(rb"conversation-\d+")
REMEMBERED = 256


def shared_prefix(old: bytes, new: bytes) -> int:
    low, high = 0, min(len(old), len(new))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if old[low:middle] == new[low:middle] else (low, middle - 1)
    return low


def event(data: dict[str, Any]) -> bytes:
    text = f"event: {data['type']}\ndata: {json.dumps(data)}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(text), text)


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, deltas: int, pause: float) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.deltas, self.pause = deltas, pause
        self.last: dict[bytes, bytes] = {}

    def usage(self, body: bytes) -> dict[str, int]:
        # Moving a breakpoint changes no prompt.
        prompt = b"".join(part.rstrip(b", ") for part in BREAKPOINT.split(body))
        name = found.group() if (found := CONVERSATION.search(prompt)) else b""
        read = shared_prefix(self.last.pop(name, b""), prompt) // BYTES_PER_TOKEN
        self.last[name] = prompt
        for old in list(self.last)[:-REMEMBERED]:
            self.last.pop(old, None)
        written = len(prompt) // BYTES_PER_TOKEN - read
        return {"input_tokens": 0, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        started = time.perf_counter()
        usage = self.server.usage(body) | {"output_tokens": 1}
        took = f"took_{(time.perf_counter() - started) * 1e6:.0f}_us"
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-4-6", "content": []}
        delta = {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": took}}
        pending = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
        pending += event({"type": "message_start", "message": message | {"usage": usage}})
        pending += event({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}})
        for _ in range(self.server.deltas):
            pending += event(delta)
            if self.server.pause:
                self.wfile.write(pending)
                pending = b""
                time.sleep(self.server.pause)
        pending += event({"type": "content_block_stop", "index": 0})
        pending += event(
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 200}}
        )
        self.wfile.write(pending + event({"type": "message_stop"}) + b"0\r\n\r\n")

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def provider(deltas: int = 1, pause: float = 0) -> Iterator[str]:
    """Serves in a process of its own, and gives its URL. A reply has `deltas` pieces, `pause` seconds apart."""
    with Server(deltas, pause) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            process.kill()
