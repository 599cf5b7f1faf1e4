#!/usr/bin/env python3
"""Routing's whole loop in a temporary home, against a made-up provider on loopback. It needs `forgectl` and no key."""

import json
import os
import shlex
import subprocess
import tempfile
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

MODEL, EFFORT = "claude-opus-5-6", "max"
OUTPUT_TOKENS = {"low": 2_000, "medium": 4_000, "high": 8_000, "xhigh": 12_000, "max": 16_000}


class Provider(BaseHTTPRequestHandler):
    """Answers every prompt, at a length that grows with the effort."""

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        usage = {"input_tokens": 3_000, "output_tokens": OUTPUT_TOKENS[request["output_config"]["effort"]]}
        reply = {"type": "message", "model": MODEL, "content": [{"type": "text", "text": "Done."}], "usage": usage}
        body = json.dumps(reply | {"stop_reason": "end_turn"}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Stays quiet."""


def quietly(*args: str, stdin: str = "") -> str:
    return subprocess.run(["forgectl", *args], input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def show(*args: str) -> None:
    print(f"\n$ {shlex.join(['forgectl', *args])}", flush=True)
    subprocess.run(["forgectl", *args], check=True)


def turn(upstream: str, session: str, prompt: str) -> None:
    """Does what Claude Code does under `forgectl run`: it asks for a choice, and calls through the gateway."""
    own = {"prompt": prompt, "model": MODEL, "effort": EFFORT, "effortKeepsCache": True}
    choice = json.loads(quietly("--session", session, "--json", "hook", "turn", stdin=json.dumps(own)))
    url = json.loads(quietly("--session", session, "--json", "gateway", "--anthropic", upstream))["url"]
    request = {
        "model": choice["model"],
        "output_config": {"effort": choice["effort"]},
        "max_tokens": 32_000,
        "tools": [{"name": "Read", "input_schema": {"type": "object"}}],
        "messages": [{"role": "user", "content": prompt}],
    }
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.open(f"{url}/v1/messages", json.dumps(request).encode()).read()
    print(f"\n[{session}] {prompt}  ->  {choice['status']}", flush=True)


def loop(upstream: str) -> None:
    show("init")
    print(f"\n== 1. Your agent is set to {MODEL} at {EFFORT} effort. Turns start at high, and ratings move them.")
    turn(upstream, "left", "Rename `total` to `subtotal`.")
    show("--session", "left", "rate", "over")
    turn(upstream, "left", "Sort the imports.")

    print("\n== 2. A second session agrees, which moves the project.")
    turn(upstream, "right", "Fix the typo in the README.")
    show("--session", "right", "rate", "over")
    show("route", "turn", "--model", MODEL, "--effort", EFFORT)

    print("\n== 3. A turn falls short, and the very next one gets more.")
    turn(upstream, "third", "Find the race in the checkout.")
    show("--session", "third", "rate", "under")
    turn(upstream, "third", "Look again.")

    print("\n== 4. A unit with a check starts low, and climbs if it fails.")
    start = ["start", "execute-task", "M001/S01/T01", "--model", MODEL, "--effort", EFFORT, "--checked"]
    show(*start)
    show("finish", "--failed", "--cost", "0.40")
    show(*start)
    show("finish", "--ok", "--cost", "1.10")

    print("\n== 5. What routing did.")
    show("history")
    show("report")


def main() -> None:
    with tempfile.TemporaryDirectory() as root, HTTPServer(("127.0.0.1", 0), Provider) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        (project := Path(root, "project")).mkdir()
        os.chdir(project)
        os.environ["FORGE_HOME"] = str(Path(root, "forge"))
        os.environ.pop("FORGE_SESSION", None)
        try:
            loop(f"http://127.0.0.1:{provider.server_port}")
        finally:
            quietly("stop")


if __name__ == "__main__":
    main()
