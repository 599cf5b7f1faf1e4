"""Reads the manual: its pages, their `Command`s with the output shown, and their links."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [
    *(ROOT / name for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")),
    *sorted(ROOT.glob("docs/**/*.md")),
]

FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^)\s]+)\)")
# Ids, amounts and bars differ from run to run.
VARYING = re.compile(r"\b[0-9a-f]{8,}\b|-?\$?\d(?:[\d.,]*\d)?[kM]?|[█░]+")
LEFT_OUT = "…"


@dataclass
class Command:
    text: str
    shown: list[str] = field(default_factory=list)


def commands(page: str) -> Iterator[Command]:
    """Each line of an `sh` block, and each `$` line of a `console` block with the lines below it."""
    for kind, block in FENCED.findall(page):
        if kind == "sh":
            yield from map(Command, re.sub(r"(&&|\|)\n", r"\1", block).splitlines())
        elif kind == "console":
            for part in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                text, *shown = part.splitlines()
                yield Command(text, [line for line in shown if line.strip() not in ("", LEFT_OUT)])


def shape(line: str) -> str:
    return " ".join(VARYING.sub("#", line).split())


def first_missing(shown: list[str], output: str) -> str | None:
    """The first shown line whose shape does not come, in order, in the output. A `…` in it stands for any text."""
    lines = map(shape, output.splitlines())
    for line in shown:
        pattern = ".*".join(map(re.escape, shape(line).split(LEFT_OUT)))
        if not any(re.fullmatch(pattern, found) for found in lines):
            return line
    return None


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.+)$", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(page: Path) -> Iterator[str]:
    for link in LINK.findall(FENCED.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if "://" not in link and (not target.exists() or (anchor and anchor not in anchors(target))):
            yield link
