"""One test's user: a fresh home, a project, a daemon and the upstreams."""

import json
import os
import socket
import subprocess
import time
import unittest

from agents import Agent
from rig.conversation import Block
from rig.forge import Forge, write
from rig.streams import ToolCall
from rig.upstream import Script, Upstream
from screen import Screen

PATIENCE_SECONDS = 300
CATCH_UP_SECONDS = 20
QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DO_NOT_TRACK": "1",
    "GEMINI_CLI_TRUST_WORKSPACE": "true",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "PI_OFFLINE": "1",
    "PI_TELEMETRY": "0",
}


class World(unittest.TestCase):
    def setUp(self) -> None:
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            self.fail("The agents run only in isolation: use checks/agents/run.")
        # Codex refuses a home below /tmp. The project's name must reach each agent's MCP configuration as text.
        self.forgectl = self.enterContext(Forge(project="it's ${HOME} {env:HOME}", below=os.environ["FORGE_AGENTS"]))
        self.home, self.project, self.env = self.forgectl.user_home, self.forgectl.project, self.forgectl.env
        self.prefer, self.notes = self.forgectl.prefer, self.project / "notes"
        self.notes.mkdir()
        self.env |= QUIET
        subprocess.run(["git", "init", "--quiet"], cwd=self.project, env=self.env, check=True)
        # Where a call ends up if the agent names no upstream.
        self.fallback = self.upstream(lambda model, blocks: "This is the fallback.")
        defaults = {"gateway": {"anthropic_url": self.fallback.url, "openai_url": self.fallback.url}}
        write(self.forgectl.home / "PREFERENCES.md", f"---\n{json.dumps(defaults)}\n---\n")

    def upstream(self, script: Script, window: int = 1_000_000) -> Upstream:
        def answer(model: str, blocks: list[Block]) -> ToolCall | str:
            # Side calls, such as a title, have no tools.
            return script(model, blocks) if any(block.kind == "tool" for block in blocks) else "A title"

        return self.enterContext(Upstream(answer, window=window).serving())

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

    def set_up(self) -> None:
        """Installs Forge into the agents."""
        self.assertTrue(self.forgectl("setup", "--yes")["applied"])

    def plain(self, agent: Agent, *flags: str) -> subprocess.CompletedProcess[str]:
        """The agent, started as it would be without Forge."""
        return self.finish(self.spawn(agent.program, *agent.headless, *flags, "Go through the notes."))

    def screen(self, *command: str) -> Screen:
        return self.enterContext(Screen(list(command), self.project, self.env))

    def assert_ledger_matches(self, *upstreams: Upstream) -> None:
        usages = [call.usage for upstream in upstreams for call in upstream.calls]
        # A transcript is read a moment after it is written.
        deadline, output = time.monotonic() + CATCH_UP_SECONDS, sum(usage.output for usage in usages)
        while self.forgectl("report")["total"]["tokens"]["output"] < output and time.monotonic() < deadline:
            time.sleep(0.2)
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
