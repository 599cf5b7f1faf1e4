"""`forgectl run -- claude` with the plugin that it lends, and that plugin's sources."""

from pathlib import Path

from claude_world import MODE, ClaudeWorld, eventually
from scripts import FINISHED

RUN = ("forgectl", "run", "--")
SOURCES = Path(__file__).parents[2] / "plugins/claude"


class Run(ClaudeWorld):
    def test_the_plugin_is_valid_and_well_typed(self) -> None:
        manifest = SOURCES / ".claude-plugin/plugin.json"
        done = self.finish(self.spawn("claude", "plugin", "validate", "--strict", str(manifest)))
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

    def test_without_setup_it_has_the_plugin_and_claude_codes_own_window(self) -> None:
        self.begin(installed=False)
        window = self.claude(prompt="/autocompact").stdout
        self.prefix = RUN
        self.assertEqual(self.claude(prompt="/autocompact").stdout, window)
        self.assertIn("This session has cost", self.claude(prompt="/forge").stdout)
        self.assert_finished(self.claude())
        self.assert_ledger_matches(self.provider)

    def test_where_policy_forbids_its_flags_it_says_so_and_starts_the_agent(self) -> None:
        self.begin(0, installed=False)
        for name, settings in [
            ("managed-settings.json", {"disableSideloadFlags": True}),
            ("managed-mcp.json", {"mcpServers": {}}),
        ]:
            with self.subTest(settings):
                self.manage(settings, name)
                done = self.finish(self.spawn(*self.prefix, *RUN, "claude", MODE, "-p", "Go."))
                self.assertIn(FINISHED, done.stdout)
                self.assertIn("forbids --plugin-dir", done.stderr)
        self.assert_ledger_matches(self.provider)

    def test_its_files_and_port_last_as_long_as_a_session_in_the_background(self) -> None:
        self.begin()
        self.env["TMPDIR"] = str(self.home)
        self.go_on_in_the_background(*RUN, "claude")
        eventually(lambda: not list(self.home.glob("forge-run-*")))
