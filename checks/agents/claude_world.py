"""A user of Claude Code who has run `forgectl setup`."""

import json
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass

from agents import Claude
from rig.conversation import Block, Json
from rig.forge import write
from rig.streams import ToolCall
from rig.upstream import Script, Upstream
from screen import PATIENCE_SECONDS, Screen
from scripts import FINISHED, Reader
from world import World

CLAUDE = Claude("claude-opus-5-6")
MODE = "--permission-mode=dontAsk"
SUMMARY = "<summary>Many notes were read.</summary>"
# Keeps the time of the mods beneath it. While the file `pause` exists, each of their timers is due at once.
CLOCK = """
let skipped = 0;
export function register(on) {
  on("clock.now", () => ({ value: Date.now() + skipped }));
  on("clock.after", async ($, event, next) => {
    const due = Date.now() + skipped + event.ms;
    let result;
    do result = await next({ ...event, ms: 100 });
    while (!next.signal.aborted && !(await $.fs.exists("pause")));
    if (!next.signal.aborted) skipped = due - Date.now();
    return result;
  });
}
"""
MANAGE = 'mount -t overlay overlay -o "lowerdir=$0:/etc" /etc && exec "$@"'


def eventually(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            raise AssertionError("It never happened.")
        time.sleep(0.1)


def asks_for_summary(blocks: list[Block]) -> bool:
    return any("Respond with TEXT ONLY" in block.text for block in blocks[-3:])


@dataclass
class Worker(Reader):
    """Goes on counting through a compaction, and answers a keep-alive with nothing."""

    done: int = 0
    summaries: int = 0

    def __call__(self, model: str, blocks: list[Block]) -> ToolCall | str:
        if asks_for_summary(blocks):
            self.summaries += 1
            return SUMMARY
        if blocks[-1].text == "." or self.done >= self.reads:
            return FINISHED
        self.done += 1
        return self.read(self.done)


class ClaudeWorld(World):
    provider: Upstream
    prefix: tuple[str, ...] = ()

    def begin(self, script: Script | int = 3, *, installed: bool = True) -> Upstream:
        """A number is that many notes to read."""
        self.worker = Worker(CLAUDE, self.notes, script if isinstance(script, int) else 0)
        self.provider = self.upstream(self.worker if isinstance(script, int) else script)
        self.settings = CLAUDE.configure(self.home, self.provider.url)
        self.change_settings({"permissions": {"allow": ["Read", "Bash", "Agent"]}})
        known = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [CLAUDE.key[-20:]]}}
        trusted = {"projects": {str(self.project): {"hasTrustDialogAccepted": True}}}
        write(self.home / ".claude.json", known | trusted)
        self.env["CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION"] = "false"
        if installed:
            self.set_up()
        return self.provider

    def change_settings(self, more: Json) -> None:
        write(self.settings, json.loads(self.settings.read_text()) | more)

    def subscribe(self) -> None:
        self.change_settings({"env": {"ANTHROPIC_BASE_URL": self.provider.url}})
        self.env["CLAUDE_CODE_OAUTH_TOKEN"] = "sk-ant-oat01-dummy"
        reset = str(int(time.time()) + 3 * 3600)
        told = {"status": "allowed", "reset": reset, "5h-utilization": "0.2", "5h-reset": reset}
        self.provider.headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in told.items()}

    def manage(self, settings: Json, name: str = "managed-settings.json") -> None:
        """From now on Claude Code finds this file of an administrator's, in an `/etc` that only it sees."""
        folder = self.forgectl.root / f"etc-{time.monotonic_ns()}"
        write(folder / "claude-code" / name, settings)
        self.prefix = ("unshare", "-m", "sh", "-c", MANAGE, str(folder))

    def claude(self, *args: str, prompt: str = "Go through the notes.") -> subprocess.CompletedProcess[str]:
        return self.finish(self.spawn(*self.prefix, "claude", MODE, *args, "-p", prompt))

    def interactive(self, *command: str) -> Screen:
        screen = self.screen(*self.prefix, *(command or ["claude"]), MODE)
        screen.wait_for("for shortcuts" if "statusLine" not in self.settings.read_text() else "session $")
        return screen

    def own_clock(self) -> str:
        """The flag that lets `pause` pass the time."""
        folder = self.forgectl.root / "clock"
        write(folder / ".claude-plugin/plugin.json", {"name": "clock"})
        write(folder / "hooks/hooks.json", {"modules": ["./clock.js"]})
        write(folder / "hooks/clock.js", CLOCK)
        self.change_settings({"prependPlugins": ["clock@inline"]})
        return f"--plugin-dir={folder}"

    def pause(self) -> None:
        write(self.project / "pause", "")

    def go_on_in_the_background(self, *command: str) -> None:
        screen = self.interactive(*command)
        self.addCleanup(lambda: self.finish(self.spawn("claude", "daemon", "stop", "--any")))
        screen.type("Go through the notes.")
        screen.wait_for(FINISHED)
        screen.type("/bg")
        job = screen.wait_for("ended with 0").split("claude attach ")[1].split()[0]
        self.worker.reads += 2
        screen = self.screen("claude", "attach", job)
        screen.wait_for(FINISHED)
        screen.wait_for("session $")
        screen.type("Go on.")
        screen.wait_for(FINISHED, times=2)
        self.assertEqual(self.worker.done, self.worker.reads)
        self.assert_ledger_matches(self.provider)
        self.finish(self.spawn("claude", "rm", job))

    def assert_finished(self, done: subprocess.CompletedProcess[str]) -> None:
        self.assertEqual((done.returncode, done.stdout.strip()), (0, FINISHED), done.stderr)
