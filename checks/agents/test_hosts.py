"""Claude Code on a cloud, Codex on ChatGPT's backend, and Gemini CLI go through the gateway."""

import base64
import json

from agents import Claude, Codex, Gemini, Opencode, Pi
from rig.conversation import Format
from rig.forge import write
from rig.upstream import CHATGPT
from scripts import FINISHED, Reader, note, results
from world import World

CLAUDE = Claude("claude-sonnet-4-6")
GEMINI = Gemini("gemini-4-neon")


class Hosts(World):
    def served(self, agent, upstream):
        done = self.finish(self.launch(agent, "--model", agent.model))
        self.assertIn(FINISHED, done.stdout, done.stderr[-3000:])
        self.assertIn(note(0)[0], results(upstream.calls[-1].seen)[0])
        # On Mantle, Claude Code first tries which models the account has.
        self.assertEqual([why for why in upstream.rejections if not why.startswith("Unknown model")], [])
        self.assertEqual(len(self.fallback.calls), 0)
        self.assert_ledger_matches(upstream)
        return done

    def reader(self, agent):
        return self.upstream(Reader(agent, self.notes, 2))

    def check_claude(self, variable, env):
        upstream = self.reader(CLAUDE)
        write(self.home / ".claude/settings.json", {"env": env | {variable: upstream.url}})
        self.served(CLAUDE, upstream)
        return {call.key for call in upstream.calls}

    def test_claude_on_foundry(self):
        env = {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_API_KEY": "dummy"}
        self.assertEqual(self.check_claude("ANTHROPIC_FOUNDRY_BASE_URL", env), {"dummy"})

    def test_claude_on_foundry_gives_up_its_resource_for_the_gateway(self):
        upstream = self.reader(CLAUDE)
        env = {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_API_KEY": "dummy"}
        write(self.home / ".claude/settings.json", {"env": env | {"ANTHROPIC_FOUNDRY_RESOURCE": "dummy"}})
        run = self.start("run", "--anthropic", upstream.url, "--", "claude", "--model", CLAUDE.model, "-p", "Go on.")
        self.assertIn(FINISHED, self.finish(run).stdout)

    def test_claude_on_mantle(self):
        env = {"CLAUDE_CODE_USE_MANTLE": "1", "AWS_BEARER_TOKEN_BEDROCK": "dummy", "AWS_REGION": "us-east-1"}
        self.assertEqual(self.check_claude("ANTHROPIC_BEDROCK_MANTLE_BASE_URL", env), {"dummy"})

    def test_claude_on_vertex(self):
        env = {"CLAUDE_CODE_USE_VERTEX": "1", "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1"}
        place = {"CLOUD_ML_REGION": "global", "ANTHROPIC_VERTEX_PROJECT_ID": "dummy"}
        self.check_claude("ANTHROPIC_VERTEX_BASE_URL", env | place)

    def test_codex_on_chatgpts_backend(self):
        agent = Codex("gpt-6.2-sol", Format.RESPONSES)
        upstream = self.reader(agent)
        origin, upstream.prefix = upstream.url.removesuffix(upstream.prefix), CHATGPT
        config = agent.configure(self.home, upstream.url)
        own = config.read_text().replace(f"{upstream.url}/v1", origin + upstream.prefix)
        # The mock cannot read zstd.
        plain = "features.enable_request_compression = false"
        write(config, f'chatgpt_base_url = "{origin}/backend-api/"\n{plain}\n{own}')
        account = {"chatgpt_account_id": "dummy", "chatgpt_plan_type": "pro"}
        claims = json.dumps({"https://api.openai.com/auth": account, "exp": 4_000_000_000})
        token = f"e30.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.dummy"
        tokens = {"id_token": token, "access_token": token, "refresh_token": "dummy", "account_id": "dummy"}
        login = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2090-01-01T00:00:00Z"}
        write(self.home / ".codex/auth.json", login)
        self.assertIn("list-price", self.served(agent, upstream).stderr)

    def test_gemini_with_its_key_and_upstream_in_its_own_files(self):
        upstream = self.reader(GEMINI)
        GEMINI.configure(self.home, upstream.url)
        self.served(GEMINI, upstream)
        self.assertEqual({call.key for call in upstream.calls}, {GEMINI.key})

    def test_gemini_with_only_a_key(self):
        upstream = self.reader(GEMINI)
        self.env["GEMINI_API_KEY"] = GEMINI.key
        write(self.home / ".gemini/settings.json", Gemini.QUIET)
        run = self.start("run", "--gemini", upstream.url, "--", "gemini", "-m", GEMINI.model, "-p", "Go on.")
        self.assertIn(FINISHED, self.finish(run).stdout)
        self.assert_ledger_matches(upstream)
        self.assertEqual(json.loads((self.home / ".gemini/settings.json").read_text()), Gemini.QUIET)

    def test_gemini_with_a_google_login(self):
        upstream = self.reader(GEMINI)
        self.env |= {"GOOGLE_GENAI_USE_GCA": "true", "GOOGLE_CLOUD_ACCESS_TOKEN": "dummy"}
        self.env["CODE_ASSIST_ENDPOINT"] = upstream.url
        write(self.home / ".gemini/settings.json", Gemini.QUIET)
        self.assertIn("list-price", self.served(GEMINI, upstream).stderr)

    def test_opencode_and_pi_on_gemini(self):
        upstreams = []
        for agent in (Opencode(GEMINI.model, Format.RESPONSES), Pi(GEMINI.model, Format.RESPONSES)):
            upstreams.append(self.reader(agent))
            path = agent.configure(self.home, upstreams[-1].url)
            own = path.read_text().replace('/v1"', '/v1beta"').replace("@ai-sdk/openai", "@ai-sdk/google")
            write(path, own.replace("openai-responses", "google-generative-ai").replace('"openai', '"google'))
            write(self.home / ".pi/agent/settings.json", {"defaultProvider": "google", "defaultModel": agent.model})
            done = self.finish(self.launch(agent))
            self.assertIn(FINISHED, done.stdout, done.stderr[-3000:])
            self.assertNotIn("cannot go through", done.stderr)
        self.assert_ledger_matches(*upstreams)

    def test_gemini_stops_at_the_ceiling_and_says_why(self):
        upstream = self.upstream(Reader(GEMINI, self.notes, 50))
        GEMINI.configure(self.home, upstream.url)
        self.prefer("budget_ceiling: 0.08")
        done = self.finish(self.launch(GEMINI))
        self.assertNotEqual(done.returncode, 0)
        self.assertIn("FAILED_PRECONDITION", done.stderr)
        self.assertTrue(0 < upstream.usd < 0.1, upstream.usd)
