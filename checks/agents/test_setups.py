"""The user's own way of reaching a provider survives `forgectl run`."""

import base64
import json
import os
import signal

from agents import Claude, Codex, Opencode, Pi
from rig.conversation import Format
from rig.forge import write
from rig.streams import ToolCall
from scripts import FINISHED, Reader, note, results
from world import World

CLAUDE = Claude("claude-sonnet-4-6")
CODEX = Codex("gpt-6.2-sol", Format.RESPONSES)
PLAN = {"anthropic-ratelimit-unified-representative-claim": "five_hour"}


class Setups(World):
    def reader(self, agent, reads=1):
        return self.upstream(Reader(agent, self.notes, reads))

    def assert_served(self, process, upstream, key):
        done = self.finish(process)
        self.assertEqual(done.returncode, 0, done.stderr[-2000:])
        self.assertEqual({call.key for call in upstream.calls}, {key})
        self.assertEqual(len(self.fallback.calls), 0)
        self.assert_ledger_matches(upstream)
        return done

    def test_with_only_a_key_each_agent_reaches_the_gateways_default(self):
        self.env |= {"ANTHROPIC_API_KEY": "dummy", "OPENAI_API_KEY": "dummy"}
        write(self.home / ".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": "dummy"})
        write(self.home / ".codex/config.toml", Codex.QUIET)
        for agent, model in (
            (CLAUDE, CLAUDE.model),
            (CODEX, CODEX.model),
            (Opencode(CLAUDE.model), f"anthropic/{CLAUDE.model}"),
            (Pi(CODEX.model), f"openai/{CODEX.model}"),
        ):
            done = self.finish(self.start("run", "--", agent.program, *agent.headless, "--model", model, "Go on."))
            self.assertIn("This is the fallback.", done.stdout, done.stderr)
        self.assert_ledger_matches(self.fallback)

    def test_a_chatgpt_login_goes_through_in_pi(self):
        claims = json.dumps({"https://api.openai.com/auth": {"chatgpt_account_id": "dummy"}})
        token = f"e30.{base64.b64encode(claims.encode()).decode()}.dummy"
        login = {"type": "oauth", "access": token, "refresh": "dummy", "expires": 4e12}
        write(self.home / ".pi/agent/auth.json", {"openai-codex": login})
        upstream = self.reader(Pi(CODEX.model))
        run = self.start(
            "run", "--openai", upstream.url, "--", "pi", "--model", f"openai-codex/{CODEX.model}", "-p", "Go."
        )
        self.assertIn("list-price", self.assert_served(run, upstream, token).stderr)

    def test_bound_thinking_survives_a_resume(self):
        for agent in (Claude("claude-opus-5-6"), Pi("claude-opus-5-6")):
            for began in ([], ["forgectl", "run", "--"]):
                upstream = self.reader(agent)
                agent.configure(self.home, upstream.url)
                self.finish(self.spawn(*began, agent.program, "-p", "Begin."))
                self.assertIn(FINISHED, self.finish(self.launch(agent, "--continue")).stdout)
                self.assertEqual(upstream.rejections, [])
                self.assertEqual(sum(block.kind == "thinking" for block in upstream.calls[-1].seen), 2)

    def test_claude_sub_agent_is_routed_and_its_parent_is_not(self):
        def script(model, blocks):
            if results(blocks) or any(block.text == "Look around." for block in blocks):
                return FINISHED
            return ToolCall("Agent", {"description": "Look", "prompt": "Look around."})

        agent, upstream = Claude("claude-opus-5-6"), self.upstream(script)
        agent.configure(self.home, upstream.url)
        self.prefer("dynamic_routing: {enabled: true}")
        self.assert_served(self.launch(agent), upstream, agent.key)
        routed = {(any(block.text == "Look around." for block in call.seen), call.model) for call in upstream.calls}
        self.assertEqual(routed, {(False, agent.model), (True, "claude-sonnet-5-6")})

    def test_claude_subscription_is_shown_at_list_prices(self):
        upstream = self.reader(CLAUDE)
        upstream.headers = PLAN
        self.env |= {"ANTHROPIC_BASE_URL": upstream.url, "CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-dummy"}
        done = self.assert_served(self.launch(CLAUDE), upstream, "sk-ant-oat01-dummy")
        self.assertIn("list-price", done.stderr)

    def test_claude_settings_flag_keeps_its_upstream_and_its_rules(self):
        upstream = self.reader(CLAUDE, 2)
        CLAUDE.configure(self.home, self.fallback.url)
        own = {"env": {"ANTHROPIC_BASE_URL": upstream.url}, "permissions": {"deny": ["Read(/note-1.txt)"]}}
        write(self.notes / "own.json", own)
        self.finish(self.spawn("claude", "--settings", "notes/own.json", "-p", "Go on."))
        alone = results(upstream.calls[-1].seen)
        upstream.calls.clear()
        self.assert_served(self.launch(CLAUDE, "--settings", "notes/own.json"), upstream, CLAUDE.key)
        allowed, denied = results(upstream.calls[-1].seen)
        self.assertIn(note(0)[0], allowed)
        self.assertNotIn(note(1)[0], denied + alone[1])

    def test_claude_takes_no_upstream_from_a_project(self):
        upstream = self.reader(CLAUDE)
        CLAUDE.configure(self.home, upstream.url)
        write(self.project / ".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": self.fallback.url}})
        self.assertIn("--anthropic", self.finish(self.launch(CLAUDE)).stderr)
        self.assertEqual(len(upstream.calls), 0)
        chosen = self.start("run", "--anthropic", upstream.url, "--", "claude", "-p", "Go on.")
        self.assert_served(chosen, upstream, CLAUDE.key)

    def test_codex_profile_keeps_its_provider_and_key(self):
        upstream = self.reader(CODEX)
        CODEX.configure(self.home, self.fallback.url)
        provider = f'name = "Ours"\nbase_url = "{upstream.url}/v1"\nenv_key = "OUR_KEY"\n'
        write(
            self.home / ".codex/work.config.toml", f'model_provider = "our.co"\n[model_providers."our.co"]\n{provider}'
        )
        self.env["OUR_KEY"] = "dummy-of-ours"
        self.assert_served(self.launch(CODEX, "--profile", "work"), upstream, "dummy-of-ours")

    def test_codex_flag_beats_its_config(self):
        upstream = self.reader(CODEX)
        CODEX.configure(self.home, self.fallback.url)
        run = self.start("run", "--", "codex", "exec", "-c", f"openai_base_url={upstream.url}/v1", "Go on.")
        self.assert_served(run, upstream, CODEX.key)

    def check_revival(self, agent):
        reader = Reader(agent, self.notes, 6)
        pids = [self.forgectl("status")["pid"]]

        def script(model, blocks):
            if len(results(blocks)) == 3 and pids:
                os.kill(pids.pop(), signal.SIGKILL)
            return reader(model, blocks)

        agent.configure(self.home, self.upstream(script).url)
        done = self.finish(self.launch(agent))
        self.assertEqual(pids, [])
        self.assertIn(FINISHED, done.stdout, done.stderr[-2000:])

    def test_each_agent_outlives_a_daemon_that_is_killed_in_mid_call(self):
        for agent in (CLAUDE, CODEX, Opencode(CLAUDE.model), Pi(CLAUDE.model)):
            with self.subTest(agent.program):
                self.check_revival(agent)
