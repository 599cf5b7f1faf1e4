"""The user's own way of reaching a provider survives `forgectl run`."""

import os
import signal

from agents import Claude, Codex, Pi, write
from conversation import Format
from scripts import FINISHED, Reader, note, results
from world import World

CLAUDE = Claude("claude-sonnet-4-6")
CODEX = Codex("gpt-6.2-sol", Format.RESPONSES)


class Setups(World):
    def setUp(self):
        super().setUp()
        self.decoy = self.upstream(lambda model, blocks: FINISHED)

    def reader(self, agent, reads=1):
        return self.upstream(Reader(agent, self.notes, reads))

    def assert_served(self, process, upstream, key):
        done = self.finish(process)
        self.assertEqual(done.returncode, 0, done.stderr[-2000:])
        self.assertEqual({call.key for call in upstream.calls}, {key})
        self.assertEqual(self.decoy.calls, [])
        self.assert_ledger_matches(upstream)
        return done

    def test_claude_subscription_is_shown_at_list_prices(self):
        upstream = self.reader(CLAUDE)
        self.env |= {"ANTHROPIC_BASE_URL": upstream.url, "CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-dummy"}
        done = self.assert_served(self.launch(CLAUDE), upstream, "sk-ant-oat01-dummy")
        self.assertIn("list-price", done.stderr)

    def test_claude_settings_flag_keeps_its_upstream_and_its_rules(self):
        upstream = self.reader(CLAUDE, 2)
        CLAUDE.configure(self.home, self.decoy.url)
        own = {"env": {"ANTHROPIC_BASE_URL": upstream.url}, "permissions": {"deny": ["Read(/notes/note-1.txt)"]}}
        write(self.project / "own.json", own)
        self.assert_served(self.launch(CLAUDE, "--settings", "own.json"), upstream, CLAUDE.key)
        allowed, denied = results(upstream.calls[-1].seen)
        self.assertIn(note(0)[0], allowed)
        self.assertNotIn(note(1)[0], denied)

    def test_claude_takes_no_upstream_from_a_project(self):
        upstream = self.reader(CLAUDE)
        CLAUDE.configure(self.home, upstream.url)
        write(self.project / ".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": self.decoy.url}})
        self.assertIn("--anthropic", self.finish(self.launch(CLAUDE)).stderr)
        self.assertEqual(upstream.calls, [])
        chosen = self.start("run", "--anthropic", upstream.url, "--", "claude", "-p", "Go on.")
        self.assert_served(chosen, upstream, CLAUDE.key)

    def test_codex_profile_keeps_its_provider_and_key(self):
        upstream = self.reader(CODEX)
        CODEX.configure(self.home, self.decoy.url)
        provider = f'name = "Ours"\nbase_url = "{upstream.url}/v1"\nenv_key = "OUR_KEY"\n'
        write(self.home / ".codex/work.config.toml", f'model_provider = "our.co"\n[model_providers."our.co"]\n{provider}')
        self.env["OUR_KEY"] = "dummy-of-ours"
        self.assert_served(self.launch(CODEX, "--profile", "work"), upstream, "dummy-of-ours")

    def test_codex_flag_beats_its_config(self):
        upstream = self.reader(CODEX)
        CODEX.configure(self.home, self.decoy.url)
        run = self.start("run", "--", "codex", "exec", "-c", f"openai_base_url={upstream.url}/v1", "Go on.")
        self.assert_served(run, upstream, CODEX.key)

    def test_a_killed_daemon_comes_back_in_mid_conversation(self):
        agent = Pi("claude-sonnet-4-6")
        reader = Reader(agent, self.notes, 6)
        pids = [self.forgectl("status")["pid"]]

        def script(model, blocks):
            if len(results(blocks)) == 3 and pids:
                os.kill(pids.pop(), signal.SIGKILL)
            return reader(model, blocks)

        agent.configure(self.home, self.upstream(script).url)
        done = self.finish(self.launch(agent))
        self.assertEqual(pids, [])
        self.assertIn(FINISHED, done.stdout, done.stderr)
