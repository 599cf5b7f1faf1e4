"""pi and opencode after `forgectl setup`: started as ever, and talking straight to their providers."""

import base64
import json
import os
import re
import shutil
import signal

from agents import Opencode, Pi
from rig.conversation import Format
from rig.forge import write
from rig.provider import CLEARED, MODELS
from rig.upstream import CHATGPT
from scripts import ANCHOR, FINISHED, MAX_READS, STUB, Compactor, Reader, Recaller, asks_for_summary, note, results
from world import World

MODEL = "claude-sonnet-4-6"
BINDING = "claude-opus-5-6"
LOCAL = "qwen-local"
CEILING_USD = 0.2


class Installed:
    """What holds for both."""

    def install(self, script, model=MODEL, form=Format.MESSAGES, **arguments):
        self.agent = self.kind(model, form)
        self.script = script(self.agent, self.notes, **arguments)
        upstream = self.upstream(self.script)
        self.agent.configure(self.home, upstream.url)
        self.set_up()
        return upstream

    def succeeds(self, *flags):
        done = self.plain(self.agent, *flags)
        self.assertEqual(done.returncode, 0, done.stderr[-2000:])
        self.assertIn(FINISHED, done.stdout, done.stderr[-2000:])
        return done

    def test_until_forge_acts_the_requests_are_the_agents_own_and_nothing_shows(self):
        upstream = self.install(Reader, reads=0)
        installed = self.succeeds()
        self.assert_ledger_matches(upstream)
        self.forgectl("setup", "--undo")
        self.assertEqual(self.succeeds().stderr, installed.stderr)
        first, second = (json.dumps(call.request) for call in upstream.calls if "tools" in call.request)
        self.assertEqual(*(re.sub(r', "ttl": "1h"', "", text) for text in (first, second)))

    def test_a_local_model_is_free(self):
        self.install(Reader, LOCAL, Format.CHAT, reads=1)
        self.succeeds()
        report = self.forgectl("report")
        self.assertEqual([row["name"] for row in report["by_model"]], [f"local/{LOCAL}"])
        self.assertEqual((report["total"]["cost_usd"], report["total"]["unpriced_tokens"]), (0, 0))

    def check_masks(self, model, form, sign):
        self.prefer("context_management: {compact_by_price: false}")
        upstream = self.install(Recaller, model, form)
        self.succeeds()
        self.assertEqual(upstream.rejections, [])
        self.assertTrue(self.script.hidden.startswith(sign), self.script.hidden)
        last = max(upstream.calls, key=lambda call: len(call.seen)).seen
        for line in note(self.script.recalled):
            self.assertIn(line, results(last)[self.script.recall_turn])
        self.assert_ledger_matches(upstream)
        return upstream, last

    def test_old_results_are_masked_and_recalled(self):
        self.check_masks("gpt-6.1-terra", Format.CHAT, STUB)

    def test_bound_thinking_is_kept_and_the_session_resumes_without_forge(self):
        upstream, last = self.check_masks(BINDING, Format.MESSAGES, CLEARED)
        self.assertEqual(sum(block.kind == "thinking" for block in last), len(results(last)))
        self.assertEqual(sum("forgectl recall" in block.text and block.kind != "call" for block in last), 1)
        self.forgectl("setup", "--undo")
        self.succeeds("--continue")
        self.assertEqual(upstream.rejections, [])

    def test_it_compacts_in_mid_turn_and_then_has_notes_and_recall(self):
        self.prefer("context_management: {observation_masking: false}")
        upstream = self.install(Compactor, reads=90)
        self.succeeds()
        self.assertTrue(100_000 < max(call.usage.prompt for call in upstream.calls) < 215_000)
        last = upstream.calls[-1].seen
        self.assertIn(note(0)[0], results(last)[-1])
        self.assertRegex(next(block.text for block in last if ANCHOR in block.text), r"<user[^>]*>\s*\"?Go through")
        self.assert_ledger_matches(upstream)

    def test_a_ceiling_stops_the_next_call_until_it_is_raised(self):
        upstream = self.install(Reader, reads=MAX_READS)
        self.prefer(f"budget_ceiling: {CEILING_USD}")
        for flags in ([], ["--continue"]):
            done = self.plain(self.agent, *flags)
            self.assertNotEqual(done.returncode, 0)
            self.assertIn("ceiling", done.stdout + done.stderr)
            self.assertTrue(0 < upstream.usd - upstream.calls[-1].usage.usd(MODELS[MODEL]) <= CEILING_USD)
        self.script.reads = 0
        self.prefer("budget_ceiling: 5")
        self.succeeds("--continue")
        self.assert_ledger_matches(upstream)

    def test_with_forge_off_no_ceiling_holds_and_the_work_is_booked(self):
        upstream = self.install(Reader, reads=1)
        self.prefer("budget_ceiling: 0")
        self.env["FORGE"] = "off"
        self.succeeds()
        upstream.calls = [call for call in upstream.calls if "tools" in call.request]
        self.assert_ledger_matches(upstream)

    def test_it_outlives_a_daemon_that_is_killed_or_stuck_and_a_forge_that_is_gone(self):
        upstream = self.install(Reader, reads=3)
        pids, answer = [self.forgectl.pid], upstream.script

        def script(model, blocks):
            if len(results(blocks)) == 2 and pids:
                os.kill(pids.pop(), signal.SIGKILL)
            return answer(model, blocks)

        upstream.script = script
        self.succeeds()
        self.assert_ledger_matches(upstream)

        os.kill(pid := self.forgectl.pid, signal.SIGSTOP)
        self.addCleanup(os.kill, pid, signal.SIGCONT)
        self.succeeds()
        self.prefer("budget_ceiling: 5")
        stopped = self.plain(self.agent)
        self.assertNotEqual(stopped.returncode, 0)
        self.assertIn("cannot hold your spending ceiling", stopped.stdout + stopped.stderr)

        shutil.rmtree(self.home / ".local/share/forge-plugins")
        self.assertNotIn("orge", self.succeeds().stderr)

    def test_under_run_one_copy_of_the_plugin_works(self):
        upstream = self.install(Reader, reads=1)
        self.assertIn(f"forge: {2 + (self.kind is Opencode)} calls", self.finish(self.launch(self.agent)).stderr)
        self.assert_ledger_matches(upstream)

    def test_on_its_screen_a_ceiling_is_shown(self):
        upstream = self.install(Reader, reads=1)
        screen = self.screen(self.agent.program)
        screen.wait_for(self.ready)
        screen.type("Read them.")
        screen.wait_for(FINISHED)
        self.prefer("budget_ceiling: 0.001")
        screen.type("Once more.")
        screen.wait_for("budget ceiling of")
        self.assert_ledger_matches(upstream)
        return self.check_screen(screen)


