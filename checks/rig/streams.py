"""One reply in each format, whole and as server-sent events. Text is streamed word by word."""

import json
import re
from dataclasses import dataclass

from rig.conversation import Format, Json
from rig.provider import Usage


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


def render(form: Format, reply: Reply, request: Json) -> tuple[Json, list[str]]:
    if form is Format.CHAT:
        whole, chunks = _chat(reply, request.get("stream_options", {}).get("include_usage"))
        return whole, [f"data: {json.dumps(chunk)}\n\n" for chunk in chunks] + ["data: [DONE]\n\n"]
    whole, events = _messages(reply) if form is Format.MESSAGES else _responses(reply, request)
    return whole, [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


def _words(text: str) -> list[str]:
    return re.split(r"(?= )", text)


def _messages(reply: Reply) -> tuple[Json, list[Json]]:
    usage, says = reply.usage, reply.says
    counts = {
        "input_tokens": usage.input,
        "cache_read_input_tokens": usage.read,
        "cache_creation_input_tokens": usage.write_short + usage.write_long,
        "output_tokens": usage.output,
    }
    split = {"ephemeral_5m_input_tokens": usage.write_short, "ephemeral_1h_input_tokens": usage.write_long}
    head: Json = {"id": f"msg_{reply.id}", "type": "message", "role": "assistant", "model": reply.model, "content": []}
    head["usage"] = counts | {"cache_creation": split}
    events: list[Json] = [{"type": "message_start", "message": head | {"usage": head["usage"] | {"output_tokens": 1}}}]

    # Each block, what its start leaves empty, and its deltas.
    blocks: list[tuple[Json, Json, list[Json]]] = []
    if reply.signature:
        thought = {"thinking": "On to the next step.", "signature": reply.signature}
        deltas = [{"type": f"{key}_delta", key: value} for key, value in thought.items()]
        blocks.append(({"type": "thinking"} | thought, dict.fromkeys(thought, ""), deltas))
    if isinstance(says, str):
        deltas = [{"type": "text_delta", "text": word} for word in _words(says)]
        blocks.append(({"type": "text", "text": says}, {"text": ""}, deltas))
    else:
        use = {"type": "tool_use", "id": f"toolu_{reply.id}", "name": says.name, "input": says.input}
        blocks.append((use, {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(says.input)}]))
    for index, (block, empty, pieces) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += ({"type": "content_block_delta", "index": index, "delta": piece} for piece in pieces)
        events.append({"type": "content_block_stop", "index": index})

    stop = {"stop_reason": "end_turn" if isinstance(says, str) else "tool_use"}
    edits = {"context_management": {"applied_edits": reply.applied_edits}}
    events += [{"type": "message_delta", "delta": stop, "usage": counts} | edits, {"type": "message_stop"}]
    return head | stop | edits | {"content": [block for block, *_ in blocks]}, events


def _openai_usage(usage: Usage, read: str, written: str) -> Json:
    return {
        f"{read}_tokens": usage.prompt,
        f"{read}_tokens_details": {"cached_tokens": usage.read, "cache_write_tokens": usage.write_short},
        f"{written}_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
    }


def _responses(reply: Reply, request: Json) -> tuple[Json, list[Json]]:
    says, item = reply.says, dict[str, object](id=f"item_{reply.id}", status="completed")
    text: list[Json] = []
    if any(sent.get("type") == "compaction_trigger" for sent in request["input"]):
        item = {"id": item["id"], "type": "compaction", "encrypted_content": str(says)}
    elif isinstance(says, str):
        part: Json = {"type": "output_text", "text": says, "annotations": []}
        item |= {"type": "message", "role": "assistant", "content": [part]}
        place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        text.append({"type": "response.content_part.added", "part": part | {"text": ""}} | place)
        text += ({"type": "response.output_text.delta", "delta": word, "logprobs": []} | place for word in _words(says))
    elif isinstance(says.input, str):
        item |= {"type": "custom_tool_call", "call_id": f"call_{reply.id}", "name": says.name, "input": says.input}
    else:
        arguments = json.dumps(says.input)
        item |= {"type": "function_call", "call_id": f"call_{reply.id}", "name": says.name, "arguments": arguments}

    head: Json = {"id": f"resp_{reply.id}", "object": "response", "created_at": 0, "model": reply.model, "output": []}
    whole = head | {"status": "completed", "output": [item], "usage": _openai_usage(reply.usage, "input", "output")}
    events: list[Json] = [
        {"type": "response.created", "response": head},
        {"type": "response.output_item.added", "output_index": 0, "item": item | ({"content": []} if text else {})},
        *text,
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


def _chat(reply: Reply, streams_usage: bool) -> tuple[Json, list[Json]]:
    says, usage = reply.says, {"usage": _openai_usage(reply.usage, "prompt", "completion")}
    head: Json = {"id": f"chatcmpl-{reply.id}", "object": "chat.completion.chunk", "created": 0, "model": reply.model}
    message: Json
    if isinstance(says, str):
        message, deltas, finish = {"content": says}, [{"content": word} for word in _words(says)], "stop"
    else:
        function = {"name": says.name, "arguments": json.dumps(says.input)}
        message = {"tool_calls": [{"index": 0, "id": f"call_{reply.id}", "type": "function", "function": function}]}
        deltas, finish = [message], "tool_calls"
    role, end = {"role": "assistant"}, {"index": 0, "finish_reason": finish}
    chunks = [head | {"choices": [{"index": 0, "delta": delta | role}]} for delta in deltas]
    chunks.append(head | {"choices": [end | {"delta": {}}]})
    chunks += [head | usage | {"choices": []}] if streams_usage else []
    return head | usage | {"object": "chat.completion", "choices": [end | {"message": message | role}]}, chunks
