"""Calls each API through the gateway with its official SDK. Start it with `run`, which isolates it."""

from __future__ import annotations

import json
import math
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anthropic
import openai

# isort: split
from upstream import CACHED, INPUT, OUTPUT, TEXT, Upstream

CLAUDE, GPT = "claude-sonnet-4-6", "gpt-6.2-sol"
CALL_USD = {
    CLAUDE: (INPUT * 3 + CACHED * 0.3 + OUTPUT * 15) / 1e6,
    GPT: (INPUT * 2 + CACHED * 0.1 + OUTPUT * 10) / 1e6,
}
TURNS = 14
PROJECT = Path.home() / "project"


def forgectl(*arguments: str) -> Any:
    command = [sys.argv[1], "-C", str(PROJECT), "--json", *arguments]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def history(api: str, topic: str) -> list[Any]:
    """A conversation that has read a file on each turn."""
    items: list[Any] = [{"role": "user", "content": topic}]
    for turn in range(TURNS):
        call, given = f"call_{turn}", {"path": f"{topic}/{turn}"}
        text = "".join(f"{topic} {turn}.{line}: the quick brown fox\n" for line in range(100))
        function = {"name": "read", "arguments": json.dumps(given)}
        by_api: dict[str, list[Any]] = {
            "messages": [
                {"role": "assistant", "content": [{"type": "tool_use", "id": call, "name": "read", "input": given}]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": text}]},
            ],
            "chat": [
                {"role": "assistant", "tool_calls": [{"id": call, "type": "function", "function": function}]},
                {"role": "tool", "tool_call_id": call, "content": text},
            ],
            "responses": [
                {"type": "function_call", "call_id": call, **function},
                {"type": "function_call_output", "call_id": call, "output": text},
            ],
        }
        items += by_api[api]
    return items


def calls(claude: anthropic.Anthropic, gpt: openai.OpenAI) -> dict[str, Callable[[list[Any]], str | None]]:
    """By its API's name and manner, a call that returns the reply's text."""

    def messages(items: list[Any]) -> str:
        reply = claude.messages.create(model=CLAUDE, max_tokens=100, messages=items)
        return "".join(block.text for block in reply.content if block.type == "text")

    def messages_streamed(items: list[Any]) -> str:
        with claude.messages.stream(model=CLAUDE, max_tokens=100, messages=items) as stream:
            return stream.get_final_text()

    def chat(items: list[Any]) -> str | None:
        return gpt.chat.completions.create(model=GPT, messages=items).choices[0].message.content

    def chat_streamed(items: list[Any]) -> str:
        # As most programs do, this indexes every chunk, and so would fail on a usage chunk.
        chunks = gpt.chat.completions.create(model=GPT, messages=items, stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    def responses(items: list[Any]) -> str:
        return gpt.responses.create(model=GPT, input=items).output_text

    def responses_streamed(items: list[Any]) -> str:
        with gpt.responses.stream(model=GPT, input=items) as stream:
            return stream.get_final_response().output_text

    every = (messages, messages_streamed, chat, chat_streamed, responses, responses_streamed)
    return {call.__name__: call for call in every}


def error_of(call: Callable[[list[Any]], object], api: str) -> tuple[int, str]:
    try:
        call(history(api, "error"))
    except (anthropic.APIStatusError, openai.APIStatusError) as error:
        return error.status_code, error.message
    raise AssertionError(f"{api} raised no error")


def check(upstream: Upstream) -> None:
    url = forgectl("gateway", "--anthropic", upstream.url, "--openai", upstream.url)["url"]
    claude = anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0)
    gpt = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0)
    limit = {"x-status": "429"}
    limited = calls(claude.with_options(default_headers=limit), gpt.with_options(default_headers=limit))
    expected = 0.0
    for name, call in calls(claude, gpt).items():
        api = name.partition("_")[0]
        assert call(history(api, name)) == TEXT, name
        assert "[result masked" in upstream.requests[-1], name
        assert forgectl("recall", f"{name}/0")["text"].startswith(f"{name} 0.0"), name
        status, message = error_of(limited[name], api)
        assert status == 429 and "Slow down." in message, message
        expected += CALL_USD[CLAUDE if api == "messages" else GPT]
        assert math.isclose(forgectl("budget")["spent_usd"], expected), name
        print(f"{name}: answered, masked, recalled and booked; a 429 arrives as it was sent")
    assert claude.messages.count_tokens(model=CLAUDE, messages=history("messages", "count")).input_tokens == INPUT

    (PROJECT / ".sf" / "PREFERENCES.md").write_text("---\nbudget_ceiling: 0.001\n---\n")
    sent = len(upstream.requests)
    for name, call in calls(claude, gpt).items():
        api = name.partition("_")[0]
        status, message = error_of(call, api)
        assert status == (402 if api == "messages" else 400) and "budget_ceiling" in message, message
    assert len(upstream.requests) == sent
    print(f"a reached ceiling stops each; anthropic {anthropic.__version__} and openai {openai.__version__} pass")


if __name__ == "__main__":
    (PROJECT / ".sf").mkdir(parents=True)
    try:
        check(Upstream())
    finally:
        forgectl("stop")
