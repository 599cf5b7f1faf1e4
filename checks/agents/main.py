"""Runs each class of tests in a process of its own, several at a time. `run` starts it."""

import argparse
import os
import subprocess
import sys
import time
import unittest
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

HERE = Path(__file__).parent
# An agent spends much of its time waiting.
AT_ONCE = (os.cpu_count() or 1) + 1


def cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        yield from cases(test) if isinstance(test, unittest.TestSuite) else [test]


def passes(names: list[str]) -> bool:
    started = time.monotonic()
    command = [sys.executable, "-m", "unittest", "--verbose", *names]
    done = subprocess.run(command, cwd=HERE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    print(f"== {names[0].rpartition('.')[0]}, {time.monotonic() - started:.0f} s\n{done.stdout}", flush=True)
    return done.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", action="append", default=[], metavar="PATTERN", help="only tests with this in their name")
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{pattern}*" for pattern in parser.parse_args().k] or None
    found = list(cases(loader.discover(str(HERE))))
    if loader.errors or not found:
        sys.exit("\n".join(map(str, loader.errors)) or "No test has such a name.")
    classes = [(kind, [test.id() for test in tests]) for kind, tests in groupby(found, type)]
    # A class that only sleeps takes nobody's turn.
    sleeping = [names for kind, names in classes if getattr(kind, "sleeps", False)]
    working = [names for _, names in classes if names not in sleeping]
    with ThreadPoolExecutor() as beside, ThreadPoolExecutor(AT_ONCE) as pool:
        slept = beside.map(passes, sleeping)
        passed = [*pool.map(passes, working), *slept]
    # On a busy machine an agent may write a reply to its transcript before its usage has come. So a class that fails
    # beside others is run once more, alone.
    again = [names for names, ok in zip(working + sleeping, passed, strict=True) if not ok]
    failed = [names[0].rpartition(".")[0] for names in again if not passes(names)]
    print(f"{len(found)} tests, with failures in {', '.join(failed) or 'none'}.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
