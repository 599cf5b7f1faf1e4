"""Ordinary sessions of real agents as units, and what ratings do to the effort that their providers get."""

import json
import subprocess
import threading

from agents import Claude, Codex, Opencode, Pi
from rig.conversation import Format
from rig.forge import write
from rig.streams import ToolCall
from scripts import results
from world import PATIENCE_SECONDS, World

DONE = "It is done."


def effort(call):
    """That of the last message which changes it, else the request's own."""
    holders = [call.request, *call.request.get("messages", []), *call.request.get("input", [])]
    levels = [(holder.get("output_config") or holder.get("reasoning") or {}).get("effort") for holder in holders]
    return [level for level in levels if level][-1]


def claude_at(level):
    return {"modelSettings": {"claude-opus-5-6": {"effortLevel": level}}}


def work(upstream):
    return [call for call in upstream.calls if any(block.kind == "tool" for block in call.seen)]


class Turns(World):
    def setUp(self):
        super().setUp()
        # In the user's own file, so the project has no `.sf/`.
        path = self.forgectl.home / "PREFERENCES.md"
        measured = '"dynamic_routing": {"enabled": true, "strategy": "measured"}'
        path.write_text(path.read_text().replace("{", f"{{{measured}, ", 1))

    def configure(self, agent, settings, script=lambda *_: DONE):
        """Returns its upstream. `settings` are the user's own, in JSON or as lines of TOML."""
        upstream = self.upstream(script)
        path = agent.configure(self.home, upstream.url)
        if isinstance(settings, str):
            path.write_text(f"{settings}\n{path.read_text()}")
        else:
            path = path.with_name("settings.json") if isinstance(agent, Pi) else path
            write(path, json.loads(path.read_text()) | settings)
        self.settings = path
        return upstream

    def say(self, *command):
        done = self.finish(self.start("run", "--", *command))
        self.assertEqual(done.returncode, 0, done.stderr[-2000:])
        return done.stdout + done.stderr

    def units(self):
        return self.forgectl("history")["runs"][::-1]

    def assert_cache_read(self, upstream):
        before, last = work(upstream)[-2:]
        self.assertGreater(last.usage.read, 0.9 * before.usage.prompt)

    def test_claude_and_codex_learn_together(self):
        together, met = threading.Barrier(2, timeout=PATIENCE_SECONDS), threading.Event()

        def script(model, blocks):
            if not met.is_set():
                together.wait()
                met.set()
            return DONE

        anthropic = self.configure(Claude("claude-opus-5-6"), claude_at("xhigh"), script)
        openai = self.configure(Codex("gpt-6.2-sol", Format.RESPONSES), 'model_reasoning_effort = "xhigh"', script)
        claude, codex = ["claude", "--continue", "-p"], ["codex", "exec", "resume", "--last"]

        lines = [["claude", "-p", "Rename it, at once."], ["codex", "exec", "Test it, at once."]]
        _, at_launch = map(self.finish, [self.start("run", "--", *line) for line in lines])
        self.assertIn("below your", at_launch.stderr)
        turns = {unit["title"]: unit for unit in self.units()}
        self.assertEqual(set(turns), {line[-1] for line in lines})
        self.assertEqual({(unit["unit_type"], unit["effort"]) for unit in turns.values()}, {("turn", "high")})
        self.assertEqual([effort(work(upstream)[-1]) for upstream in (anthropic, openai)], ["high", "high"])
        unclear = self.finish(self.start("rate", "over")).stderr
        self.assertTrue(all(unit["unit_id"] in unclear for unit in turns.values()), unclear)

        # One session moves itself, and with a second it moves the other agent.
        calls = len(anthropic.calls)
        self.assertIn("medium", self.say(*claude, "/rate over"))
        self.assertEqual(len(anthropic.calls), calls)
        self.say(*claude, "Rename the other.")
        self.assertEqual(effort(work(anthropic)[-1]), "medium")
        self.assert_cache_read(anthropic)
        self.say("claude", "-p", "Sort the imports.")
        self.assertEqual(effort(work(anthropic)[-1]), "high")
        self.assertIn("New sessions", self.say(*claude, "/rate over"))
        # Codex would rewrite its cache to change effort in a resumed session, so only a new one moves.
        self.say(*codex, "Test the other.")
        self.assertEqual(effort(work(openai)[-1]), "high")
        self.assert_cache_read(openai)
        self.say("codex", "exec", "Test the imports.")
        self.assertEqual(effort(work(openai)[-1]), "medium")

        self.say(*claude, "Sort the rest.")
        self.assertEqual(effort(work(anthropic)[-1]), "medium")
        self.assertIn("high", self.say(*claude, "/rate under"))
        self.say(*claude, "Once more.")
        self.assertEqual(effort(work(anthropic)[-1]), "high")
        self.assert_cache_read(anthropic)
        self.assertAlmostEqual(sum(unit["cost_usd"] for unit in self.units()), anthropic.usd + openai.usd, places=6)

        self.forgectl("stop")
        for line, upstream in ((claude, anthropic), (codex, openai)):
            self.assertIn(DONE, self.finish(self.spawn(*line, "And without Forge?")).stdout)
            self.assertEqual(upstream.rejections, [])
            self.assertIn(DONE, [block.text for block in work(upstream)[-1].seen])
        self.assertEqual(effort(work(anthropic)[-1]), "xhigh")

    def test_claude_keeps_what_the_user_gives_or_asks_for(self):
        upstream = self.configure(Claude("claude-opus-5-6"), claude_at("xhigh"))
        self.say("claude", "--effort", "max", "-p", "Rename it.")
        self.say("claude", "-p", "Think harder about the name.")
        self.assertEqual([effort(call) for call in work(upstream)], ["max", "xhigh"])

    def test_one_claude_takes_ratings_and_picks_between_its_turns(self):
        upstream = self.configure(Claude("claude-opus-5-6"), claude_at("xhigh"))
        line = ["forgectl", "run", "--", "claude", "-p", "--verbose"]
        line += ["--input-format=stream-json", "--output-format=stream-json"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        typed = ["A", "/rate over", "B", "/rate --undo", "C", "/rate under", "D", "/effort max", "E", "/rate over", "F"]
        with subprocess.Popen(line, cwd=self.project, env=self.env, text=True, **pipes) as claude:
            for words in typed:
                message = {"type": "user", "message": {"role": "user", "content": words}}
                print(json.dumps(message), file=claude.stdin, flush=True)
                next(event for event in claude.stdout if json.loads(event)["type"] == "result")
        self.assertEqual([effort(call) for call in work(upstream)], ["high", "medium", "high", "xhigh", "max", "max"])
        self.assertEqual([unit["title"] for unit in self.units()], list("ABCDEF"))
        self.assert_cache_read(upstream)

    def test_a_sub_agent_of_claude_is_a_unit_of_its_kind(self):
        def script(model, blocks):
            if results(blocks) or not any("Delegate it." in block.text for block in blocks):
                return DONE
            task = {"description": "Look", "prompt": "Find the name.", "subagent_type": "general-purpose"}
            return ToolCall("Agent", task | {"run_in_background": False})

        upstream = self.configure(Claude("claude-opus-5-6"), claude_at("xhigh"), script)
        self.say("claude", "-p", "Delegate it.")
        units = [(unit["unit_type"], unit["tags"], unit["title"]) for unit in self.units()]
        self.assertEqual(units, [("subagent", ["general-purpose"], "Find the name."), ("turn", [], "Delegate it.")])
        self.assertEqual({effort(call) for call in work(upstream)}, {"high"})

    def test_pi_is_rated_from_inside_and_its_settings_stay(self):
        # On later models a change of effort would drop the reasoning.
        agent = Pi("gpt-6.1-terra", Format.RESPONSES)
        upstream = self.configure(agent, {"defaultThinkingLevel": "high"})
        path = self.settings.with_name("models.json")
        path.write_text(path.read_text().replace('"contextWindow"', '"reasoning": true, "contextWindow"'))
        for _ in range(2):
            self.say("pi", "-p", "Rename it.")
            self.assertIn("Rename it.", self.say("pi", "--continue", "-p", "/rate over"))
        self.say("pi", "-p", "Sort it.", "/rate under", "Sort it again.")
        self.assertEqual([effort(call) for call in work(upstream)], ["high", "high", "medium", "high"])
        self.say("pi", "-p", "Think hard.")
        self.assertEqual(json.loads(self.settings.read_text())["defaultThinkingLevel"], "high")
        self.assertEqual(len(self.units()), 5)

    def test_opencode_starts_at_high_effort(self):
        upstream = self.configure(Opencode("gpt-6.1-terra", Format.RESPONSES), {})
        options = '"reasoning": true, "options": {"reasoningEffort": "xhigh"}, "limit"'
        self.settings.write_text(self.settings.read_text().replace('"limit"', options))
        self.say("opencode", "run", "Rename")
        self.assertEqual([effort(call) for call in work(upstream)], ["high"])
        self.assertEqual([(unit["title"], unit["effort"]) for unit in self.units()], [("Rename", "high")])
        self.forgectl("rate", "under")
        self.say("opencode", "run", "--continue", "Again")
        self.assertEqual(effort(work(upstream)[-1]), "xhigh")
