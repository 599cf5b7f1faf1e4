"""Calls each API through the gateway with its official SDK. Start it with `run`, which isolates it."""

import json
import math
from collections.abc import Callable
from typing import Any

import anthropic
import openai
from rig.forge import Forge
from rig.upstream import Upstream

CLAUDE, GPT = "claude-sonnet-4-6", "gpt-6.1-terra"
TEXT = "Hello there"
TURNS = 14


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


def check(forgectl: Forge, upstream: Upstream) -> None:
    url = forgectl.gateway(upstream.url)
    claude = anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0)
    gpt = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0)
    limit = {"x-status": "429"}
    limited = calls(claude.with_options(default_headers=limit), gpt.with_options(default_headers=limit))
    for name, call in calls(claude, gpt).items():
        api = name.partition("_")[0]
        assert call(history(api, name)) == TEXT, name
        assert "[result masked" in json.dumps(upstream.calls[-1].request), name
        assert forgectl("recall", f"{name}/0")["text"].startswith(f"{name} 0.0"), name
        status, message = error_of(limited[name], api)
        assert status == 429 and "Slow down." in message, message
        assert math.isclose(forgectl("budget")["spent_usd"], upstream.usd), name
        print(f"{name}: answered, masked, recalled and booked; a 429 arrives as it was sent")
    assert claude.messages.count_tokens(model=CLAUDE, messages=[{"role": "user", "content": TEXT}]).input_tokens == 4

    forgectl.prefer("budget_ceiling: 0.001")
    sent = len(upstream.calls)
    for name, call in calls(claude, gpt).items():
        api = name.partition("_")[0]
        status, message = error_of(call, api)
        assert status == (402 if api == "messages" else 400) and "budget_ceiling" in message, message
    assert len(upstream.calls) == sent
    print(f"a reached ceiling stops each; anthropic {anthropic.__version__} and openai {openai.__version__} pass")


if __name__ == "__main__":
    with Forge("version: 1") as forge, Upstream(lambda *_: TEXT).serving() as mock:
        check(forge, mock)
