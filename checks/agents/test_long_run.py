"""Each agent works through a long conversation, and stops at the ceiling."""

import sys

from agents import Claude, Codex, Opencode, Pi
from rig.conversation import Format
from rig.provider import CLEARED, MODELS
from scripts import FINISHED, MAX_READS, MIN_READS, STUB, Reader, Recaller, note, results
from world import World

CEILING_USD = 0.25


class LongRun(World):
    def check(self, agent):
        script = Recaller(agent, self.notes)
        upstream = self.upstream(script)
        settings = agent.configure(self.home, upstream.url)
        before = settings.read_bytes()
        # The script counts results, which a compaction would take away.
        self.prefer("context_management: {compact_by_price: false}")

        done = self.finish(self.launch(agent))

        self.assertEqual(done.returncode, 0, done.stderr[-2000:])
        self.assertIn(FINISHED, done.stdout)
        self.assertEqual(upstream.rejections, [])
        self.assertEqual({call.key for call in upstream.calls}, {agent.key})
        self.assertEqual(settings.read_bytes(), before)

        last = max(upstream.calls, key=lambda call: len(call.seen)).seen
        seen = results(last)
        self.assertGreater(len(seen), MIN_READS)
        binds = MODELS[agent.model].binds_thinking
        self.assertTrue(script.hidden.startswith(CLEARED if binds else STUB), f"hidden as {script.hidden!r}")
        if binds:
            self.assertEqual(sum(block.kind == "thinking" for block in last), len(seen), "thinking was dropped")
        for line in note(script.recalled):
            self.assertIn(line, seen[script.recall_turn])

        self.assert_ledger_matches(upstream)
        self.assertRegex(done.stderr, rf"spent \${upstream.usd:.2f}.*sav")
        hidden = sum(text.startswith((STUB, CLEARED)) for text in seen)
        print(f"{len(seen)} tool calls, {hidden} hidden, ${upstream.usd:.2f} ... ", end="", file=sys.stderr)

    def test_claude(self):
        self.check(Claude("claude-sonnet-4-6"))

    def test_claude_with_bound_thinking(self):
        self.check(Claude("claude-opus-5-6"))

    def test_codex(self):
        self.check(Codex("gpt-6.1-terra", Format.RESPONSES))

    def test_opencode_on_chat(self):
        self.check(Opencode("gpt-6.1-terra", Format.CHAT))

    def test_opencode_on_messages(self):
        self.check(Opencode("claude-sonnet-4-6"))

    def test_pi_on_responses(self):
        self.check(Pi("gpt-6.1-terra", Format.RESPONSES))

    def test_pi_with_bound_thinking(self):
        self.check(Pi("claude-sonnet-5-6"))


class Ceiling(World):
    def check(self, agent):
        upstream = self.upstream(Reader(agent, self.notes, MAX_READS))
        agent.configure(self.home, upstream.url)
        self.prefer(f"budget_ceiling: {CEILING_USD}")

        done = self.finish(self.launch(agent))

        self.assertNotEqual(done.returncode, 0)
        self.assertNotIn(FINISHED, done.stdout)
        said = [line for line in (done.stdout + done.stderr).splitlines() if "ceiling" in line]
        self.assertTrue([line for line in said if not line.startswith("forge:")], "the agent shows no reason")
        self.assertTrue([line for line in said if line.startswith("forge:")], "the summary shows no reason")
        self.assertGreater(len(upstream.calls), 1)
        last_call = upstream.calls[-1].usage.usd(MODELS[agent.model])
        self.assertLessEqual(upstream.usd - last_call, CEILING_USD)
        self.assert_ledger_matches(upstream)

    def test_claude(self):
        self.check(Claude("claude-sonnet-4-6"))

    def test_codex(self):
        self.check(Codex("gpt-6.2-sol", Format.RESPONSES))

    def test_opencode(self):
        self.check(Opencode("gpt-6.2-sol", Format.RESPONSES))

    def test_pi(self):
        self.check(Pi("gpt-6.2-sol", Format.CHAT))
