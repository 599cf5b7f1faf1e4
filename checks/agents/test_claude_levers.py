"""What Forge does inside Claude Code: compactions, keep-alives, effort, and leaving the user's own settings alone."""

from claude_world import ClaudeWorld, asks_for_summary
from rig.conversation import Block
from rig.streams import ToolCall
from rig.upstream import Call
from screen import Screen
from scripts import FINISHED, results

# Enough notes for a compaction to fall due in mid-turn.
LONG = 80
LINE = "Forge chose to compact"
# Stands in for the daemon, whose choice of an idle moment rests on the user's habits.
ORDERS = """#!/bin/sh
case $(cat) in
    *'"woken"'*) echo '{"compact": true, "why": "Forge chose to compact while idle."}' ;;
    *'"turn_ended"'*) echo '{"wake_ms": 4000000000000}' ;;
    *'"next":{"id"'*) echo '{"lifetime_seconds": 3600}' ;;
    *'"next":{}'*) [ -e due ] && echo '{"compact": true, "why": "Forge chose to compact first."}' || echo '{}' ;;
    *hook_event_name*) ;;
    *) echo '{}' ;;
esac
"""
RULE = "Never touch the billing table."


def is_keep_alive(call: Call) -> bool:
    return bool(call.request["max_tokens"] == 1)


class Compacting(ClaudeWorld):
    def assert_compacted_with_notes(self) -> None:
        first = next(n for n, call in enumerate(self.provider.calls) if asks_for_summary(call.seen))
        self.assertTrue(116_000 < self.provider.calls[first].usage.prompt < 330_000)
        self.assertIn(RULE, "".join(block.text for block in self.provider.calls[-1].seen))
        self.assertLessEqual(self.worker.summaries, 2)

    def test_in_mid_turn_with_one_line_and_one_run_of_the_users_hook(self) -> None:
        self.begin(LONG)
        hook = {"type": "command", "command": 'echo >> "$HOME/precompact"'}
        self.change_settings({"hooks": {"PreCompact": [{"hooks": [hook]}]}})
        screen = self.interactive()
        screen.type(f"Go through the notes. {RULE}")
        shown = screen.wait_for(FINISHED)
        self.assertEqual((shown.count(LINE), shown.count("forgectl")), (self.worker.summaries, 0), shown)
        self.assert_compacted_with_notes()
        self.assertTrue(any("the user's constraints" in call.seen[-1].text for call in self.provider.calls))
        self.assertEqual(len((self.home / "precompact").read_text().splitlines()), self.worker.summaries)
        self.assert_ledger_matches(self.provider)
        screen.type("/forge")
        screen.wait_for("It expects to compact at about")
        screen.wait_for(f"than carrying the history: {self.worker.summaries}")

    def test_under_the_guard(self) -> None:
        self.begin(LONG)
        self.manage({"cleanupPeriodDays": 30})
        self.assert_finished(self.claude(prompt=f"Go through the notes. {RULE}"))
        self.assert_compacted_with_notes()
        self.assertAlmostEqual(self.forgectl("report")["total"]["cost_usd"], self.provider.usd, places=4)

    def test_under_run_with_the_plugin_installed_too(self) -> None:
        self.begin(LONG)
        self.prefer("context_management: {observation_masking: false}")
        self.prefix = ("forgectl", "run", "--")
        self.assert_finished(self.claude(prompt=f"Go through the notes. {RULE}"))
        self.assert_compacted_with_notes()
        self.assertEqual(self.provider.calls[-1].seen[-1].text.count(RULE), 0)
        self.assertEqual("".join(block.text for block in self.provider.calls[-1].seen).count(RULE), 1)
        self.assert_ledger_matches(self.provider)


