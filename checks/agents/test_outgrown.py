"""Masks can let a history outgrow the model's window. Without Forge the agent is told so, compacts, and goes on."""

from agents import Claude, Opencode, Pi
from scripts import FINISHED, STUB, Reader, results
from world import World

MODEL = "claude-sonnet-4-6"
READS = 45
WINDOW = 90_000


class Outgrown(World):
    def check(self, agent, *resume):
        upstream = self.upstream(Reader(agent, self.notes, READS))
        agent.configure(self.home, upstream.url)
        self.prefer("context_management: {compact_by_price: false}")
        self.assertIn(FINISHED, self.finish(self.launch(agent)).stdout)
        last = max(upstream.calls, key=lambda call: len(call.seen))
        self.assertTrue(results(last.seen)[0].startswith(STUB))

        upstream.window, upstream.script = max(WINDOW, last.usage.prompt + 1000), lambda *_: "It goes on."
        # Headless, opencode and pi give no clean answer to the prompt during which they compact.
        _, done = (self.finish(self.spawn(agent.program, *resume, "Go on.")) for _ in range(2))

        # Claude Code drops the oldest turns from its request for a summary until that fits.
        self.assertEqual({error.split(":")[0] for error in upstream.rejections}, {"prompt is too long"})
        self.assertEqual(done.returncode, 0, done.stderr[-2000:])
        self.assertIn("It goes on.", done.stdout)

    def test_claude(self):
        self.check(Claude(MODEL), "--continue", "-p")

    def test_opencode(self):
        self.check(Opencode(MODEL), "run", "--continue")

    def test_pi(self):
        self.check(Pi(MODEL), "--continue", "-p")
