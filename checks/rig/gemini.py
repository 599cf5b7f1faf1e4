"""Gemini's API, as a translation to and from Chat Completions."""

import json

from rig.conversation import Json
from rig.streams import Reply


def as_chat(request: Json, model: str) -> Json:
    tools = [{"function": tool} for group in request.get("tools", []) for tool in group.get("functionDeclarations", [])]
    messages: list[Json] = []
    for content in [request.get("systemInstruction", {"parts": []}), *request["contents"]]:
        for part in content["parts"]:
            if call := part.get("functionCall"):
                function = {"name": call["name"], "arguments": json.dumps(call["args"])}
                messages.append({"role": "assistant", "tool_calls": [{"id": call["name"], "function": function}]})
            elif result := part.get("functionResponse"):
                output = json.dumps(result["response"])
                messages.append({"role": "tool", "tool_call_id": result["name"], "content": output})
            else:
                messages.append({"role": "user", "content": part.get("text", "")})
    return {"model": model, "tools": tools, "messages": messages}


def render(reply: Reply) -> Json:
    says, usage = reply.says, reply.usage
    part = {"text": says} if isinstance(says, str) else {"functionCall": {"name": says.name, "args": says.input}}
    thoughts = usage.output // 2
    return {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "modelVersion": reply.model,
        "usageMetadata": {
            "promptTokenCount": usage.prompt,
            "cachedContentTokenCount": usage.read,
            "candidatesTokenCount": usage.output - thoughts,
            "thoughtsTokenCount": thoughts,
        },
    }
