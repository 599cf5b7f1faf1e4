"""Each agent compacts when Forge chooses and loses nothing that it needs, and its cache is kept through a pause."""

import subprocess
import sys

from agents import Claude, Codex, Opencode, Pi
from rig.conversation import Format
from rig.streams import ToolCall
from scripts import ANCHOR, FINISHED, Compactor, Reader, asks_for_summary, note, results
from world import World

TASK = "Go through the notes."
ROOM = 100_000
# Far below where any of the agents would compact by itself.
LATEST = 215_000
# Masks would only put the compaction off, and the run with it.
UNMASKED = "context_management: {observation_masking: false}"
PAUSE_SECONDS = 305


class Compaction(World):
    def check(self, agent):
        self.prefer(UNMASKED)
        upstream = self.upstream(Compactor(agent, self.notes, 90))
        agent.configure(self.home, upstream.url)

        done = self.finish(self.launch(agent))

        self.assertEqual(done.returncode, 0, done.stderr[-2000:])
        self.assertIn(FINISHED, done.stdout)
        # Claude Code shows a plugin's line only on its screen.
        if not isinstance(agent, Claude):
            self.assertRegex(done.stderr, "compact_by_price|Forge chose to compact")
        # Claude Code keeps its last reply, whose thinking the mock holds to the old history. It retries without.
        self.assertEqual([why for why in upstream.rejections if "signature" not in why], [])
        calls = [call for call in upstream.calls if any(block.kind == "tool" for block in call.seen)]
        largest = max(call.usage.prompt for call in calls)
        self.assertTrue(calls[0].usage.prompt + ROOM < largest < LATEST, largest)
        # pi takes no instructions for a compaction in mid-turn.
        self.assertTrue(isinstance(agent, Pi) or any(asks_for_summary(call.seen) for call in upstream.calls))
        last = calls[-1].seen
        for line in note(0):
            self.assertIn(line, results(last)[-1])
        if not isinstance(agent, Codex):
            anchor = next(block.text for block in last if ANCHOR in block.text)
            self.assertRegex(anchor, rf"<user[^>]*>\s*\"?{TASK}")
        self.assert_ledger_matches(upstream)
        explained = self.forgectl("explain", "-n", "9")["calls"]
        booked = [call["saved_by"]["compaction_usd"] for call in explained if call["outcome"] == "ok"]
        self.assertTrue(sum(booked) < 0 and booked[2] < 0, f"the recall, the new history, the summary: {booked}")
        print(f"compacted at {largest} tokens ... ", end="", file=sys.stderr)
        return upstream

    def test_claude_and_then_without_forge(self):
        upstream = self.check(Claude("claude-opus-5-6"))
        self.forgectl("stop")
        rejected = len(upstream.rejections)

        done = self.finish(self.spawn("claude", "--continue", "-p", "Is anything left?"))

        self.assertEqual((done.returncode, done.stdout.strip()), (0, FINISHED), done.stderr)
        self.assertTrue(any(note(0)[0] in text for text in results(upstream.calls[-1].seen)), "the history is gone")
        self.assertEqual([why for why in upstream.rejections[rejected:] if "signature" not in why], [])

    def test_codex(self):
        self.check(Codex("gpt-6.2-sol", Format.RESPONSES))

    def test_opencode(self):
        self.check(Opencode("claude-sonnet-4-6"))

    def test_pi(self):
        self.check(Pi("claude-sonnet-4-6"))

    def test_a_sub_agent_of_claude(self):
        self.prefer(UNMASKED)
        # Forge never has a sub-agent compact, so the user's own window does.
        self.env["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = "100000"
        agent = Claude("claude-sonnet-4-6")
        reader, task = Compactor(agent, self.notes, 90), "Read every note."
        start = {"description": "Notes", "prompt": task, "subagent_type": "general-purpose", "run_in_background": False}

        def script(model, blocks):
            if not any(TASK in block.text for block in blocks):
                return reader(model, blocks)
            return FINISHED if results(blocks) else ToolCall("Agent", start)

        upstream = self.upstream(script)
        agent.configure(self.home, upstream.url)

        done = self.finish(self.launch(agent))

        self.assertIn(FINISHED, done.stdout)
        last = upstream.calls[-2].seen
        self.assertIn(note(0)[0], results(last)[-1])
        self.assertTrue(any(ANCHOR in block.text and task in block.text for block in last))

    def test_the_users_own_window_wins(self):
        self.prefer(UNMASKED)
        agent = Claude("claude-sonnet-4-6")
        upstream = self.upstream(Compactor(agent, self.notes, 90))
        agent.configure(self.home, upstream.url)
        self.env["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = "100000"

        done = self.finish(self.launch(agent))

        self.assertIn(FINISHED, done.stdout)
        self.assertLess(max(call.usage.prompt for call in upstream.calls), ROOM)
        self.assertIn(note(0)[0], results(upstream.calls[-1].seen)[-1])


class Pause(World):
    sleeps = True

    def pause(self, **login):
        """Starts a Claude Code whose last tool call outlasts the five-minute cache."""
        wait = {"command": f"{sys.executable} -c 'import time; time.sleep({PAUSE_SECONDS})'", "timeout": 600_000}
        # Forge risks little on a session that has cost little.
        steps = [*map(Reader(Claude(""), self.notes, 12).read, range(12)), ToolCall("Bash", wait), FINISHED]
        upstream = self.upstream(lambda _, blocks: steps[len(results(blocks))])
        command = ["forgectl", "run", "--anthropic", upstream.url, "--", "claude", "--model=claude-opus-5-6"]
        command += ["--allowedTools=Bash", "-p", TASK]
        env = self.env | login | {"CLAUDE_CODE_PROMPT_CACHE_TTL": "5m"}
        agent = subprocess.Popen(command, cwd=self.project, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        self.addCleanup(agent.terminate)
        return upstream, agent

    def test_a_key_gets_a_keep_alive_and_a_subscription_none(self):
        key, with_key = self.pause(ANTHROPIC_API_KEY="dummy-key")
        plan, with_plan = self.pause(CLAUDE_CODE_OAUTH_TOKEN="sk-ant-oat01-dummy")
        for agent in (with_key, with_plan):
            self.assertIn(FINISHED.encode(), agent.communicate(timeout=2 * PAUSE_SECONDS)[0])

        *_, first, kept, _ = key.calls
        self.assertEqual(kept.request, first.request | {"max_tokens": 0, "stream": False})
        self.assertEqual((kept.key, kept.usage.read, kept.usage.output), ("dummy-key", first.usage.prompt, 0))
        self.assertTrue(all(call.request["max_tokens"] for call in plan.calls))
        self.assert_ledger_matches(key, plan)
