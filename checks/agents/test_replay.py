"""`replay` finds what each agent recorded by itself, and agrees with the provider's bill."""

from agents import Claude, Codex, Opencode, Pi
from rig.conversation import Format
from rig.forge import write
from scripts import results
from world import World

READS = 2


class Replay(World):
    def check(self, agent):
        write(self.notes / "one.txt", "A note.\n")
        upstream = self.upstream(
            lambda _, blocks: agent.read(self.notes / "one.txt") if len(results(blocks)) < READS else "Read them."
        )
        agent.configure(self.home, upstream.url)
        done = self.finish(self.spawn(agent.program, *agent.headless, "Go through the notes."))
        self.assertEqual(done.returncode, 0, done.stderr[-2000:])

        # No agent records the call for a title.
        usages = [call.usage for call in upstream.calls if any(block.kind == "tool" for block in call.seen)]
        replayed = self.forgectl("replay")
        self.assertEqual((replayed["calls"], replayed["problems"]), (READS + 1, []))
        self.assertEqual(replayed["usage"]["cache_read"], sum(usage.read for usage in usages))
        self.assertEqual(replayed["usage"]["output"], sum(usage.output for usage in usages))
        self.assertIn("Go through the notes.", replayed["conversations"][0]["title"])
        return replayed

    def test_claude(self):
        self.check(Claude("claude-sonnet-4-6"))

    def test_codex(self):
        self.check(Codex("gpt-6.2-sol", Format.RESPONSES))

    def test_pi(self):
        self.check(Pi("claude-sonnet-4-6"))

    def test_opencode_in_its_store_and_in_an_export(self):
        stored = self.check(Opencode("claude-sonnet-4-6"))
        export = self.home / "export.json"
        export.write_text(self.finish(self.spawn("opencode", "export", stored["conversations"][0]["session"])).stdout)
        self.assertEqual(self.forgectl("replay", export)["usage"], stored["usage"])
        both = self.forgectl("replay", export, self.home / ".local/share/opencode")
        self.assertEqual((both["usage"], both["repeated_replies"]), (stored["usage"], READS + 1))
