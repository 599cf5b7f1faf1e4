"""One reply as each format's server-sent events."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from conversation import Format, Json
from provider import Usage


@dataclass(frozen=True)
class ToolCall:
    name: str
    input: Json | str  # text for a free-form tool


@dataclass(frozen=True)
class Reply:
    id: str
    model: str
    says: ToolCall | str
    usage: Usage
    signature: str | None  # of the thinking block, if there is one
    applied_edits: list[Json]


def render(form: Format, reply: Reply) -> bytes:
    if form is Format.CHAT:
        lines = [f"data: {json.dumps(chunk)}\n\n" for chunk in _chat(reply)] + ["data: [DONE]\n\n"]
    else:
        events = _messages(reply) if form is Format.MESSAGES else _responses(reply)
        lines = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]
    return "".join(lines).encode()


def _messages(reply: Reply) -> Iterator[Json]:
    usage, says = reply.usage, reply.says
    counts = {
        "input_tokens": usage.input,
        "cache_read_input_tokens": usage.read,
        "cache_creation_input_tokens": usage.write_short + usage.write_long,
        "output_tokens": usage.output,
    }
    split = {"ephemeral_5m_input_tokens": usage.write_short, "ephemeral_1h_input_tokens": usage.write_long}
    head = {"id": f"msg_{reply.id}", "type": "message", "role": "assistant", "model": reply.model, "content": []}
    yield {"type": "message_start", "message": head | {"usage": counts | {"cache_creation": split, "output_tokens": 1}}}

    blocks: list[tuple[Json, list[Json]]] = []
    if reply.signature:
        thought = {"type": "thinking_delta", "thinking": "On to the next step."}
        signature = {"type": "signature_delta", "signature": reply.signature}
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, [thought, signature]))
    if isinstance(says, str):
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": says}]))
    else:
        start = {"type": "tool_use", "id": f"toolu_{reply.id}", "name": says.name, "input": {}}
        blocks.append((start, [{"type": "input_json_delta", "partial_json": json.dumps(says.input)}]))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}

    stop = {"stop_reason": "end_turn" if isinstance(says, str) else "tool_use"}
    edits = {"applied_edits": reply.applied_edits}
    yield {"type": "message_delta", "delta": stop, "usage": counts, "context_management": edits}
    yield {"type": "message_stop"}


def _input_details(usage: Usage) -> Json:
    return {"cached_tokens": usage.read, "cache_write_tokens": usage.write_short}


def _responses(reply: Reply) -> Iterator[Json]:
    usage, says = reply.usage, reply.says
    item: Json = {"id": f"item_{reply.id}", "status": "completed"}
    if isinstance(says, str):
        content = [{"type": "output_text", "text": says, "annotations": []}]
        item |= {"type": "message", "role": "assistant", "content": content}
    elif isinstance(says.input, str):
        item |= {"type": "custom_tool_call", "call_id": f"call_{reply.id}", "name": says.name, "input": says.input}
    else:
        arguments = json.dumps(says.input)
        item |= {"type": "function_call", "call_id": f"call_{reply.id}", "name": says.name, "arguments": arguments}

    response = {"id": f"resp_{reply.id}", "object": "response", "created_at": 0, "model": reply.model}
    yield {"type": "response.created", "response": response}
    yield {"type": "response.output_item.added", "output_index": 0, "item": item}
    if isinstance(says, str):
        yield {"type": "response.output_text.delta", "item_id": item["id"], "output_index": 0, "delta": says}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    counts = {
        "input_tokens": usage.prompt,
        "input_tokens_details": _input_details(usage),
        "output_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
    }
    done = {"status": "completed", "output": [item], "usage": counts}
    yield {"type": "response.completed", "response": response | done}


def _chat(reply: Reply) -> Iterator[Json]:
    usage, says = reply.usage, reply.says
    chunk = {"id": f"chatcmpl-{reply.id}", "object": "chat.completion.chunk", "created": 0, "model": reply.model}
    delta: Json
    if isinstance(says, str):
        delta, finish = {"content": says}, "stop"
    else:
        function = {"name": says.name, "arguments": json.dumps(says.input)}
        call = {"index": 0, "id": f"call_{reply.id}", "type": "function", "function": function}
        delta, finish = {"tool_calls": [call]}, "tool_calls"
    yield chunk | {"choices": [{"index": 0, "delta": delta | {"role": "assistant"}}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
    counts = {
        "prompt_tokens": usage.prompt,
        "prompt_tokens_details": _input_details(usage),
        "completion_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
    }
    yield chunk | {"choices": [], "usage": counts}
