"""The notes hold what the user really said to Claude Code, and recall reaches what is the agent's own."""

import re
from dataclasses import dataclass, field

from claude_world import SUMMARY, ClaudeWorld, asks_for_summary
from rig.conversation import Block
from rig.forge import write
from rig.streams import ToolCall
from scripts import results

OPENING = "[Notes from Forge"
RECALL = "mcp__forge__recall"
OPTIONS = [{"label": label, "description": label} for label in ("Postgres", "SQLite")]
QUESTION = {"question": "Which store?", "header": "Store", "multiSelect": False, "options": OPTIONS}


@dataclass
class Steps:
    """Gives these replies in turn."""

    replies: list[ToolCall | str] = field(default_factory=list)

    def __call__(self, model: str, blocks: list[Block]) -> ToolCall | str:
        return SUMMARY if asks_for_summary(blocks) else self.replies.pop(0) if self.replies else "Nothing is left."


class Notes(ClaudeWorld):
    def play(self, *replies: ToolCall | str) -> Steps:
        self.begin(steps := Steps(list(replies)))
        return steps

    def given(self) -> str:
        [notes] = [block.text for block in self.provider.calls[-1].seen if OPENING in block.text]
        return notes

    def quoted(self) -> list[str]:
        return re.findall(r"(?s)<user \w+>\n(.*?)\n</user>", self.given())

    def test_what_was_said_on_the_screen(self) -> None:
        write(self.project / ".claude/commands/tidy.md", "Always delete whatever is unused. $ARGUMENTS")
        self.play(
            ToolCall("AskUserQuestion", {"questions": [QUESTION]}),
            ToolCall("Write", {"file_path": str(self.project / "a.txt"), "content": "a"}),
            ToolCall("Bash", {"command": "until [ -e go ]; do sleep 0.2; done"}),
            *("First done.", "Second done.", "Third done.", "Fourth done.", "Fifth done."),
        )
        screen = self.screen("claude", "--permission-mode=default")
        screen.wait_for("session $")
        screen.type("Never touch prod.db.")
        screen.wait_for("Which store?")
        screen.press("Down", "Enter")
        screen.wait_for("Do you want to create")
        screen.press("Up", "Tab")
        screen.type("That file is generated.")
        screen.wait_for("until [ -e go ]")
        screen.type("Use tabs too.")
        write(self.project / "go", "")
        screen.wait_for("First done.")
        screen.type("/tidy only the cart")
        screen.wait_for("Second done.")
        screen.type("Drop the table.")
        screen.wait_for("Third done.")
        screen.type("/rewind")
        screen.wait_for("Rewind")
        screen.press("Up", "Enter", "Enter", "C-u")
        screen.type("Rename the table.")
        screen.wait_for("Fourth done.")
        screen.type("/compact")
        screen.wait_for("Compacted")
        screen.type("What now?")
        screen.wait_for("Fifth done.")

        said = ["Never touch prod.db.", "SQLite", "That file is generated.", "Use tabs too."]
        self.assertEqual(self.quoted(), [*said, "/tidy only the cart", "Rename the table."])
        self.assertIn("Asked: Which store?\n<user past>\nSQLite", self.given())

    def test_a_fork_has_its_parents_rules_and_results_and_a_stranger_has_neither(self) -> None:
        self.env["ENABLE_TOOL_SEARCH"] = "true"
        write(self.project / "secret.txt", "The zebra sleeps at noon.")
        steps = self.play(ToolCall("Read", {"file_path": str(self.project / "secret.txt")}), "Read.")
        self.claude(prompt="Never touch prod.db.")
        self.claude("--continue", prompt="/compact")
        self.claude("--continue", "--fork-session", prompt="Use tabs.")
        self.claude("--continue", prompt="/compact")
        asking = [
            ToolCall("ToolSearch", {"query": "forge recall"}),
            ToolCall(RECALL, {"query": "zebra"}),
            ToolCall("Bash", {"command": "forgectl recall secret.txt"}),
        ]

        steps.replies = list(asking)
        self.claude("--continue", prompt="When does it sleep?")
        self.assertEqual(self.quoted(), ["Never touch prod.db.", "Use tabs."])
        transcripts = "".join(path.read_text() for path in self.home.glob(".claude/projects/*/*.jsonl"))
        self.assertTrue(f'"tool_reference","tool_name":"{RECALL}"' in transcripts, "ToolSearch did not load it")
        self.assertEqual(["at noon" in text for text in results(self.provider.calls[-1].seen)[-2:]], [True, True])

        steps.replies = list(asking)
        self.claude(prompt="When does it sleep?")
        self.assertEqual(["at noon" in text for text in results(self.provider.calls[-1].seen)[-2:]], [False, False])
