"""Ceilings inside Claude Code, also where its administrator or a broken daemon takes something away."""

import json
import os
import shutil
import signal
import time
from itertools import pairwise

from claude_world import CLAUDE, ClaudeWorld
from rig.conversation import Block
from rig.provider import MODELS
from rig.streams import ToolCall
from scripts import FINISHED

# Enough for a few calls of the twenty that the work takes.
LOW = "budget_ceiling: 0.15"
HIGH = "budget_ceiling: 50"
REFUSAL = "$0.15"


class Stopped(ClaudeWorld):
    def assert_stopped_within_one_call(self) -> None:
        dearest = max(call.usage.usd(MODELS[CLAUDE.model]) for call in list(self.provider.calls)[1:])
        self.assertTrue(0.1 < self.provider.usd < 0.15 + 2 * dearest, self.provider.usd)


class Ceilings(Stopped):
    def test_print_mode_fails_and_goes_on_once_the_ceiling_is_raised(self) -> None:
        self.begin(20)
        self.prefer(LOW)
        done = self.claude()
        self.assertEqual(done.returncode, 1)
        self.assertIn(REFUSAL, done.stdout + done.stderr)
        self.assert_stopped_within_one_call()
        self.prefer(HIGH)
        self.assert_finished(self.claude("--continue"))
        self.assert_ledger_matches(self.provider)

    def test_the_screen_says_why_and_goes_on_once_the_ceiling_is_raised(self) -> None:
        self.begin(20)
        self.prefer(LOW)
        screen = self.interactive()
        screen.type("Go through the notes.")
        screen.wait_for("forgectl budget")
        self.assert_stopped_within_one_call()
        self.prefer(HIGH)
        screen.type("Go on.")
        screen.wait_for(FINISHED)
        self.assertFalse(any(REFUSAL in block.text for block in self.provider.calls[-1].seen))
        self.assert_ledger_matches(self.provider)

    def test_forge_off_lifts_the_ceiling_and_is_booked(self) -> None:
        self.begin(20)
        self.prefer(LOW)
        self.env["FORGE"] = "off"
        self.assert_finished(self.claude())
        self.assert_ledger_matches(self.provider)


class Managed(Stopped):
    def claude_check(self) -> str:
        return self.finish(self.start("doctor")).stdout

    def test_under_the_guard_a_ceiling_holds_and_a_summary_is_booked_by_its_price(self) -> None:
        self.begin(20)
        self.manage({"cleanupPeriodDays": 30})
        self.prefer(LOW)
        self.assertIn(REFUSAL, self.claude().stdout)
        self.assert_stopped_within_one_call()
        self.prefer(HIGH)
        self.assert_finished(self.claude("--continue"))
        self.claude("--continue", prompt="/compact")
        self.assertEqual(self.worker.summaries, 1)
        self.assertAlmostEqual(self.forgectl("report")["total"]["cost_usd"], self.provider.usd, places=5)

    def test_settings_that_leave_the_mod_leave_the_ceiling(self) -> None:
        self.begin(20)
        for number, (name, settings) in enumerate(
            [
                ("managed-settings.json", {"disableSideloadFlags": True}),
                ("managed-settings.json", {"allowedMcpServers": []}),
                ("managed-mcp.json", {"mcpServers": {}}),
            ],
            start=1,
        ):
            with self.subTest(settings):
                self.manage(settings, name)
                self.prefer(f"budget_ceiling: {0.15 * number:.2f}")
                self.assertIn(f"${0.15 * number:.2f}", self.claude().stdout)
                self.assert_ledger_matches(self.provider)

    def test_with_mods_off_hooks_hold_the_ceiling_and_doctor_says_so(self) -> None:
        self.begin(20)
        self.manage({"pluginConfigs": {"cc-plugin-sec-default@builtin": {"options": {"allowManagedModsOnly": True}}}})
        self.prefer(LOW)
        self.claude()
        self.assert_stopped_within_one_call()
        calls = len(self.provider.calls)
        self.assertIn(REFUSAL, self.claude("--continue").stdout)
        self.assertEqual(len(self.provider.calls), calls)
        self.assertIn("mod did not load", self.claude_check())
        self.prefer(HIGH)
        self.assert_finished(self.claude("--continue"))
        self.assert_ledger_matches(self.provider)

    def test_with_nothing_left_claude_code_works_and_its_transcript_is_booked(self) -> None:
        self.begin(0)
        for settings, flags in [
            ({"allowManagedHooksOnly": True}, []),
            ({"strictKnownMarketplaces": []}, []),
            ({"disableAllHooks": True}, []),
            ({}, ["--bare"]),
            ({}, ["--safe-mode"]),
        ]:
            with self.subTest(settings or flags):
                self.manage(settings)
                self.worker.reads += 1
                self.assert_finished(self.claude(*flags))
                self.assert_ledger_matches(self.provider)


