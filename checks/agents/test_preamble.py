"""`inspect` names what the real agents put at the start of every call."""

from agents import Claude, Codex, Opencode, Pi
from rig.conversation import Format
from rig.forge import write
from scripts import FINISHED, Reader
from world import World


class Preamble(World):
    def check(self, agent, instructions):
        write(self.project / instructions, "Keep each change small, and say why you made it.\n" * 100)
        agent.configure(self.home, self.upstream(Reader(agent, self.notes, 1)).url)
        self.assertIn(FINISHED, self.finish(self.launch(agent)).stdout)

        parts = self.forgectl("inspect", "--live")["preamble"]["parts"]
        [file] = [part for part in parts if part["kind"] == "instruction_file"]
        self.assertEqual(file["name"], str(self.project / instructions))
        self.assertTrue(1000 < file["tokens"] < 2500 and file["week_cost_usd"] > 0, file)
        self.assertEqual([part["used"] for part in parts if part["kind"] == "tool"].count(True), 1)
        return {part["name"]: part["used"] for part in parts if part["kind"] == "mcp_server"}

    def test_claude(self):
        # The recall tool is deferred, so it is no part of the preamble.
        self.assertEqual(self.check(Claude("claude-opus-5-6"), "CLAUDE.md"), {})

    def test_codex(self):
        self.check(Codex("gpt-6.1-terra", Format.RESPONSES), "AGENTS.md")

    def test_opencode(self):
        self.check(Opencode("claude-sonnet-4-6"), "AGENTS.md")

    def test_pi(self):
        self.check(Pi("claude-sonnet-4-6"), "AGENTS.md")
