"""Stands in for Claude Code: takes one turn at $ANTHROPIC_BASE_URL, and answers each tool call with a made-up file."""

import json
import os
import sys
import urllib.request
from typing import Any

MODEL, EFFORT = "claude-opus-5-6", "high"
PROMPT = "Add refunds to the checkout."
LINES_IN_A_FILE = 150
CACHED = {"cache_control": {"type": "ephemeral"}}


def ask(messages: list[Any]) -> Any:
    request = {
        "model": MODEL,
        "max_tokens": 32_000,
        "output_config": {"effort": EFFORT},
        "system": [{"type": "text", "text": "You are a coding agent. " * 500, **CACHED}],
        "tools": [{"name": "Read", "input_schema": {"type": "object"}}],
        "messages": messages,
        **CACHED,
    }
    headers = {"x-api-key": "dummy", "user-agent": "claude-cli/2.1.358 (external, cli)"}
    call = urllib.request.Request(
        f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages", json.dumps(request).encode(), headers
    )
    with urllib.request.urlopen(call) as reply:
        return json.load(reply)["content"]


def result(call: Any) -> Any:
    path = call["input"]["file_path"]
    text = "".join(f"let total_{line} = price_of({line}); // {path}\n" for line in range(LINES_IN_A_FILE))
    return {"type": "tool_result", "tool_use_id": call["id"], "content": text}


def main() -> None:
    if "--version" in sys.argv:
        return print("2.1.358 (Claude Code)")
    messages: list[Any] = [{"role": "user", "content": PROMPT}]
    while True:
        content = ask(messages)
        results = [result(block) for block in content if block["type"] == "tool_use"]
        if not results:
            return print(content[-1]["text"])
        messages += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]


if __name__ == "__main__":
    main()
