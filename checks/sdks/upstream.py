"""A stand-in for the three APIs, with replies complete enough for the SDKs to accumulate."""

from __future__ import annotations

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

WORDS = ("Hello", " there")
TEXT = "".join(WORDS)
INPUT, CACHED, OUTPUT = 100, 2000, 50


def messages(request: Json) -> tuple[Json, list[Json]]:
    usage = {"input_tokens": INPUT, "cache_read_input_tokens": CACHED, "output_tokens": OUTPUT}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"]}
    events: list[Json] = [
        {"type": "message_start", "message": {**head, "content": [], "usage": {**usage, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": w}} for w in WORDS),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": OUTPUT}},
        {"type": "message_stop"},
    ]
    return {**head, "content": [{"type": "text", "text": TEXT}], "stop_reason": "end_turn", "usage": usage}, events


def chat(request: Json) -> tuple[Json, list[Json]]:
    details = {"cached_tokens": CACHED}
    usage = {"prompt_tokens": INPUT + CACHED, "prompt_tokens_details": details, "completion_tokens": OUTPUT}
    head = {"id": "chat_1", "created": 1, "model": request["model"], "object": "chat.completion.chunk"}
    events: list[Json] = [{**head, "choices": [{"index": 0, "delta": {"content": word}}]} for word in WORDS]
    events.append({**head, "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
    if request.get("stream_options", {}).get("include_usage"):
        events.append({**head, "choices": [], "usage": usage})
    choice = {"index": 0, "message": {"role": "assistant", "content": TEXT}, "finish_reason": "stop"}
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, events


def responses(request: Json) -> tuple[Json, list[Json]]:
    usage = {"input_tokens": INPUT + CACHED, "input_tokens_details": {"cached_tokens": CACHED}, "output_tokens": OUTPUT}
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": request["model"]}
    part = {"type": "output_text", "text": TEXT, "annotations": []}
    item = {"id": "msg_1", "type": "message", "role": "assistant", "content": [part]}
    whole = {**head, "status": "completed", "output": [item], "usage": usage}
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    events: list[Json] = [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": {**item, "content": []}},
        {"type": "response.content_part.added", **place, "part": {**part, "text": ""}},
        *({"type": "response.output_text.delta", **place, "delta": word, "logprobs": []} for word in WORDS),
        {"type": "response.completed", "response": whole},
    ]
    return whole, [{**event, "sequence_number": number} for number, event in enumerate(events)]


APIS = {"/v1/messages": messages, "/v1/chat/completions": chat, "/v1/responses": responses}


class Upstream(ThreadingHTTPServer):
    """`requests` holds each body that it got. A request with the header `x-status` is answered with that error."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[str] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Upstream

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        self.server.requests.append(body)
        request, path = json.loads(body), self.path.partition("?")[0]
        if status := self.headers["x-status"]:
            self.whole(int(status), {"error": {"type": "rate_limit_error", "message": "Slow down."}})
        elif path not in APIS:
            self.whole(200, {"input_tokens": INPUT})
        elif request.get("stream"):
            self.stream(APIS[path](request)[1])
        else:
            self.whole(200, APIS[path](request)[0])

    def whole(self, status: int, body: Json) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def stream(self, events: list[Json]) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        typed = "type" in events[0]
        chunks = [(f"event: {e['type']}\n" if typed else "") + f"data: {json.dumps(e)}\n\n" for e in events]
        for chunk in (*chunks, *(() if typed else ("data: [DONE]\n\n",)), ""):
            self.wfile.write(f"{len(chunk):x}\r\n{chunk}\r\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass
