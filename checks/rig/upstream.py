"""A loopback provider whose model follows a script."""

import contextlib
import json
import multiprocessing
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from rig import conversation, provider, streams
from rig.conversation import Block, Format, Json
from rig.streams import Reply, ToolCall

# Given the model's id and what it reads, what it says next.
Script = Callable[[str, list[Block]], ToolCall | str]
# In a streamed reply this word becomes the time that the mock took.
TOOK = "took_?_us"


@dataclass(frozen=True)
class Call:
    model: str
    key: str
    seen: list[Block]  # after server-side clearing
    usage: provider.Usage
    request: Json


class Upstream(ThreadingHTTPServer):
    """Serves the three formats below a path prefix, and records what it billed and what it rejected.

    A request with the header `x-status` is answered with that error.
    """

    request_queue_size = 256

    def __init__(self, script: Script, *, window: int = 1_000_000, pause: float = 0, prefix: str = "/upstream") -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}{prefix}"
        self.script, self.window, self.pause, self.prefix = script, window, pause, prefix
        self.calls: deque[Call] = deque()
        self.rejections: list[str] = []
        self._cache = provider.Cache()
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def serving(self) -> Iterator["Upstream"]:
        with self:
            threading.Thread(target=self.serve_forever, daemon=True).start()
            try:
                yield self
            finally:
                self.shutdown()

    @property
    def usd(self) -> float:
        return sum(call.usage.usd(provider.MODELS[call.model]) for call in self.calls)

    def answer(self, form: Format, request: Json, headers: Message) -> Reply:
        model = request["model"]
        if model not in provider.MODELS:
            raise provider.RejectedError(f"Unknown model {model}.")
        blocks = conversation.read(form, request)
        provider.validate(blocks)
        signature = provider.sign(blocks) if provider.MODELS[model].binds_thinking else None
        applied = provider.clear(blocks, request, headers.get("anthropic-beta", ""))
        if (tokens := sum(block.tokens for block in blocks)) > self.window:
            raise provider.RejectedError(f"prompt is too long: {tokens} tokens > {self.window} maximum")
        says = self.script(model, blocks)
        key = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
        with self._lock:
            usage = self._cache.bill(form, model, blocks)
            self.calls.append(Call(model, key, blocks, usage, request))
        return Reply(uuid.uuid4().hex, model, says, usage, signature, applied)


@contextlib.contextmanager
def timed(words: int = 1, pause: float = 0) -> Iterator[str]:
    """The URL of an upstream for benchmarks. It has a process of its own, keeps no calls, and says how long it took."""
    with Upstream(lambda *_: " ".join([TOOK] * words), window=10**9, pause=pause, prefix="") as upstream:
        upstream.calls = deque(maxlen=0)
        process = multiprocessing.get_context("fork").Process(target=upstream.serve_forever, daemon=True)
        process.start()
        try:
            yield upstream.url
        finally:
            process.kill()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Upstream

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        self._error(HTTPStatus.UPGRADE_REQUIRED if "upgrade" in self.headers else HTTPStatus.NOT_FOUND, "Not here.")

    def do_POST(self) -> None:
        body, started = self.rfile.read(int(self.headers["content-length"])), time.perf_counter()
        path, counts, _ = urlsplit(self.path).path.partition("/count_tokens")
        form = next((form for form in Format if path == self.server.prefix + form.value), None)
        if form is None or "x-status" in self.headers:
            return self._error(int(self.headers.get("x-status", 404)), "Slow down." if form else "Not here.")
        request = json.loads(body)
        if counts:
            return self._send(200, {"input_tokens": sum(block.tokens for block in conversation.read(form, request))})
        try:
            reply = self.server.answer(form, request, self.headers)
        except provider.RejectedError as rejection:
            self.server.rejections.append(str(rejection))
            return self._error(HTTPStatus.BAD_REQUEST, str(rejection))
        whole, events = streams.render(form, reply, request)
        took = TOOK.replace("?", f"{(time.perf_counter() - started) * 1e6:.0f}")
        return self._send(200, [event.replace(TOOK, took) for event in events] if request.get("stream") else whole)

    def _error(self, status: int, message: str) -> None:
        self._send(status, {"type": "error", "error": {"type": "invalid_request_error", "message": message}})

    def _send(self, status: int, body: Json | list[str]) -> None:
        chunks = body if isinstance(body, list) else [json.dumps(body)]
        self.send_response(status)
        self.send_header("content-type", "text/event-stream" if isinstance(body, list) else "application/json")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        frames = [f"{len(chunk):x}\r\n{chunk}\r\n" for chunk in (*chunks, "")]
        for frame in frames if self.server.pause else ["".join(frames)]:
            self.wfile.write(frame.encode())
            time.sleep(self.server.pause)

    def log_message(self, format: str, *args: object) -> None:
        """Stays quiet."""
