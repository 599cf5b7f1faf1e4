"""Time and memory at the usual size and at ten times that: requests, ledger entries, projects and tasks."""

import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from rig.forge import Forge, write
from rig.measure import Targets, disk_mb, memory_mb
from rig.traffic import BUSY, Client, conversation
from rig.upstream import timed

Figures = dict[str, float]

REPEATS = 41
# Figures that must stay flat, and by how much noise may move them.
FLAT = ("start, ms", "finish, ms", "budget, ms")
FLAT_LIMIT = 1.5
LINEAR_LIMIT = 10 * 1.25
PLAN = "# {task}: Rename field {n}\n\n## Steps\n\n1. Rename it.\n2. Run the tests.\n\n## Expected Output\n\n- `src/f{n}.rs`\n"


def ms(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1e3


def median_ms(forge: Forge, *command: str, repeats: int = REPEATS) -> float:
    return statistics.median(ms(lambda: forge(*command)) for _ in range(repeats))


def everyday(forge: Forge, unit: str = "M001/S01/T01") -> Figures:
    """Whole `forgectl` processes."""
    commands = [("start", "execute-task", unit), ("finish", "--ok", "--cost", "0.01"), ("budget",)]
    rounds = [[ms(lambda: forge(*command)) for command in commands] for _ in range(REPEATS)]  # noqa: B023
    return dict(zip(FLAT, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def request(forge: Forge, size: int) -> Figures:
    with timed() as upstream:
        client = Client(forge.gateway(upstream))
        client.call(next(conversation(0, 100, 100_000)))
        before = memory_mb(forge.pid, "VmHWM")
        bodies = (body for body in conversation(1, 10_000, size + 200_000) if len(body) >= size)
        first = client.call(next(bodies))
        later = statistics.median(map(client.call, bodies))
    return {
        "first call, ms": first,
        "later calls, ms": later,
        "added peak memory, MB": memory_mb(forge.pid, "VmHWM") - before,
    }


def write_export(forge: Forge, projects: list[Path], count: int) -> Path:
    """This many entries in each project, spread over days, sessions and units."""
    export = forge.root / "export.json"
    with export.open("w") as file:
        file.write('{"format": "forge-export", "version": 2, "records": [')
        for number, project in enumerate(projects):
            file.write(("," if number else "") + json.dumps({"project": {"path": str(project)}}))
            for n in range(count):
                label = {
                    "day": f"2026-{n % 12 + 1:02}-{n % 28 + 1:02}",
                    "session": f"s{number}-{n % 50}",
                    "model": "claude-sonnet-4-6",
                    "phase": "execution",
                    "unit": f"execute-task M{n % 50:03}/S01/T{n % 97:02}",
                    "run": f"{n:013x}",
                }
                entry = {"at": "2026-06-01T12:00:00Z", "label": label, "calls": 1, "usage": {"input": n}}
                record = {"id": f"{n:013x}", "entry": entry | {"cost_nano_usd": 10**6}}
                file.write(",\n" + json.dumps({"entry": record}))
        file.write("]}")
    return export


def entries(forge: Forge, count: int) -> Figures:
    export = write_export(forge, [Path("/old")], count)
    figures = {"import, ms": ms(lambda: forge("import", "--here", str(export)))}
    if forge("budget")["spent_usd"] != count / 1000:
        raise RuntimeError("the entries did not all arrive")
    figures |= everyday(forge) | {"report, ms": median_ms(forge, "report", repeats=5)}
    figures |= {"peak memory, MB": memory_mb(forge.pid, "VmHWM"), "disk, MB": disk_mb(forge.home)}
    forge("stop")
    return figures | {"restart, ms": ms(lambda: forge("budget"))}


def projects(forge: Forge, count: int) -> Figures:
    def visit(project: Path) -> None:
        forge("start", "plan-slice", "M001/S01", project=project)
        forge("finish", "--ok", "--cost", "1", project=project)

    folders = [forge.root / f"project-{n}" for n in range(count)]
    for folder in folders:
        forge.prefer(BUSY, folder)
    figures = {"a run in each, ms": ms(lambda: list(map(visit, folders)))}
    return figures | everyday(forge) | {"peak memory, MB": memory_mb(forge.pid, "VmHWM")}


def tasks(forge: Forge, count: int) -> Figures:
    """Ten tasks to a slice, and ten slices to a milestone."""
    for n in range(count):
        milestone, part, task = f"M{n // 100 + 1:03}", f"S{n // 10 % 10 + 1:02}", f"T{n % 10 + 1:02}"
        folder = forge.project / f".sf/milestones/{milestone}/slices/{part}/tasks"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{task}-PLAN.md").write_text(PLAN.format(task=task, n=n))
        (folder / f"{task}-SUMMARY.md").write_text(f"# {task}\n\nRenamed field {n} in `src/f{n}.rs`.\n")
    unit = f"{milestone}/{part}/{task}"
    figures = everyday(forge, unit)
    for command in [("prompt", "execute-task", unit), ("status",)]:
        figures[f"{command[0]}, ms"] = median_ms(forge, *command)
    return figures | {"peak memory, MB": memory_mb(forge.pid, "VmHWM")}


def one_view(forge: Forge, targets: Targets) -> None:
    """A million entries in 200 projects, under a ceiling on them all."""
    folders = [forge.project, *(forge.root / f"project-{n}" for n in range(199))]
    write(forge.home / "PREFERENCES.md", "---\nbudget_ceiling: 100000\nbudget_period: month\n---\n")
    forge("import", write_export(forge, folders, 5000))
    forge("stop")
    forge("status")
    print("\none view: 1,000,000 entries in 200 projects")
    targets.at_most("report --all, first after a restart", ms(lambda: forge("report", "--all")), 500, " ms")
    targets.at_most("report --all", median_ms(forge, "report", "--all", repeats=5), 500, " ms")
    targets.at_most("statusline", median_ms(forge, "statusline"), 10, " ms")
    if forge("report", "--all")["total"]["cost_usd"] != 1000:
        raise RuntimeError("the entries did not all arrive")


def main() -> None:
    targets = Targets()
    for measure, usual in [(request, 1_000_000), (entries, 100_000), (projects, 20), (tasks, 500)]:
        with Forge(BUSY) as forge:
            small = measure(forge, usual)
        with Forge(BUSY) as forge:
            large = measure(forge, 10 * usual)
        print(f"\n{measure.__name__}: {usual:,} and {10 * usual:,}")
        for name, figure in small.items():
            limit = FLAT_LIMIT if name in FLAT else LINEAR_LIMIT
            targets.at_most(f"{name} {figure:,.1f} and {large[name]:,.1f}", large[name] / max(figure, 1), limit, "x")
        if measure is entries:
            targets.at_most("report on a million entries", large["report, ms"], 300, " ms")
    with Forge(BUSY) as forge:
        one_view(forge, targets)
    targets.exit()


if __name__ == "__main__":
    main()