class InPi(Installed, World):
    kind, ready = Pi, MODEL

    def check_screen(self, screen):
        screen.type("/forge")
        screen.wait_for("has cost $0.0")

    def configure_model(self, **more):
        path = self.home / ".pi/agent/models.json"
        settings = json.loads(path.read_text())
        settings["providers"]["anthropic"]["models"][0] |= more
        path.write_text(json.dumps(settings))

    def test_a_thread_gives_way_to_the_whole_history_once_forge_edits_it(self):
        self.prefer("context_management: {compact_by_price: false}")
        upstream = self.install(Recaller)
        self.configure_model(compat={"supportsMessageThreads": True}, promptCache={"short": 300})
        self.succeeds()
        self.assertTrue(self.script.hidden.startswith(STUB))
        self.assertEqual(upstream.calls[1].request["thread"]["type"], "continue")
        self.assertNotIn("thread", upstream.calls[-1].request)
        self.assert_ledger_matches(upstream)

    def test_a_compaction_that_falls_due_as_a_turn_ends_waits_for_the_next_prompt(self):
        self.prefer("context_management: {observation_masking: false}")
        upstream = self.install(Compactor, reads=90, rests=[2, 58])
        self.succeeds("Begin.", "Go on.")
        self.assertTrue(any(asks_for_summary(call.seen) for call in upstream.calls))
        self.assertTrue(any(ANCHOR in block.text for block in upstream.calls[-1].seen))
        self.assert_ledger_matches(upstream)

    def test_calls_that_cannot_be_carried_are_booked_and_held_to_the_ceiling(self):
        # With a ChatGPT login it compresses its requests. No transcript is left to book them.
        upstream = self.install(Reader, "gpt-6.2-sol", Format.RESPONSES, reads=MAX_READS)
        claims = json.dumps({"https://api.openai.com/auth": {"chatgpt_account_id": "dummy"}})
        login = {"type": "oauth", "access": f"e30.{base64.b64encode(claims.encode()).decode()}.dummy"}
        write(self.home / ".pi/agent/auth.json", {"openai-codex": login | {"refresh": "dummy", "expires": 4e12}})
        origin, upstream.prefix = upstream.url.removesuffix(upstream.prefix), CHATGPT
        write(self.home / ".pi/agent/models.json", {"providers": {"openai-codex": {"baseUrl": origin + CHATGPT}}})
        self.prefer("budget_ceiling: 0.03\nbudget_counts: all")
        done = self.plain(self.agent, "--no-session", "--model", "openai-codex/gpt-6.2-sol")
        self.assertEqual((done.returncode, "ceiling" in done.stderr), (1, True), done.stderr)
        self.assertTrue(0.03 < upstream.usd < 0.05, upstream.usd)
        self.assert_ledger_matches(upstream)

    def test_without_a_shell_the_model_is_given_the_recall_tool(self):
        upstream = self.install(Reader, reads=0)
        self.succeeds("--exclude-tools", "bash")
        self.assertIn("forge_recall", [tool["name"] for tool in upstream.calls[0].request["tools"]])


class InOpencode(Installed, World):
    kind, ready = Opencode, "Ask anything"

    def check_screen(self, screen):
        self.assertNotIn("plugin", screen.text)
