"""What the agents' own transcripts tell: the bill where nothing of Forge's runs in them, and what goes unused."""

import json
import shutil

from agents import Codex, Opencode, Pi
from claude_world import MODE, ClaudeWorld
from rig.conversation import Format
from rig.forge import write
from rig.provider import MODELS
from rig.streams import ToolCall
from scripts import Reader, results

SERVER = """
import json, sys
info = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "x", "version": "1"}}
answers = {"initialize": info | {"instructions": "It has the tickets."},
           "tools/list": {"tools": [{"name": "find", "description": "Finds one.", "inputSchema": {"type": "object"}}]}}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": answers.get(message["method"], {})}), flush=True)
"""


def described(name):
    return f"---\nname: {name}\ndescription: Does the {name} work.\n---\nBe careful.\n"


class Transcripts(ClaudeWorld):
    def unused(self):
        return {(part["kind"], part["name"]): part for part in self.forgectl("inspect")["unused"]["parts"]}

    def add_server(self, *command):
        write(self.home / "server.py", SERVER)
        self.finish(self.spawn(*command, "tracker", "--", "python3", str(self.home / "server.py")))

    def converse(self, *last):
        """Three turns on Claude Code's screen. Returns how many suggestions it asked for."""
        before = len(self.provider.calls)
        screen = self.screen("claude", MODE)
        screen.wait_for("shift+tab")
        for turn in range(1, 4):
            screen.type(f"Tidy part {turn} of the cart.")
            screen.wait_for("All tidied.", turn)
            screen.press("End", "End")
        for command, answer in (*last, ("/exit", "ended with")):
            screen.type(command)
            screen.wait_for(answer)
        return sum("SUGGESTION" in call.seen[-1].text for call in list(self.provider.calls)[before:])

    def suggesting(self, *, installed):
        self.begin(lambda _, seen: "run it" if "SUGGESTION" in seen[-1].text else "All tidied.", installed=installed)
        self.env["CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION"] = "true"
        del self.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"]

    def test_with_no_hook_claudes_titles_suggestions_and_summary_are_booked_and_a_fork_adds_only_its_own(self):
        self.suggesting(installed=True)
        self.change_settings({"disableAllHooks": True})
        self.forgectl("stop")
        self.assertGreater(self.converse(("/compact", "Compacted")), 0)
        self.assert_ledger_matches(self.provider)
        self.claude("--continue", "--fork-session")
        self.assert_ledger_matches(self.provider)

    def test_pi_and_opencode_are_booked_without_their_plugins(self):
        self.set_up()
        for folder in (".pi/agent/extensions", ".config/opencode/plugins"):
            shutil.rmtree(self.home / folder)
        recorded = []
        for agent in (Pi("claude-sonnet-4-6"), Opencode("claude-sonnet-4-6")):
            upstream = self.upstream(Reader(agent, self.notes, 2))
            agent.configure(self.home, upstream.url)
            self.plain(agent)
            # opencode records no call for a title.
            upstream.calls = [call for call in upstream.calls if any(block.kind == "tool" for block in call.seen)]
            recorded.append(upstream)
        self.assert_ledger_matches(*recorded)

    def test_claudes_suggestions_are_priced_from_its_total(self):
        self.suggesting(installed=False)
        made = self.converse()
        calls = [call for call in self.provider.calls if "SUGGESTION" in call.seen[-1].text]
        billed = sum(call.usage.usd(MODELS[call.model]) for call in calls)
        part = self.unused()["side_call", "prompt suggestions"]
        self.assertTrue(made > 0 and 0.6 * billed <= part["month_usd"] <= billed, (billed, part))

    def test_each_setting_for_claude_takes_its_part_out_of_the_prompt(self):
        self.begin(lambda _, seen: "Done." if results(seen) else ToolCall("Skill", {"skill": "busy"}), installed=False)
        for name in ("busy", "sleepy"):
            write(self.home / f".claude/skills/{name}/SKILL.md", described(name))
        write(self.home / ".claude/agents/critic.md", described("critic"))
        write(rules := self.home / ".claude/rules/go.md", "Run `gofmt`, `govet` and `golint`.")
        self.add_server("claude", "mcp", "add", "--scope", "user")
        self.claude()
        words = {
            ("skill", "sleepy"): "sleepy",
            ("subagent", "critic"): "the critic work",
            ("mcp_server", "tracker"): "mcp__tracker",
            ("instruction_file", str(rules)): "gofmt",
        }
        unused, sent = self.unused(), json.dumps(self.provider.calls[-1].request)
        self.assertNotIn(("skill", "busy"), unused)
        for part, word in words.items():
            self.assertTrue(word in sent and unused[part]["month_usd"] > 0 and unused[part]["used"] is False, part)
            self.change_settings(json.loads(f"{{{unused[part]['setting']}}}"))
        self.claude()
        self.assertEqual([word for word in words.values() if word in json.dumps(self.provider.calls[-1].request)], [])
        self.assertFalse(words.keys() & self.unused().keys())

    def test_each_setting_for_codex_takes_its_part_out_of_the_prompt(self):
        codex, upstream = Codex("gpt-6.2-sol", Format.RESPONSES), self.upstream(lambda *_: "Done.")
        config = codex.configure(self.home, upstream.url)
        write(self.home / ".codex/skills/sleepy/SKILL.md", described("sleepy"))
        write(self.project / "AGENTS.md", "Run `gofmt`, `govet` and `golint`.")
        self.add_server("codex", "mcp", "add")
        self.plain(codex)
        unused, words = self.unused(), ("sleepy", "mcp__tracker", "gofmt")
        self.assertTrue(all(word in json.dumps(upstream.calls[-1].request) for word in words))
        server = unused["mcp_server", "tracker"]["setting"]
        lines = [
            unused["instruction_file", f"{self.project}/AGENTS.md"]["setting"],
            config.read_text().replace("[mcp_servers.tracker]", server),
            unused["skill", "sleepy"]["setting"],
        ]
        write(config, "\n".join(lines))
        self.plain(codex)
        self.assertEqual([word for word in words if word in json.dumps(upstream.calls[-1].request)], [])