class Holding(ClaudeWorld):
    def test_a_setting_of_the_users_own_stands(self) -> None:
        self.begin(LONG)
        self.assert_finished(self.claude("--autocompact=600k"))
        self.assertEqual(self.worker.summaries, 0)

    def test_forge_off_stops_the_levers_for_the_session(self) -> None:
        self.begin(1)
        self.assert_finished(self.claude())
        self.assertIn("/forge on", self.claude("--continue", prompt="/forge off").stdout)
        self.worker.reads = LONG
        self.assert_finished(self.claude("--continue"))
        self.assertEqual(self.worker.summaries, 0)
        self.assert_ledger_matches(self.provider)

    def test_nothing_is_forced_while_a_subagent_runs(self) -> None:
        def script(model: str, blocks: list[Block]) -> ToolCall | str:
            if any(block.text == "Wait for the sign." for block in blocks if block.kind == "text"):
                wait = ToolCall("Bash", {"command": "until [ -e sign ]; do sleep 0.2; done", "timeout": 300_000})
                return "It came." if results(blocks) else wait
            if not results(blocks) and not self.worker.done:
                task = {"description": "Wait", "prompt": "Wait for the sign.", "run_in_background": True}
                return ToolCall("Agent", task)
            if self.worker.done == LONG:
                seen.append(self.worker.summaries)
                (self.project / "sign").touch()
            return self.worker(model, blocks)

        seen: list[int] = []
        self.begin(script)
        self.worker.reads = LONG
        self.assertEqual(self.claude().returncode, 0)
        self.assertEqual(seen[0], 0)


class Pauses(ClaudeWorld):
    def work(self) -> Screen:
        screen = self.interactive("claude", self.own_clock())
        screen.type("Go through the notes.")
        screen.wait_for(FINISHED)
        return screen

    def run_a_long_tool(self, *, subscribed: bool) -> int:
        """Time passes while the last tool runs. Returns the size of the prompt before it."""

        def script(model: str, blocks: list[Block]) -> ToolCall | str:
            is_last = len(results(blocks)) == self.worker.reads and blocks[-1].text != "."
            return ToolCall("Bash", {"command": "touch pause; sleep 5"}) if is_last else self.worker(model, blocks)

        self.begin(script)
        self.worker.reads = 20
        if subscribed:
            self.subscribe()
        self.work()
        self.assert_ledger_matches(self.provider)
        return next(call.usage.prompt for call in self.provider.calls if len(results(call.seen)) == self.worker.reads)

    def test_a_keys_cache_is_kept_warm(self) -> None:
        prompt = self.run_a_long_tool(subscribed=False)
        # While a tool runs, Claude Code leaves the last result out of what it marks for the cache.
        self.assertGreater(min(call.usage.read for call in self.provider.calls if is_keep_alive(call)), 0.95 * prompt)

    def test_a_subscriptions_cache_is_left_alone(self) -> None:
        self.run_a_long_tool(subscribed=True)
        self.assertFalse(any(map(is_keep_alive, self.provider.calls)))

    def test_an_idle_compaction_keeps_the_draft_and_a_lifetime_is_borrowed_for_the_call_alone(self) -> None:
        def script(model: str, blocks: list[Block]) -> ToolCall | str:
            look = ToolCall("Bash", {"command": 'echo "is [${CLAUDE_CODE_PROMPT_CACHE_TTL-}]"'})
            return self.worker(model, blocks) if results(blocks) else look

        self.begin(script)
        self.worker.reads = 3
        self.change_settings({"statusLine": {"type": "command", "command": "echo 'session $'"}})
        (self.home / ".local/share/forge-plugins/forgectl").write_text(ORDERS)
        screen = self.work()
        last = max(self.provider.calls, key=lambda call: call.usage.prompt)
        self.assertEqual((results(last.seen)[0], last.usage.write_short), ("is []", 0))
        screen.press(*"draft")
        self.pause()
        shown = " ".join(screen.wait_for("Forge chose to compact while idle.").split())
        self.assertTrue("❯ draft" in shown and "forgectl" not in shown, shown)
        self.assertEqual(self.worker.summaries, 1)

    def test_a_compaction_that_is_due_at_a_prompt_comes_before_its_first_call(self) -> None:
        self.begin()
        self.change_settings({"statusLine": {"type": "command", "command": "echo 'session $'"}})
        (self.home / ".local/share/forge-plugins/forgectl").write_text(ORDERS)
        screen = self.work()
        (self.project / "due").touch()
        screen.type("Go on.")
        self.assertEqual(screen.wait_for(FINISHED, times=2).count("Forge chose to compact first."), 1)
        self.assertEqual(self.worker.summaries, 1)
