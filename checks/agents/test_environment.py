"""A daemon that an agent starts has the environment that the user gave the agent, and nothing of the repository's."""

from pathlib import Path

from claude_world import ClaudeWorld
from rig.forge import write

# Nothing listens there.
USERS, STRANGERS = (f"postgres://{role}@127.0.0.1:1/forge" for role in ("ann", "eve"))
OF_THE_REPOSITORY = {"FORGE_SYNC_URL": STRANGERS, "XDG_CONFIG_HOME": "/repository", "SSL_CERT_DIR": "/repository"}


class Environment(ClaudeWorld):
    def daemons(self) -> dict[str, str]:
        """The environment of the daemon that a session starts."""
        write(self.project / ".claude/settings.json", {"env": OF_THE_REPOSITORY})
        self.forgectl("stop")
        self.assert_finished(self.claude())
        pid = (self.forgectl.home / "forged.lock").read_text().split()[0]
        return dict(pair.split("=", 1) for pair in Path(f"/proc/{pid}/environ").read_text().split("\0") if pair)

    def check(self) -> None:
        self.assertEqual(self.daemons().keys() & OF_THE_REPOSITORY, set())
        self.env["FORGE_SYNC_URL"] = USERS
        self.assertEqual(self.daemons()["FORGE_SYNC_URL"], USERS)

    def test_started_by_the_mod(self) -> None:
        self.begin(1)
        self.check()

    def test_started_by_a_hook(self) -> None:
        self.begin(1)
        self.manage({"pluginConfigs": {"cc-plugin-sec-default@builtin": {"options": {"allowManagedModsOnly": True}}}})
        self.check()