class Outages(ClaudeWorld):
    def signal_at_the_second_call(self, number: signal.Signals) -> None:
        def script(model: str, blocks: list[Block]) -> ToolCall | str:
            self.times.append(time.monotonic())
            if len(self.times) == 2:
                self.addCleanup(self.wake, self.forgectl.pid)
                os.kill(self.forgectl.pid, number)
            return self.worker(model, blocks)

        self.times: list[float] = []
        self.begin(script)
        self.worker.reads = 8

    def wake(self, pid: int) -> None:
        if self.forgectl.pid == pid:
            os.kill(pid, signal.SIGCONT)

    def test_a_killed_daemon_is_started_again(self) -> None:
        self.signal_at_the_second_call(signal.SIGKILL)
        self.prefer(HIGH)
        self.assert_finished(self.claude())
        self.assert_ledger_matches(self.provider)

    def test_a_stuck_daemon_is_waited_for_once(self) -> None:
        self.signal_at_the_second_call(signal.SIGSTOP)
        self.assert_finished(self.claude())
        self.assertEqual(sum(later - earlier > 4 for earlier, later in pairwise(self.times)), 1)
        self.wake(self.forgectl.pid)
        # The transcript is all that Forge has of the later calls. A reply's last line has its usage.
        files = self.home.glob(".claude/projects/*/*.jsonl")
        lines = [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
        replies = {line["message"]["id"]: line["message"] for line in lines if line["type"] == "assistant"}
        if any(reply["usage"]["output_tokens"] == 1 for reply in replies.values()):
            self.skipTest("Claude Code wrote a reply down before its usage had come")
        self.assert_ledger_matches(self.provider)

    def test_under_a_ceiling_a_stuck_daemon_stops_unattended_work(self) -> None:
        self.signal_at_the_second_call(signal.SIGSTOP)
        self.prefer(HIGH)
        done = self.claude()
        self.assertEqual((done.returncode, len(self.provider.calls)), (1, 2))
        self.assertIn("cannot hold your spending ceiling", done.stdout + done.stderr)

    def test_under_a_ceiling_the_screen_says_once_that_the_daemon_is_stuck(self) -> None:
        self.signal_at_the_second_call(signal.SIGSTOP)
        self.prefer(HIGH)
        screen = self.interactive()
        screen.type("Go through the notes.")
        self.assertEqual(screen.wait_for(FINISHED).count("cannot hold your spending ceiling"), 1)

    def test_where_forge_is_not_installed_claude_code_works_as_if_alone(self) -> None:
        self.begin()
        self.prefer(LOW.replace("0.15", "0.01"))
        self.forgectl("stop")
        plugins = self.home / ".local/share/forge-plugins"
        for remove in (plugins / "forgectl").unlink, lambda: shutil.rmtree(plugins):
            remove()
            self.worker.reads += 1
            done = self.claude()
            self.assert_finished(done)
            self.assertEqual(done.stderr, "")
            self.assertFalse(any("forge__" in block.text for block in self.provider.calls[-1].seen))
