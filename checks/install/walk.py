"""From an empty home to a working Forge, and back. `check.py` starts it, with the release's folder and a database."""

import shutil
import subprocess
import sys
import unittest
from pathlib import Path

from claude_world import SUMMARY, ClaudeWorld, asks_for_summary
from host import hosting
from rig.conversation import Block
from rig.forge import BIN, write
from rig.streams import ToolCall
from scripts import results

RELEASE, DATABASE = Path(sys.argv.pop(1)), sys.argv.pop(1)
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
RULE, FACT = "Never touch prod.db.", "The zebra sleeps at noon."


class Newcomer(ClaudeWorld):
    url: str
    package: str

    @classmethod
    def setUpClass(cls) -> None:
        cls.url, cls.package = cls.enterClassContext(hosting(RELEASE))

    def setUp(self) -> None:
        super().setUp()
        # Forge's files go where they do for a user.
        upstreams = f"gateway:\n  anthropic_url: {self.fallback.url}\n  openai_url: {self.fallback.url}"
        write(self.home / ".config/forge/PREFERENCES.md", f"---\n{upstreams}\n---\n")
        del self.env["FORGE_HOME"]
        self.env["PATH"] = self.bare_path = self.env["PATH"].replace(f"{BIN}:", "")
        self.env |= {"npm_config_registry": self.url, "FORGE_DOWNLOAD_URL": self.url}
        self.assertEqual([shutil.which(name, path=self.bare_path) for name in ("cargo", "forgectl")], [None, None])
        self.replies: list[ToolCall | str] = []
        self.begin(self.answer, installed=False)

    def answer(self, model: str, blocks: list[Block]) -> ToolCall | str:
        return SUMMARY if asks_for_summary(blocks) else self.replies.pop(0) if self.replies else "Done."

    def types(self, line: str, expected: str = "") -> str:
        """In a new terminal."""
        shell = ["sh", "-ec", f"[ ! -f ~/.profile ] || . ~/.profile\n{line}"]
        done = self.finish(self.spawn(*shell))
        self.assertTrue(done.returncode == 0 and expected in done.stdout, f"{line}\n{done.stdout}{done.stderr}")
        return done.stdout

    def assert_metered(self) -> None:
        """By the plugin, which must start the daemon: with no transcript, nothing else would book the call."""
        self.forgectl("stop")
        self.types("claude --no-session-persistence -p Hello.", "Done.")
        self.assert_ledger_matches(self.provider)

    def test_the_installer_and_all_that_the_readme_promises(self) -> None:
        shutil.copytree(EXAMPLES / "transcripts", self.home / ".claude/projects/earlier")
        write(self.project / "facts.txt", FACT)
        settings = self.settings.read_bytes()

        self.types(f"curl -LsSf {self.url}/forge-installer.sh | sh")
        self.types("forgectl replay --setup", "$")
        self.types("forgectl", "run `forgectl setup`")
        self.types("printf 'y\\nn\\n' | forgectl setup", "Done")
        self.types("forgectl budget set 200 --user --period month", "$200.00")
        self.assertIn(f"{self.home}/.local/bin/forged", self.types("forgectl doctor", "its plugin is installed"))

        # As from an editor, which has not read the shell's files.
        self.replies = [ToolCall("Read", {"file_path": str(self.project / "facts.txt")})]
        self.claude(prompt=RULE)
        self.claude("--continue", prompt="/compact")
        self.replies = [ToolCall("mcp__forge__recall", {"query": "zebra"})]
        self.claude("--continue", prompt="When does it sleep?")
        seen = self.provider.calls[-1].seen
        self.assertTrue(any("[Notes from Forge" in block.text and RULE in block.text for block in seen))
        self.assertIn(FACT, results(seen)[-1])
        self.types("forgectl recall --query zebra", FACT)
        self.types("forgectl doctor", "by its plugin")

        second = f"HOME={self.home}/second forgectl"
        self.addCleanup(self.finish_second)
        self.types(f"forgectl sync '{DATABASE}' --machine laptop && forgectl sync")
        self.types(f"{second} sync '{DATABASE}' --machine desk && {second} report --all --by machine", "laptop")
        self.types(f"{second} budget set 0.01 --user --period month && forgectl sync")
        calls, refused = len(self.provider.calls), self.claude()
        self.assertIn("ceiling", refused.stdout + refused.stderr)
        self.assertEqual(len(self.provider.calls), calls)

        self.types("forgectl sync --leave && forgectl setup --undo && forgectl purge --all && forgectl stop")
        self.types("rm ~/.local/bin/forgectl ~/.local/bin/forged")
        self.assertEqual(self.settings.read_bytes(), settings)
        self.assertFalse((self.home / ".local/share/forge-plugins").exists())
        self.types("claude --continue -p 'Go on.'", "Done.")

    def finish_second(self) -> None:
        subprocess.run([BIN / "forgectl", "stop"], env={"HOME": f"{self.home}/second"}, capture_output=True, check=True)

    def test_npm_through_an_upgrade_and_other_versions_of_node(self) -> None:
        def use(node: str) -> None:
            """What `nvm use` does to a global package."""
            self.env |= {"npm_config_prefix": f"{self.home}/{node}", "PATH": f"{self.home}/{node}/bin:{self.bare_path}"}

        install = f"npm install --global {self.package}"
        use("first")
        self.types(f"{install} && forgectl setup --yes && forgectl doctor", f"{self.home}/first/lib/")
        self.assert_metered()
        screen = self.interactive("forgectl", "run", "--", "claude")
        screen.type("Hello.")
        screen.wait_for("Done.")
        screen.press("C-c")
        screen.type("/exit")
        self.assertIn("1 call, spent", screen.wait_for("ended with 0"))
        self.types(f"npm uninstall --global {self.package} && {install}")
        self.assert_metered()

        use("second")
        self.assert_metered()
        self.types(f"rm -r ~/first && {install}")
        self.assert_metered()
        self.types("forgectl doctor", "run `forgectl setup`")

        self.types(f"forgectl stop && npm uninstall --global {self.package}")
        self.types("claude -p Hello.", "Done.")

    def test_cargo_install(self) -> None:
        self.env["PATH"] = f"{BIN}:{self.bare_path}"
        self.types("forgectl setup --yes && forgectl doctor", f"{BIN}/forged")
        self.assert_metered()


if __name__ == "__main__":
    unittest.main(verbosity=2)
