"""A loopback provider whose model follows a script."""

import contextlib
import json
import multiprocessing
import re
import subprocess
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from rig import conversation, gemini, provider, streams
from rig.conversation import Block, Format, Json
from rig.streams import Reply, ToolCall

# Given the model's id and what it reads, what it says next.
Script = Callable[[str, list[Block]], ToolCall | str]
# In a streamed reply this word becomes the time that the mock took.
TOOK = "took_?_us"
# Below this prefix, paths have no version.
CHATGPT = "/backend-api/codex"
# Python has no zstd yet, and the Node that the agents come with has.
UNZSTD = "process.stdin.pipe(zlib.createZstdDecompress()).pipe(process.stdout)"
BREAKPOINT = re.compile(r', "cache_control": \{.*?\}')
# Google's APIs name the model in the path.
VERTEX = re.compile(r"/projects/.+/publishers/anthropic/models/(.+):(?:streamR|r)awPredict")
GEMINI = re.compile(r"(?:/v1beta/models/(.+)|/v1internal):(streamGenerateContent|generateContent|loadCodeAssist)")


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
        self.headers: dict[str, str] = {}  # added to every response
        self.threads: dict[str, Json] = {}  # by the id of each one's last reply, all that it holds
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

    def expire_cache(self) -> None:
        self._cache = provider.Cache()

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
        key = headers.get("x-api-key") or headers.get("x-goog-api-key")
        key = key or headers.get("authorization", "").removeprefix("Bearer ")
        with self._lock:
            usage = self._cache.bill(form, model, blocks)
            if request.get("max_tokens") == 0:
                says, usage = "", replace(usage, output=0)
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
        if self.path == "/backend-api/wham/accounts/check":
            origin = f"https://127.0.0.1:{self.server.server_port}"
            account = {"id": "dummy", "workspace_backend_origin": origin, "account_routing_override": "NO_CONSTRAINT"}
            return self._send(200, {"accounts": [account]})
        return self._error(
            HTTPStatus.UPGRADE_REQUIRED if "upgrade" in self.headers else HTTPStatus.NOT_FOUND, "Not here."
        )

    def do_POST(self) -> None:
        body, started = self.rfile.read(int(self.headers["content-length"])), time.perf_counter()
        if self.headers.get("content-encoding") == "zstd":
            body = subprocess.run(["node", "-e", UNZSTD], input=body, capture_output=True, check=True).stdout
        path, counts, _ = urlsplit(self.path).path.partition("/count_tokens")
        path = path.removeprefix(self.server.prefix) if path.startswith(self.server.prefix) else ""
        if named := GEMINI.fullmatch(path):
            return self._gemini(named[1], named[2], json.loads(body))
        version = "/v1" if self.server.prefix == CHATGPT else ""
        named = VERTEX.fullmatch(path)
        form = Format.MESSAGES if named else next((form for form in Format if version + path == form.value), None)
        if form is None or "x-status" in self.headers:
            return self._error(int(self.headers.get("x-status", 404)), "Slow down." if form else "Not here.")
        request = json.loads(body) | ({"model": named[1]} if named else {})
        if counts:
            return self._send(200, {"input_tokens": sum(block.tokens for block in conversation.read(form, request))})
        if before := self.server.threads.get(request.get("thread", {}).get("previous_message_id")):
            request = before | request | {"messages": before["messages"] + request["messages"]}
        try:
            reply = self.server.answer(form, request, self.headers)
        except provider.RejectedError as rejection:
            self.server.rejections.append(str(rejection))
            return self._error(HTTPStatus.BAD_REQUEST, str(rejection))
        whole, events = streams.render(form, reply, request)
        if "thread" in request:
            said = json.loads(BREAKPOINT.sub("", json.dumps(request["messages"])))
            said.append({"role": "assistant", "content": whole["content"]})
            self.server.threads[whole["id"]] = request | {"messages": said}
        took = TOOK.replace("?", f"{(time.perf_counter() - started) * 1e6:.0f}")
        return self._send(200, [event.replace(TOOK, took) for event in events] if request.get("stream") else whole)

    def _gemini(self, model: str | None, method: str, body: Json) -> None:
        """With no model in its path it is a Google login's API, which wraps each request and reply."""
        if method == "loadCodeAssist":
            return self._send(200, {"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "dummy"})
        request = gemini.as_chat(body, model) if model else gemini.as_chat(body["request"], body["model"])
        reply = gemini.render(self.server.answer(Format.CHAT, request, self.headers))
        reply = reply if model else {"response": reply}
        return self._send(200, [f"data: {json.dumps(reply)}\r\n\r\n"] if method.startswith("stream") else reply)

    def _error(self, status: int, message: str) -> None:
        self._send(status, {"type": "error", "error": {"type": "invalid_request_error", "message": message}})

    def _send(self, status: int, body: Json | list[str]) -> None:
        chunks = body if isinstance(body, list) else [json.dumps(body)]
        self.send_response(status)
        self.send_header("content-type", "text/event-stream" if isinstance(body, list) else "application/json")
        self.send_header("transfer-encoding", "chunked")
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        self.end_headers()
        frames = [f"{len(chunk):x}\r\n{chunk}\r\n" for chunk in (*chunks, "")]
        for frame in frames if self.server.pause else ["".join(frames)]:
            self.wfile.write(frame.encode())
            time.sleep(self.server.pause)

    def log_message(self, format: str, *args: object) -> None:
        """Stays quiet."""
