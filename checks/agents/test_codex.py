"""Codex after `forgectl setup`: started as ever, with Forge's hooks, its recall tool and its threshold."""

import os
import re
import shutil
import signal

from agents import Codex
from rig.conversation import Format
from rig.forge import write
from scripts import ANCHOR, FINISHED, Compactor, Reader, note, results
from world import World

CODEX = Codex("gpt-6.2-sol", Format.RESPONSES)
# The screen's dialog is the only other way to trust a hook.
TRUSTED = "--dangerously-bypass-hook-trust"
UUID = re.compile(r"[0-9a-f-]{36}")
REFUSED = "Every tool is refused"


class WithCodex(World):
    def install(self, script=None):
        """Returns the upstream, whose model stops when it is told to."""
        script = script or Reader(CODEX, self.notes, 2)
        upstream = self.upstream(lambda model, seen: "I stop." if REFUSED in seen[-1].text else script(model, seen))
        self.config = CODEX.configure(self.home, upstream.url)
        self.set_up()
        return upstream

    def doctor(self):
        return "\n".join(check["detail"] for check in self.forgectl("doctor")["checks"] if check["name"] == "codex")


class Headless(WithCodex):
    def test_spend_is_booked_before_the_hooks_are_trusted_and_a_resume_adds_only_its_own(self):
        upstream = self.install()
        self.assertIn("no ceiling holds", self.doctor())
        self.assertIn(FINISHED, self.plain(CODEX).stdout)
        self.forgectl("stop")
        self.assertIn(FINISHED, self.plain(CODEX, "resume", "--last").stdout)
        self.assert_ledger_matches(upstream)

    def test_the_provider_gets_one_more_name_and_nothing_else(self):
        upstream = self.install()
        self.plain(CODEX, TRUSTED)
        self.forgectl("setup", "--undo")
        self.plain(CODEX)
        installed, alone = ("\n".join(block.text for block in upstream.calls[at].seen) for at in (0, 3))
        installed, alone = (re.findall(r"\w+", UUID.sub("", text).replace("\\n", " ")) for text in (installed, alone))
        self.assertEqual([word for word in installed if word not in alone], ["mcp__forge"])

    def test_a_ceiling_ends_the_turn_and_refuses_prompts_until_it_is_raised(self):
        upstream = self.install(Reader(CODEX, self.notes, 12))
        self.prefer("budget_ceiling: 0.08")
        self.assertIn("I stop.", self.plain(CODEX, TRUSTED).stdout)
        self.assertLess(upstream.usd, 0.11)
        calls = len(upstream.calls)
        self.assertIn("Blocked", self.plain(CODEX, TRUSTED, "resume", "--last").stderr)
        self.assertEqual(len(upstream.calls), calls)

        self.env["FORGE"] = "off"
        self.assertIn(FINISHED, self.plain(CODEX, TRUSTED).stdout)
        del self.env["FORGE"]
        self.prefer("budget_ceiling: 5")
        self.assertIn(FINISHED, self.plain(CODEX, TRUSTED, "resume", "--last").stdout)
        self.assert_ledger_matches(upstream)

    def test_it_compacts_at_forges_threshold_and_then_has_notes_and_recall(self):
        upstream = self.install(Compactor(CODEX, self.notes, 90))
        self.assertIn(FINISHED, self.plain(CODEX, TRUSTED).stdout)
        self.assertTrue(100_000 < max(call.usage.prompt for call in upstream.calls) < 215_000)
        last = upstream.calls[-1].seen
        self.assertIn(note(0)[0], results(last)[-1])
        self.assertTrue(any(ANCHOR in block.text and "Go through the notes." in block.text for block in last))
        self.assert_ledger_matches(upstream)

    def test_a_stuck_daemon_stops_it_only_under_a_ceiling(self):
        upstream = self.install()
        os.kill(pid := self.forgectl.pid, signal.SIGSTOP)
        self.addCleanup(os.kill, pid, signal.SIGCONT)
        self.assertIn(FINISHED, self.plain(CODEX, TRUSTED).stdout)
        self.prefer("budget_ceiling: 5")
        self.assertIn("Blocked", self.plain(CODEX, TRUSTED).stderr)
        os.kill(pid, signal.SIGCONT)
        self.assert_ledger_matches(upstream)

    def test_hooks_in_the_users_config_get_forges_beside_them(self):
        CODEX.configure(self.home, self.fallback.url)
        config = self.home / ".codex/config.toml"
        own = '[[hooks.UserPromptSubmit]]\nhooks = [{type = "command", command = "touch ~/ran"}]\n'
        write(config, config.read_text() + own)
        self.set_up()
        self.prefer("budget_ceiling: 0")
        said = self.plain(CODEX, TRUSTED).stderr
        self.assertTrue("Blocked" in said and "hooks.json" not in said and (self.home / "ran").exists(), said)


class OnScreen(WithCodex):
    def open(self, *, first=True):
        screen = self.screen("codex")
        if first:
            screen.wait_for("Trust and continue")
            screen.press("Enter")
            screen.wait_for("Trust all and continue")
            screen.press("Down", "Enter")
        screen.wait_for("Ask Codex")
        return screen

    def test_trusted_hooks_are_silent_until_the_ceiling(self):
        upstream = self.install()
        screen = self.open()
        screen.type("Read them.")
        self.assertNotRegex(screen.wait_for(FINISHED), r"(?i)hook|warning|\bforge\b(?!-)")
        self.assertRegex(self.doctor(), r"^by hooks[^\n]*(\nthe provider's cache held[^\n]*)?$")

        self.prefer("budget_ceiling: 0.01")
        screen.type("Once more.")
        screen.wait_for("ceiling of $0.01 is reached")
        self.prefer("budget_ceiling: 5")
        screen.type("And now.")
        screen.wait_for(FINISHED, times=2)
        # Its call for a title is in no rollout.
        upstream.calls = [call for call in upstream.calls if any("Read them." == block.text for block in call.seen)]
        self.assert_ledger_matches(upstream)

    def test_forge_off_does_not_stick_to_its_background_server(self):
        self.install()
        self.prefer("budget_ceiling: 0")
        self.env["FORGE"] = "off"
        screen = self.open()
        screen.type("Read them.")
        screen.wait_for(FINISHED)
        del self.env["FORGE"]
        screen = self.open(first=False)
        screen.type("Read them.")
        screen.wait_for("is reached")

    def test_with_only_the_dotfiles_it_works_as_if_alone(self):
        self.install()
        shutil.rmtree(self.home / ".local/share/forge-plugins")
        screen = self.open()
        screen.type("Read them.")
        self.assertNotRegex(screen.wait_for(FINISHED), r"(?i)hook|warning")
