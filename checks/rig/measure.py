"""What a process uses, and figures beside their targets. Linux only."""

import subprocess
import sys
from pathlib import Path


def memory_mb(pid: int, field: str = "VmRSS") -> float:
    """Of the process and its descendants. `VmHWM` is the peak."""
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith(field))
    children = (child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split())
    return int(line.split()[1]) * 1024 / 1e6 + sum(memory_mb(int(child), field) for child in children)


def cpu_ms(pid: int) -> float:
    """Of the process's living threads."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e6


def disk_mb(folder: Path) -> float:
    used = subprocess.run(["du", "-sk", str(folder)], capture_output=True, text=True, check=False).stdout
    return int(used.split()[0]) * 1024 / 1e6


def percentile(samples: list[float], share: float) -> float:
    return sorted(samples)[min(len(samples) - 1, int(share * len(samples)))]


class Targets:
    """Prints each figure beside its target, and exits with 1 if any is missed."""

    def __init__(self) -> None:
        self.missed = False

    def at_least(self, name: str, value: float, limit: float) -> None:
        self.missed |= value < limit
        print(f"{'ok    ' if value >= limit else 'MISSED'} {name}: {value:.3g} (at least {limit:g})", flush=True)

    def at_most(self, name: str, value: float, limit: float, unit: str = "") -> None:
        self.missed |= value > limit
        print(
            f"{'ok    ' if value <= limit else 'MISSED'} {name}: {value:.3g}{unit} (at most {limit:g}{unit})",
            flush=True,
        )

    def exit(self) -> None:
        sys.exit(self.missed)
