#!/usr/bin/env python3
"""Runs the manual's commands, and checks its links and its length.

Each page starts in an empty home, in a copy of the example project, with a stand-in for `claude` and a provider on
loopback. A command must succeed, and print the lines that the page shows, in order; only figures and ids may differ.
The binaries come from $FORGE_BIN (default: target/release).
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pages import PAGES, ROOT, Command, broken_links, commands, first_missing
from rig.conversation import Block
from rig.forge import BIN, write
from rig.streams import ToolCall
from rig.upstream import Upstream

MAX_WORDS = 16_300
FILES_READ = 60
SECONDS_FOR_A_COMMAND = 120
# These are checks of their own, so it is enough that they exist.
OTHER_CHECK = re.compile(r"(?:python3 )?((?:\.ci|checks|benches)/\S+)")
# In these words a page says that the reader has used an agent.
AFTER_A_SESSION = "After a session"


def read_files(_model: str, blocks: list[Block]) -> ToolCall | str:
    done = sum(block.kind == "result" for block in blocks)
    return ToolCall("Read", {"file_path": f"src/part{done}.rs"}) if done < FILES_READ else "Done."


class Newcomer:
    """A home with nothing but the example project, which also stands for a built checkout."""

    def __init__(self, home: Path, upstream: str) -> None:
        self.home, self.project, programs = home, home / "shop", home / "bin"
        shutil.copytree(ROOT / "examples/shop", self.project, ignore=shutil.ignore_patterns("PREFERENCES.md"))
        shutil.copytree(ROOT / "examples", self.project / "examples", ignore=shutil.ignore_patterns("harness-*"))
        shutil.copytree(ROOT / "examples/transcripts", home / ".claude/projects/shop")
        (self.project / "target").mkdir()
        (self.project / "target/release").symlink_to(BIN)
        result = {"type": "tool_result", "tool_use_id": "1", "content": "A line of a long file.\n" * 500}
        messages = [
            {"role": "user", "content": "Read the file."},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "Read", "input": {}}]},
            {"role": "user", "content": [result]},
        ]
        write(self.project / "request.json", {"model": "claude-sonnet-4-6", "max_tokens": 1000, "messages": messages})
        write(home / ".claude/settings.json", {"model": "claude-opus-5-6"})
        write(programs / "cargo", "#!/bin/sh\n")
        write(programs / "claude", f'#!/bin/sh\nexec "{sys.executable}" "{Path(__file__).with_name("claude.py")}" "$@"')
        for program in programs.iterdir():
            program.chmod(0o755)
        # A URL made with no upstream must stay on loopback too.
        preferences = f"---\ngateway:\n  anthropic_url: {upstream}\n  openai_url: {upstream}\n---\n"
        write(home / ".config/forge/PREFERENCES.md", preferences)
        self.env = {
            "HOME": str(home),
            "PATH": f"{programs}:{BIN}:{os.defpath}",
            "SHELL": "/bin/bash",
            "COLUMNS": "120",
            "BROWSER": "true",
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": upstream,
        }

    def run(self, command: str) -> tuple[int, str]:
        """Runs it as in a new terminal, and gives its status and output, with `~` for the home."""
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", f"[ ! -f ~/.bashrc ] || . ~/.bashrc\n{command}"],
            cwd=self.project,
            env=self.env,
            input="",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=SECONDS_FOR_A_COMMAND,
            check=False,
        )
        return done.returncode, done.stdout.replace(str(self.home), "~")


def faults_of(command: Command, newcomer: Newcomer, verbose: bool) -> Iterator[str]:
    if other := OTHER_CHECK.match(command.text):
        if not (ROOT / other[1]).is_file():
            yield f"there is no {other[1]}"
        return
    # Someone who is asked says yes.
    status, output = newcomer.run(re.sub(r"^forgectl setup\b(?! --undo| --yes)", r"\g<0> --yes", command.text))
    if verbose:
        print(f"$ {command.text}\n{output}", flush=True)
    if status:
        yield f"`{command.text}` ended with {status}:\n{output}"
    elif missing := first_missing(command.shown, output):
        yield f"`{command.text}` no longer prints\n  {missing}\nIt prints:\n{output}"


def faults_in(page: Path, verbose: bool) -> Iterator[str]:
    yield from (f"the link {link} leads nowhere" for link in broken_links(page))
    text = page.read_text()
    if not (found := list(commands(text))):
        return
    if AFTER_A_SESSION in " ".join(text.split()):
        found.insert(0, Command("forgectl run -- claude"))
    with tempfile.TemporaryDirectory() as home, Upstream(read_files).serving() as upstream:
        newcomer = Newcomer(Path(home).resolve(), upstream.url)
        try:
            for command in found:
                yield from faults_of(command, newcomer, verbose)
        finally:
            newcomer.run("forgectl stop")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pages", nargs="*", type=Path, default=PAGES, help="only these pages")
    parser.add_argument("--verbose", action="store_true", help="show each command's output")
    args = parser.parse_args()
    faults = [f"{os.path.relpath(page)}: {fault}" for page in args.pages for fault in faults_in(page, args.verbose)]
    words = sum(len(page.read_text().split()) for page in PAGES)
    if words > MAX_WORDS:
        faults.append(f"The manual may have {MAX_WORDS} words.")
    print(*faults, f"{len(args.pages)} pages checked. The manual has {words} words.", sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
