"""From an empty home: `forgectl setup`, plain agents in each shell and two repositories, one report, and undo."""

import shutil
import subprocess

from agents import Claude, Codex
from rig.conversation import Format
from rig.forge import BIN, write
from scripts import FINISHED, Reader
from world import World

CLAUDE = Claude("claude-sonnet-4-6")
CODEX = Codex("gpt-6.2-sol", Format.RESPONSES)
OWN_FILES = {
    ".bashrc": "# mine\ncase $- in *i*) ;; *) return ;; esac\nalias ll='ls -l'",
    ".zshrc": "setopt autocd\n",
    ".config/Code/User/settings.json": '{\n\t// large\n\t"editor.fontSize": 20,\n}\n',
}


class SetUpOnce(World):
    def setUp(self):
        super().setUp()
        # Installed apart from the build, so that it can be uninstalled.
        self.installed = self.forgectl.root / "bin"
        self.installed.mkdir()
        for program in ("forgectl", "forged"):
            shutil.copy(BIN / program, self.installed)
        self.env["PATH"] = self.env["PATH"].replace(str(BIN), str(self.installed))
        self.upstreams = {agent: self.upstream(Reader(agent, self.notes, 1)) for agent in (CLAUDE, CODEX)}
        self.files = [agent.configure(self.home, upstream.url) for agent, upstream in self.upstreams.items()]
        for name, text in OWN_FILES.items():
            write(self.home / name, text)
            self.files.append(self.home / name)
        self.before = [file.read_bytes() for file in self.files]
        self.setup("--yes")
        self.forgectl("status")

    def setup(self, flag):
        self.assertEqual(self.finish(self.start("setup", flag)).returncode, 0)

    def type(self, shell, agent, before=""):
        done = self.finish(self.spawn(shell, "-ic", f"{before} {agent.program} {agent.headless[0]} 'Go on.'"))
        self.assertIn(FINISHED, done.stdout, done.stderr[-2000:])
        return done

    def test_plain_agents_in_two_repositories_add_up_and_undo_restores_the_files(self):
        first, second = self.project, self.forgectl.root / "second"
        subprocess.run(["git", "init", "--quiet", second], env=self.env, check=True)
        for self.project, shell, agent in [
            (first, "bash", CLAUDE),
            (first, "zsh", CODEX),
            (second, "fish", CLAUDE),
            (second, "bash", CODEX),
        ]:
            self.assertIn("forge: ", self.type(shell, agent).stderr, shell)

        billed = sum(upstream.usd for upstream in self.upstreams.values())
        report = self.forgectl("report", "--all")
        self.assertAlmostEqual(report["total"]["cost_usd"], billed, places=6)
        each = [self.forgectl("report", project=project)["total"]["cost_usd"] for project in (first, second)]
        self.assertAlmostEqual(sum(each), billed, places=6)
        self.assertEqual(len(report["projects"]), 2)

        self.setup("--undo")
        self.assertEqual([file.read_bytes() for file in self.files], self.before)
        for gone in (".profile", ".config/fish/config.fish", ".local/share/forge-launchers"):
            self.assertFalse((self.home / gone).exists(), gone)
        self.assertNotIn("forge: ", self.type("bash", CLAUDE).stderr)

    def test_agents_work_with_forge_off_or_uninstalled(self):
        self.assertNotIn("forge: ", self.type("zsh", CLAUDE, "FORGE=off").stderr)
        shutil.rmtree(self.installed)
        for agent in (CLAUDE, CODEX):
            self.assertIn("without Forge", self.type("bash", agent).stderr)
        self.assertEqual(self.forgectl("report")["total"]["calls"], 0)
