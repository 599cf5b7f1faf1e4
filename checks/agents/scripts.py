"""What the mock's model does."""

import random
import re
from dataclasses import dataclass, field
from pathlib import Path

from agents import Agent
from rig.conversation import Block
from rig.provider import CLEARED
from rig.streams import ToolCall

FINISHED = "The notes are read."
STUB = "[result masked —"
PRIORITIES = "Write the summary for a model"
ANCHOR = "[Notes from Forge"
MIN_READS = 32
MAX_READS = 80
LINES_PER_NOTE = 120


def note(number: int) -> list[str]:
    """Lines that no other note has."""
    chance = random.Random(number)
    words = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heron", "inlet", "larch", "marsh"]
    return [" ".join(chance.choices(words, k=11)) for _ in range(LINES_PER_NOTE)]


def results(blocks: list[Block]) -> list[str]:
    return [block.text for block in blocks if block.kind == "result"]


@dataclass
class Reader:
    """Reads `reads` notes, one a turn."""

    agent: Agent
    folder: Path
    reads: int

    def __call__(self, model: str, blocks: list[Block]) -> ToolCall | str:
        done = len(results(blocks))
        return self.read(done) if done < self.reads else FINISHED

    def path(self, number: int) -> Path:
        return self.folder / f"note-{number}.txt"

    def read(self, number: int) -> ToolCall:
        self.path(number).write_text("\n".join(note(number)) + "\n")
        return self.agent.read(self.path(number))


@dataclass
class Recaller(Reader):
    """Reads on until an old note is hidden, recalls that one, and reads two more."""

    reads: int = MIN_READS
    hidden: str = field(default="", init=False)  # what stood in the note's place
    recalled: int = field(default=-1, init=False)  # the note's number
    recall_turn: int = field(default=-1, init=False)

    def __call__(self, model: str, blocks: list[Block]) -> ToolCall | str:
        seen = results(blocks)
        if self.hidden:
            return self.read(len(seen)) if len(seen) <= self.recall_turn + 2 else FINISHED
        number = next((n for n, text in enumerate(seen) if text.startswith((STUB, CLEARED))), None)
        if number is None or len(seen) < self.reads:
            return self.read(len(seen)) if len(seen) < MAX_READS else FINISHED
        self.hidden, self.recalled, self.recall_turn = seen[number], number, len(seen)
        reference = re.search(r"\b[0-9a-f]{10,}\b", self.hidden)
        return self.agent.recall(reference[0] if reference else f"{self.folder.name}/{self.path(number).name}")


def asks_for_summary(blocks: list[Block]) -> bool:
    return any(PRIORITIES in block.text or '"compaction_trigger"' in block.text for block in blocks[-3:])


@dataclass
class Compactor(Reader):
    """Reads until its first note has left the history, recalls that one, and ends."""

    rests: list[int] = field(default_factory=list)  # it ends its turn after each of these many notes
    done: int = field(default=0, init=False)
    recalled: bool = field(default=False, init=False)

    def __call__(self, model: str, blocks: list[Block]) -> ToolCall | str:
        if asks_for_summary(blocks):
            return "<summary>Many notes have been read.</summary>"
        if self.recalled:
            return FINISHED
        if self.done and not any(note(0)[0] in text for text in results(blocks)):
            self.recalled = True
            return self.agent.recall(f"{self.folder.name}/{self.path(0).name}")
        if self.done >= self.reads:
            return "The history was never compacted."
        if self.done in self.rests:
            self.rests.remove(self.done)
            return "That is all for now."
        self.done += 1
        return self.read(self.done - 1)
