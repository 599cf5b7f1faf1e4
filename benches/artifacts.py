"""Time and memory of a first prompt when one artifact is 16 MiB of list items."""

import itertools
import time

from rig.forge import Forge, write
from rig.measure import Targets, memory_mb

SIZE = 16 << 20
SECONDS, MEGABYTES = 3, 200
SLICE = "milestones/M001/slices/S01"
TASK = ("execute-task", "M001/S01/T02")
PROJECT = {
    "milestones/M001/M001-ROADMAP.md": "# M001\n\n- [ ] **S01: Refund an item** `depends:[]`\n",
    f"{SLICE}/S01-PLAN.md": "# S01\n\n## Tasks\n\n- [x] **T01: Find the item**\n- [ ] **T02: Refund the item**\n",
}
# Each way that a file is read, and a command that reads it so.
READERS = [
    ("KNOWLEDGE.md", ("prompt", *TASK, "--profile", "quality")),
    ("DECISIONS.md", ("prompt", "plan-milestone", "M001")),
    ("milestones/M001/M001-ROADMAP.md", ("prompt", "complete-milestone", "M001")),
    (f"{SLICE}/S01-RESEARCH.md", ("prompt", "plan-slice", "M001/S01", "--profile", "budget")),
    (f"{SLICE}/S01-PLAN.md", ("prompt", *TASK)),
    (f"{SLICE}/S01-PLAN.md", ("anchor", "write", "plan-slice", "M001/S01")),
    (f"{SLICE}/tasks/T01-SUMMARY.md", ("prompt", *TASK)),
]


def main() -> None:
    targets = Targets()
    lists = {
        "four million items": "- a\n" * (SIZE // 4),
        "distinct items": "".join(f"- D{n:03}: refund item {n} in `src/f{n}.rs`\n" for n in range(SIZE // 40)),
    }
    for (name, items), (path, command) in itertools.product(lists.items(), READERS):
        with Forge() as forge:
            for other, text in (PROJECT | {path: (PROJECT.get(path, "# Notes\n\n") + items)[:SIZE]}).items():
                write(forge.project / ".sf" / other, text)
            forge("status")
            started = time.perf_counter()
            forge(*command)
            what = f"{name} in {path.rpartition('/')[2]}, {command[0]}"
            targets.at_most(what, time.perf_counter() - started, SECONDS, " s")
            targets.at_most(what, memory_mb(forge.pid, "VmHWM"), MEGABYTES, " MB")
    targets.exit()


if __name__ == "__main__":
    main()
