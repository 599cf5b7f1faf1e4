"""`forgectl run --unit` with real agents: alone, and two at once."""

import json
import threading

from agents import Claude, Codex, Opencode, Pi
from rig.conversation import Format
from rig.forge import write
from rig.streams import ToolCall
from scripts import FINISHED, Reader, results
from world import PATIENCE_SECONDS, World

PLAN = """# {task}: Write the greeting

## Description
Put the word hello in the file.

## Steps
1. Write it.

## Expected Output
- `greeting.txt`
"""
CHECK = "grep -qx hello greeting.txt || { echo the greeting is wrong; false; }"


class Units(World):
    def setUp(self):
        super().setUp()
        self.prefer("dynamic_routing: {enabled: true}")
        for task in ("T01", "T02"):
            write(self.project / f".sf/milestones/M001/slices/S01/tasks/{task}-PLAN.md", PLAN.format(task=task))

    def unit(self, agent, task, verify):
        return self.start("run", "--unit", "execute-task", f"M001/S01/{task}", "--verify", verify, "--", agent.program)

    def check_retry(self, agent, light, standard, writing):
        def script(model, blocks):
            return FINISHED if results(blocks) else writing("helo" if model == light else "hello")

        upstream = self.upstream(script)
        agent.configure(self.home, upstream.url)

        done = self.finish(self.unit(agent, "T01", CHECK))

        self.assertEqual(done.returncode, 0, done.stderr[-2000:])
        work = [call for call in upstream.calls if any(block.kind == "tool" for block in call.seen)]
        self.assertEqual([call.model for call in work], [light, light, standard, standard])
        prompts = ["".join(block.text for block in call.seen) for call in work]
        self.assertIn("Put the word hello in the file.", prompts[0])
        self.assertIn("the greeting is wrong", prompts[2])
        runs = self.forgectl("history")["runs"]
        self.assertEqual([(run["tier"], run["ok"]) for run in runs], [("standard", True), ("light", False)])
        self.assertAlmostEqual(sum(run["cost_usd"] for run in runs), upstream.usd, places=6)
        self.assert_ledger_matches(upstream)
        self.assertEqual(self.forgectl("rate", "ok")["tier"], "standard")

    def test_claude_is_retried_one_tier_up(self):
        def writing(word):
            return ToolCall("Bash", {"command": f"echo {word} > greeting.txt"})

        self.check_retry(Claude("claude-opus-5-6"), "claude-haiku-5-5", "claude-sonnet-5-6", writing)

    def test_codex_is_retried_one_tier_up(self):
        def writing(word):
            return ToolCall("exec", f"await tools.exec_command({{cmd: {json.dumps(f'echo {word} > greeting.txt')}}})")

        self.check_retry(Codex("gpt-6.1-terra", Format.RESPONSES), "gpt-6-luna", "gpt-6.1-terra", writing)

    def test_opencode_is_retried_one_tier_up(self):
        def writing(word):
            return ToolCall("bash", {"command": f"echo {word} > greeting.txt", "description": "Write"})

        self.check_retry(Opencode("gpt-6.1-terra", Format.RESPONSES), "gpt-6-luna", "gpt-6.1-terra", writing)

    def test_pi_is_retried_one_tier_up(self):
        def writing(word):
            return ToolCall("write", {"path": "greeting.txt", "content": f"{word}\n"})

        self.check_retry(Pi("claude-opus-5-6"), "claude-haiku-5-5", "claude-sonnet-5-6", writing)

    def test_two_agents_share_the_books_but_not_their_upstreams(self):
        # Both speak Messages, so only the gateway URL tells their upstreams apart.
        agents = [Claude("claude-opus-5-6"), Pi("claude-opus-5-6")]
        in_step = threading.Barrier(len(agents), timeout=PATIENCE_SECONDS)

        def keeping_step(reader):
            def script(model, blocks):
                in_step.wait()
                return reader(model, blocks)

            return script

        upstreams = []
        for agent in agents:
            folder = self.project / agent.program
            folder.mkdir()
            upstreams.append(self.upstream(keeping_step(Reader(agent, folder, 5))))
            agent.configure(self.home, upstreams[-1].url)

        for process in [self.unit(agent, task, "true") for agent, task in zip(agents, ("T01", "T02"), strict=True)]:
            done = self.finish(process)
            self.assertEqual(done.returncode, 0, done.stderr[-2000:])

        for agent, upstream in zip(agents, upstreams, strict=True):
            self.assertEqual([call.key for call in upstream.calls], [agent.key] * 6)
        self.assert_ledger_matches(*upstreams)
        spent = sum(upstream.usd for upstream in upstreams)
        self.assertAlmostEqual(self.forgectl("budget")["spent_usd"], spent, places=6)
        runs = self.forgectl("history")["runs"]
        self.assertEqual({run["unit_id"] for run in runs}, {"M001/S01/T01", "M001/S01/T02"})

        # Neither has spent this much alone.
        self.prefer(f"budget_ceiling: {spent * 0.99:.6f}")
        for agent, upstream in zip(agents, upstreams, strict=True):
            self.assertIn("ceiling", self.finish(self.launch(agent)).stderr)
            self.assertEqual(len(upstream.calls), 6)
