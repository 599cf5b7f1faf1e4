#!/usr/bin/env python3
"""Routes every task plan of some real projects, and loads every file that SF keeps.

Usage: checks/projects/check.py DATA

DATA holds projects.tar.gz, with projects/<name>/.sf/ and files/{preferences,routing-history,metrics,anchors}/.
The binaries come from $FORGE_BIN, by default target/release. Exits 1 if a plan does not route, or if a file neither
loads nor gets a message that names it.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from rig.forge import Forge, ForgeError

TIERS = ("light", "standard", "heavy")
SESSION_MODEL = "claude-opus-5-6"


def project_with(forge: Forge, source: Path, name: str) -> Path:
    """A new project whose .sf/ holds only this file."""
    project = Path(tempfile.mkdtemp(dir=forge.root))
    target = project / ".sf" / name
    target.parent.mkdir(parents=True)
    shutil.copyfile(source, target)
    return project


def route_plans(forge: Forge, projects: Path, misses: list[str]) -> None:
    total: Counter[str] = Counter()
    print(f"{'project':<14}{'plans':>6}" + "".join(f"{tier:>16}" for tier in TIERS))
    for project in sorted(projects.iterdir()):
        tiers: Counter[str] = Counter()
        for plan in sorted(project.glob(".sf/milestones/*/slices/*/tasks/T*-PLAN.md")):
            unit = f"{plan.parts[-5]}/{plan.parts[-3]}/{plan.name.removesuffix('-PLAN.md')}"
            try:
                decision = forge("route", "execute-task", unit, "--model", SESSION_MODEL, project=project)
            except ForgeError as error:
                misses.append(f"{project.name}: {error}")
                continue
            tiers[decision["tier"]] += 1
            if not any(
                "its plan is light" in r or "its plan is heavy" in r or "its plan has" in r for r in decision["reasons"]
            ):
                misses.append(f"{project.name} {unit} was not measured: {decision['reasons']}")
        print_shares(project.name, tiers)
        total += tiers
    print_shares("all", total)
    if not total:
        misses.append("no task plan was found")


def print_shares(name: str, tiers: Counter[str]) -> None:
    shares = "".join(f"{tiers[tier]:>8} ({tiers[tier] / max(tiers.total(), 1):5.1%})" for tier in TIERS)
    print(f"{name:<14}{tiers.total():>6}{shares}")


def load_preferences(forge: Forge, file: Path) -> tuple[str, list[str]]:
    reply = forge("prefs", project=project_with(forge, file, "PREFERENCES.md"))
    applied = list(reply["sources"].values()).count("project")
    return f"{applied} settings", reply["errors"] + reply["warnings"]


def load_history(forge: Forge, file: Path) -> tuple[str, list[str]]:
    reply = forge("history", project=project_with(forge, file, "routing-history.json"))
    outcomes = sum(window["successes"] + window["failures"] for window in reply["windows"])
    if not reply["warnings"]:
        patterns = json.loads(file.read_bytes())["patterns"].values()
        expected = sum(min(50, sum(sum(counts.values()) for counts in tiers.values())) for tiers in patterns)
        if outcomes != expected:
            raise ForgeError(f"{outcomes} outcomes were imported, of {expected}")
    return f"{outcomes} outcomes", reply["warnings"]


def load_metrics(forge: Forge, file: Path) -> tuple[str, list[str]]:
    project = project_with(forge, file, "metrics.json")
    cost = forge("report", project=project)["total"]["cost_usd"] or 0
    warnings = forge("status", project=project)["warnings"]
    if not warnings:
        units = {(unit["type"], unit["id"], unit["startedAt"]): unit for unit in json.loads(file.read_bytes())["units"]}
        expected = sum(unit["cost"] for unit in units.values())
        if abs(cost - expected) > 1e-6:
            raise ForgeError(f"${cost} was imported, of ${expected}")
    return f"${cost:.2f}", warnings


def load_anchor(forge: Forge, file: Path) -> tuple[str, list[str]]:
    anchor = json.loads(file.read_bytes())
    project = project_with(forge, file, f"milestones/{anchor['milestoneId']}/anchors/{anchor['phase']}.json")
    reply = forge("anchor", "show", anchor["milestoneId"], project=project)
    if len(reply["anchors"]) != 1 and not reply["warnings"]:
        raise ForgeError("the anchor is not shown")
    return anchor["phase"], reply["warnings"]


Loader = Callable[[Forge, Path], tuple[str, list[str]]]
KINDS: list[tuple[str, str, Loader]] = [
    ("preferences", "[Pp][Rr][Ee][Ff]*.md", load_preferences),
    ("routing-history", "routing-history.json", load_history),
    ("metrics", "metrics.json", load_metrics),
    ("anchors", "milestones/*/anchors/*.json", load_anchor),
]


def load_files(forge: Forge, data: Path, misses: list[str]) -> None:
    for kind, pattern, load in KINDS:
        files = sorted([*data.glob(f"files/{kind}/*"), *data.glob(f"projects/*/.sf/{pattern}")])
        print(f"\n{kind}: {len(files)} files")
        for file in files:
            try:
                result, messages = load(forge, file)
            except ForgeError as error:
                misses.append(f"{file.relative_to(data)}: {error}")
                continue
            print(f"  {file.relative_to(data)}: {result}")
            for message in messages:
                print(f"    {message.rpartition('/.sf/')[2]}")


def main() -> int:
    if len(sys.argv) != 2:
        print(__doc__, file=sys.stderr)
        return 2
    misses: list[str] = []
    with Forge() as forge, tarfile.open(Path(sys.argv[1]) / "projects.tar.gz") as archive:
        archive.extractall(forge.root / "data")
        route_plans(forge, forge.root / "data/projects", misses)
        load_files(forge, forge.root / "data", misses)
    for miss in misses:
        print(f"MISS {miss}", file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
