"""A request in any of the three formats, as the flat list of blocks that the model reads."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

Json = dict[str, Any]

BYTES_PER_TOKEN = 3
# Claude Code's first system block names the client. The provider keeps it from the model.
ATTRIBUTION = "x-anthropic-billing-header:"


class Format(Enum):
    MESSAGES = "/v1/messages"
    RESPONSES = "/v1/responses"
    CHAT = "/v1/chat/completions"


@dataclass
class Block:
    kind: str  # tool, text, thinking, call, result or other
    text: str
    id: str = ""  # of the tool call; for thinking, the signature
    name: str = ""  # of the tool
    ttl: str | None = None  # the lifetime of its cache breakpoint

    @property
    def tokens(self) -> int:
        return len(self.text) // BYTES_PER_TOKEN + 1


def read(form: Format, request: Json) -> list[Block]:
    """The blocks in cache order: tools, system prompt, messages."""
    # A deferred tool is not part of the prompt.
    tools = [_other("tool", tool) for tool in request.get("tools") or [] if not tool.get("defer_loading")]
    reader = {Format.MESSAGES: _messages, Format.RESPONSES: _responses, Format.CHAT: _chat}[form]
    blocks = tools + list(reader(request))
    blocks[-1].ttl = blocks[-1].ttl or _ttl(request)
    return blocks


def _ttl(part: Json) -> str | None:
    mark = part.get("cache_control")
    return str(mark.get("ttl", "5m")) if mark else None


def _other(kind: str, part: Json) -> Block:
    content = {key: value for key, value in part.items() if key != "cache_control"}
    return Block(kind, json.dumps(content, sort_keys=True), ttl=_ttl(part))


def _parts(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _text(content: str | list[Json] | None) -> str:
    return "\n".join(part.get("text", "") for part in _parts(content))


def _messages(request: Json) -> Iterator[Block]:
    contents = [request.get("system"), *(message["content"] for message in request["messages"])]
    for part in (part for content in contents for part in _parts(content)):
        match part["type"]:
            case "text" if part["text"].startswith(ATTRIBUTION):
                continue
            case "text":
                yield Block("text", part["text"], ttl=_ttl(part))
            case "thinking":
                yield Block("thinking", part["thinking"], part["signature"], ttl=_ttl(part))
            case "tool_use":
                yield Block("call", json.dumps(part["input"], sort_keys=True), part["id"], part["name"], _ttl(part))
            case "tool_result":
                yield Block("result", _text(part.get("content")), part["tool_use_id"], ttl=_ttl(part))
            case _:
                yield _other("other", part)


def _responses(request: Json) -> Iterator[Block]:
    yield Block("text", request.get("instructions") or "")
    for item in request["input"]:
        match item.get("type", "message"):
            case "message":
                yield Block("text", _text(item["content"]))
            case "function_call" | "custom_tool_call":
                yield Block("call", item.get("arguments") or item["input"], item["call_id"], item["name"])
            case "function_call_output" | "custom_tool_call_output":
                yield Block("result", _text(item["output"]), item["call_id"])
            case "additional_tools":
                yield _other("tool", item)
            case _:
                yield _other("other", item)


def _chat(request: Json) -> Iterator[Block]:
    for message in request["messages"]:
        if message["role"] == "tool":
            yield Block("result", _text(message["content"]), message["tool_call_id"])
        else:
            yield Block("text", _text(message.get("content")))
        for call in message.get("tool_calls") or []:
            yield Block("call", call["function"]["arguments"], call["id"], call["function"]["name"])
