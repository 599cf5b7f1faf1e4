"""One test's user: a fresh home, a project, a daemon and the upstreams."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import unittest
from pathlib import Path

from agents import Agent, write
from conversation import Json
from upstream import Script, Upstream

PATIENCE_SECONDS = 300
QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DO_NOT_TRACK": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "PI_OFFLINE": "1",
    "PI_TELEMETRY": "0",
}


class World(unittest.TestCase):
    def setUp(self) -> None:
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            self.fail("The agents run only in isolation: use checks/agents/run.")
        # Codex refuses a home below /tmp.
        root = Path(tempfile.mkdtemp(prefix="test-", dir=os.environ["FORGE_AGENTS"]))
        self.addCleanup(shutil.rmtree, root, ignore_errors=True)
        self.home = root / "home"
        # Its name must reach each agent's MCP configuration as text.
        self.project = root / "it's ${HOME} {env:HOME}"
        self.notes = self.project / "notes"
        for folder in (self.home, self.notes):
            folder.mkdir(parents=True)
        self.env = QUIET | {"PATH": os.environ["PATH"], "HOME": str(self.home), "FORGE_HOME": str(root / "forge")}
        subprocess.run(["git", "init", "--quiet"], cwd=self.project, env=self.env, check=True)
        self.addCleanup(self.forgectl, "stop")
        # Where a call ends up if the agent names no upstream.
        self.fallback = self.upstream(lambda model, blocks: "This is the fallback.")
        defaults = {"gateway": {"anthropic_url": self.fallback.url, "openai_url": self.fallback.url}}
        write(root / "forge/PREFERENCES.md", f"---\n{json.dumps(defaults)}\n---\n")

    def upstream(self, script: Script) -> Upstream:
        upstream = Upstream(script)
        self.addCleanup(upstream.close)
        return upstream

    def prefer(self, yaml: str) -> None:
        write(self.project / ".sf/PREFERENCES.md", f"---\n{yaml}\n---\n")

    def forgectl(self, *args: str) -> Json:
        done = self.finish(self.start(*args, "--json"))
        self.assertEqual(done.returncode, 0, done.stderr)
        reply: Json = json.loads(done.stdout)
        return reply

    def start(self, *args: str) -> subprocess.Popen[str]:
        return self.spawn("forgectl", *args)

    def spawn(self, *command: str) -> subprocess.Popen[str]:
        pipe = subprocess.PIPE
        return subprocess.Popen(
            command, cwd=self.project, env=self.env, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True
        )

    def finish(self, process: subprocess.Popen[str]) -> subprocess.CompletedProcess[str]:
        try:
            stdout, stderr = process.communicate(timeout=PATIENCE_SECONDS)
        finally:
            process.terminate()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def launch(self, agent: Agent, *flags: str) -> subprocess.Popen[str]:
        return self.start("run", "--", agent.program, *flags, *agent.headless, "Go through the notes.")

    def assert_ledger_matches(self, *upstreams: Upstream) -> None:
        usages = [call.usage for upstream in upstreams for call in upstream.calls]
        total = self.forgectl("report")["total"]
        billed = {
            "input": sum(usage.input for usage in usages),
            "cache_read": sum(usage.read for usage in usages),
            "cache_write": sum(usage.write_short for usage in usages),
            "cache_write_long": sum(usage.write_long for usage in usages),
            "output": sum(usage.output for usage in usages),
        }
        self.assertEqual(total["tokens"], billed)
        self.assertAlmostEqual(total["cost_usd"], sum(upstream.usd for upstream in upstreams), places=6)
