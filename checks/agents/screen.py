"""An agent's interactive screen, in a tmux server of the test's own."""

import shlex
import subprocess
import time
from pathlib import Path
from typing import Self

PATIENCE_SECONDS = 120
# An agent takes keys that come faster than this for a paste.
KEY_PAUSE_SECONDS = 0.4


class Screen:
    def __init__(self, command: list[str], folder: Path, env: dict[str, str]) -> None:
        self.env = env | {"TERM": "xterm-256color", "LANG": "C.UTF-8"}
        self.socket = f"forge-check-{time.monotonic_ns()}"
        line = f"{shlex.join(command)}; echo ended with $?; exec cat"
        self._tmux("new-session", "-d", "-x", "200", "-y", "100", "sh", "-c", line, folder=folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._tmux("kill-server")

    def _tmux(self, *args: str, folder: Path | None = None) -> str:
        command = ["tmux", "-f", "/dev/null", "-L", self.socket, *args]
        return subprocess.run(command, cwd=folder, env=self.env, capture_output=True, text=True, check=True).stdout

    @property
    def text(self) -> str:
        return self._tmux("capture-pane", "-p", "-J", "-S", "-")

    def press(self, *keys: str) -> None:
        for key in keys:
            time.sleep(KEY_PAUSE_SECONDS)
            self._tmux("send-keys", key)

    def type(self, words: str) -> None:
        self._tmux("send-keys", "-l", words)
        self.press("Enter")

    def wait_for(self, words: str, times: int = 1) -> str:
        """Returns the screen once it shows these words that often, however they are wrapped."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while " ".join((text := self.text).split()).count(words) < times:
            if time.monotonic() > deadline:
                raise AssertionError(f"The screen does not show {words!r}:\n{text.rstrip()}")
            time.sleep(0.2)
        return text
