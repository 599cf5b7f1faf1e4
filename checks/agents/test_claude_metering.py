"""However Claude Code is started after `setup`, the ledger equals the bill and the provider sees no difference."""

import json
import re
import shutil

from claude_world import CLAUDE, MODE, ClaudeWorld, eventually
from rig.conversation import Block, Json
from rig.streams import ToolCall
from scripts import FINISHED, results


class Metering(ClaudeWorld):
    def test_started_by_its_full_path_and_resumed(self) -> None:
        self.begin()
        self.forgectl("stop")
        self.assert_finished(self.finish(self.spawn(str(shutil.which("claude")), MODE, "-p", "Go through the notes.")))
        self.worker.reads += 2
        self.assert_finished(self.claude("--continue"))
        self.assertEqual(len(self.provider.calls), 7)
        self.assert_ledger_matches(self.provider)
        self.assertEqual(len(self.forgectl("report", "--by", "session")["rows"]), 1)

    def test_nested_and_with_a_subagent(self) -> None:
        def script(_: str, blocks: list[Block]) -> ToolCall | str:
            if any("inner task" in block.text for block in blocks if block.kind == "text"):
                return "Inner work is done."
            task = {"description": "Look", "prompt": "The inner task.", "run_in_background": False}
            calls = [ToolCall("Bash", {"command": f"claude {MODE} -p 'The inner task.'"}), ToolCall("Agent", task)]
            return [*calls, FINISHED][min(len(results(blocks)), 2)]

        self.begin(script)
        self.assert_finished(self.claude())
        self.assertIn("Inner work is done.", results(self.provider.calls[-1].seen)[0])
        self.assertGreaterEqual(len(self.provider.calls), 5)
        self.assert_ledger_matches(self.provider)

    def test_a_summary_is_booked_and_the_notes_follow_it(self) -> None:
        self.begin()
        self.assert_finished(self.claude(prompt="Go through the notes. Never touch the billing table."))
        self.claude("--continue", prompt="/compact")
        self.assert_finished(self.claude("--continue"))
        self.assertEqual(self.worker.summaries, 1)
        after = "\n".join(block.text for block in self.provider.calls[-1].seen)
        self.assertEqual(after.count("Never touch the billing table."), 1)
        self.assert_ledger_matches(self.provider)

    def test_the_recall_tool_searches_the_conversation(self) -> None:
        def script(_: str, blocks: list[Block]) -> ToolCall | str:
            calls = [
                ToolCall("Bash", {"command": "echo the gate code is heron$((7 * 6))"}),
                ToolCall("ToolSearch", {"query": "select:mcp__forge__recall"}),
                ToolCall("mcp__forge__recall", {"query": "gate code", "reference": ""}),
            ]
            # Claude Code writes its transcript a moment late, but sooner than any model answers.
            if results(blocks):
                folder = self.home / ".claude/projects"
                eventually(lambda: any("heron42" in file.read_text() for file in folder.glob("*/*.jsonl")))
            return [*calls, FINISHED][len(results(blocks))]

        self.begin(script)
        self.env["ENABLE_TOOL_SEARCH"] = "true"
        self.assert_finished(self.claude())
        self.assertIn("heron42", results(self.provider.calls[-1].seen)[-1])

    def test_a_subscription_gives_its_quota_and_is_not_billed(self) -> None:
        self.begin()
        self.subscribe()
        self.assert_finished(self.claude())
        self.assertEqual([(w["name"], w["used_share"]) for w in self.forgectl("quota")["windows"]], [("5h", 0.2)])
        total = self.forgectl("report")["total"]
        self.assertAlmostEqual(total["subscription_usd"], total["cost_usd"])
        self.assert_ledger_matches(self.provider)

    def test_the_requests_are_those_of_claude_code_alone(self) -> None:
        def requests() -> list[Json]:
            self.worker.done = 0
            self.provider.calls.clear()
            self.assert_finished(self.claude())
            text = json.dumps([call.request for call in self.provider.calls]).replace("\\nmcp__forge__recall", "")
            ids = r"[0-9a-f]{8}-[0-9a-f-]{27}|[0-9a-f]{32,}|cch=\w+|<total_tokens>\d+"
            return list(json.loads(re.sub(ids, "", text)))

        self.begin(installed=False)
        self.env["ENABLE_TOOL_SEARCH"] = "true"
        self.worker.read(0)
        alone = requests()
        self.set_up()
        self.assertEqual(requests(), alone)


class OnTheScreen(ClaudeWorld):
    def test_forge_says_what_the_session_has_cost_beside_the_users_status_line(self) -> None:
        self.begin(installed=False)
        self.change_settings({"statusLine": {"type": "command", "command": "echo my own line"}})
        self.prefer("dynamic_routing: {enabled: true, strategy: measured}")
        self.set_up()
        screen = self.interactive()
        screen.type("Go through the notes.")
        self.assertNotIn("Forge", screen.wait_for(FINISHED))
        self.assert_ledger_matches(self.provider)
        calls, cost = len(self.provider.calls), f"${self.provider.usd:.2f}"
        screen.type("/forge")
        screen.wait_for(f"has cost {cost} in {calls} calls")
        screen.wait_for(f"my own line · {CLAUDE.model}")
        screen.wait_for(f"session {cost}")
        screen.type("/rate ok")
        screen.wait_for("Rated")
        self.assertEqual(len(self.provider.calls), calls)
        screen.type("Go on.")
        screen.wait_for(FINISHED, times=2)
        self.assertFalse(any("has cost" in block.text for block in self.provider.calls[-1].seen))

    def test_an_interrupted_reply_is_booked(self) -> None:
        self.begin(lambda *_: "Slowly. " * 500)
        self.provider.pause = 0.05
        screen = self.interactive()
        screen.type("Go through the notes.")
        eventually(lambda: any(call.request.get("tools") for call in self.provider.calls))
        screen.press("", "", "", "Escape")
        screen.wait_for("Interrupted")
        written = sum(call.usage.write_short for call in self.provider.calls)
        eventually(lambda: self.forgectl("report")["total"]["tokens"]["cache_write"] == written)

    def test_a_session_goes_on_in_the_background(self) -> None:
        self.begin()
        self.go_on_in_the_background("claude")
