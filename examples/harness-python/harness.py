"""Runs one unit of work through Forge: start, build the prompt, optimize each request, report its usage, finish.

Usage: python harness.py SOCKET PROJECT UNIT_TYPE UNIT_ID
"""

import json
import sys
from pathlib import Path
from typing import Any

import grpc
from forge.v1 import common_pb2, context_pb2, prompt_pb2, routing_pb2
from forge.v1.context_pb2_grpc import MaskingStub
from forge.v1.prompt_pb2_grpc import PromptsStub
from forge.v1.routing_pb2_grpc import RoutingStub

Json = dict[str, Any]

SESSION_MODEL = "claude-sonnet-4-6"
TOOLS = [{"name": "read", "input_schema": {"type": "object", "properties": {"path": {"type": "string"}}}}]
CHANNEL_OPTIONS = [
    ("grpc.default_authority", "localhost"),  # grpcio would send the socket's path, which is no valid authority
    ("grpc.max_receive_message_length", 129 << 20),
]


def call_model(request: bytes, betas: list[str]) -> tuple[int, bytes]:
    """A scripted stand-in. A real harness posts `request` to the provider, with `betas` in `anthropic-beta`."""
    turn = len(json.loads(request)["messages"]) // 2
    read = {"type": "tool_use", "id": f"call_{turn}", "name": "read", "input": {"path": f"src/module_{turn}.txt"}}
    content = [{"type": "text", "text": f"I have seen up to module_{turn - 1}."}, *([read] if turn < 30 else [])]
    usage = {"input_tokens": len(request) // 3, "output_tokens": 40}
    return 200, json.dumps({"content": content, "usage": usage}).encode()


def run_tool(call: Json) -> Json:
    """Another stand-in."""
    text = "".join(f"line {number} of {call['input']['path']}\n" for number in range(200))
    return {"type": "tool_result", "tool_use_id": call["id"], "content": text}


def ask(masking: MaskingStub, scope: common_pb2.Scope, run: str, request: Json) -> list[Json]:
    """One model call. Forge always gets the raw history, and the provider gets what Forge returns."""
    while True:
        lean = masking.Optimize(context_pb2.OptimizeRequest(scope=scope, request=json.dumps(request).encode(), run=run))
        for advice in lean.advice:
            print(f"advice: {advice}", file=sys.stderr)
        status, response = call_model(lean.request, list(lean.betas))
        usage = context_pb2.ReportUsageRequest(scope=scope, call=lean.call.id, response=response, status=status)
        if masking.ReportUsage(usage).retry:
            continue
        if status != 200:
            raise RuntimeError(f"the provider answered {status}")
        content: list[Json] = json.loads(response)["content"]
        return content


def run_unit(channel: grpc.Channel, scope: common_pb2.Scope, kind: str, unit: str) -> None:
    routing, masking = RoutingStub(channel), MaskingStub(channel)
    decision = routing.Start(routing_pb2.StartRequest(scope=scope, unit_type=kind, unit_id=unit, model=SESSION_MODEL))
    if decision.skip:
        print(f"{kind} {unit} is skipped")
        return
    model, ok = decision.model or SESSION_MODEL, False
    try:
        wanted = prompt_pb2.BuildPromptRequest(scope=scope, unit_type=kind, unit_id=unit, model=SESSION_MODEL)
        messages: list[Json] = [{"role": "user", "content": PromptsStub(channel).BuildPrompt(wanted).text}]
        while not ok:
            request = {"model": model, "max_tokens": 8192, "tools": TOOLS, "messages": messages}
            content = ask(masking, scope, decision.run, request)
            results = [run_tool(part) for part in content if part["type"] == "tool_use"]
            messages += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]
            ok = not results
    finally:
        # An open run holds its reservation, so an error finishes it too. Routing learns nothing from an abandoned run.
        finished = routing.Finish(routing_pb2.FinishRequest(scope=scope, run=decision.run, ok=ok, abandoned=not ok))
    print(f"{kind} {unit} ran on {model} ({decision.tier}) for ${finished.cost_usd:.4f}")


def main(socket: str, project: str, kind: str, unit: str) -> None:
    scope = common_pb2.Scope(dir=str(Path(project).resolve()), session="harness-python")
    with grpc.insecure_channel(f"unix:{socket}", options=CHANNEL_OPTIONS) as channel:
        try:
            run_unit(channel, scope, kind, unit)
        except grpc.RpcError as error:
            sys.exit(f"{error.code().name}: {error.details()}")


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
