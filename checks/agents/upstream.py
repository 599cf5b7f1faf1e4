"""A loopback provider whose model follows a script."""

import contextlib
import json
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import conversation
import provider
from conversation import Block, Format, Json
from streams import Reply, ToolCall, render

# Given the model's id and what it reads, what it says next.
Script = Callable[[str, list[Block]], ToolCall | str]


@dataclass(frozen=True)
class Call:
    model: str
    key: str
    seen: list[Block]  # after server-side clearing
    usage: provider.Usage


class Upstream(ThreadingHTTPServer):
    """Serves the three formats below a path prefix, and records what it billed and what it rejected."""

    PREFIX = "/upstream"

    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}{self.PREFIX}"
        self.calls: list[Call] = []
        self.rejections: list[str] = []
        self._script = script
        self._cache = provider.Cache()
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def usd(self) -> float:
        return sum(call.usage.usd(provider.MODELS[call.model]) for call in self.calls)

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, form: Format, request: Json, key: str, betas: str) -> Reply:
        model = request["model"]
        if model not in provider.MODELS:
            raise provider.RejectedError(f"Unknown model {model}.")
        blocks = conversation.read(form, request)
        provider.validate(blocks)
        signature = provider.sign(blocks) if provider.MODELS[model].binds_thinking else None
        applied = provider.clear(blocks, request, betas)
        # Side calls, such as a title, have no tools.
        says = self._script(model, blocks) if any(block.kind == "tool" for block in blocks) else "A title"
        with self._lock:
            usage = self._cache.bill(form, model, blocks)
            self.calls.append(Call(model, key, blocks, usage))
        return Reply(uuid.uuid4().hex, model, says, usage, signature, applied)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Upstream

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        self._error(HTTPStatus.UPGRADE_REQUIRED if "upgrade" in self.headers else HTTPStatus.NOT_FOUND, "Not here.")

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        form = next((form for form in Format if urlsplit(self.path).path == Upstream.PREFIX + form.value), None)
        if form is None:
            self._error(HTTPStatus.NOT_FOUND, "Not here.")
            return
        key = self.headers.get("x-api-key") or self.headers.get("authorization", "").removeprefix("Bearer ")
        try:
            reply = self.server.answer(form, json.loads(body), key, self.headers.get("anthropic-beta", ""))
        except provider.RejectedError as rejection:
            self.server.rejections.append(str(rejection))
            self._error(HTTPStatus.BAD_REQUEST, str(rejection))
        else:
            self._send(HTTPStatus.OK, "text/event-stream", render(form, reply))

    def _error(self, status: HTTPStatus, message: str) -> None:
        error = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
        self._send(status, "application/json", json.dumps(error).encode())

    def _send(self, status: HTTPStatus, content_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Stays quiet."""
