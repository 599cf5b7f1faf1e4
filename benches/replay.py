#!/usr/bin/env python3
"""Times `forgectl replay` on a gigabyte of transcripts, and takes its peak memory. Linux only.

The gigabyte is made of copies of the transcripts in FOLDER, each with reply ids of its own, so that none is left out
as a repeat. The binaries come from $FORGE_BIN (default: target/release).
"""

from __future__ import annotations

import argparse
import gzip
import itertools
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
FORGECTL = Path(os.environ.get("FORGE_BIN", ROOT / "target/release")).resolve() / "forgectl"
MOST_SECONDS_PER_GB = 60
MOST_MEGABYTES = 300
# The start of each value that tells one session or reply from another, for the three agents.
IDS = re.compile(rb'"(?:msg_|resp_|call_|sessionId": ?"|timestamp": ?1|total_token_usage": ?{"input_tokens": ?[1-9])')


def fill(folder: Path, samples: list[Path], size: int, one_file: bool) -> int:
    texts = [gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in samples]
    written = 0
    for number, text in enumerate(itertools.cycle(texts)):
        if written >= size:
            break
        with (folder / f"{0 if one_file else number}.jsonl").open("ab") as file:
            written += file.write(IDS.sub(rb"\g<0>%05d" % number, text))
    return written


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=ROOT / "examples/transcripts", metavar="FOLDER")
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--one-file", action="store_true", help="join the copies into a single file")
    args = parser.parse_args()
    samples = sorted(args.folder.glob("*.jsonl*"))
    if not samples:
        parser.error(f"{args.folder} holds no .jsonl or .jsonl.gz file")
    with tempfile.TemporaryDirectory() as home:

        def forge(*arguments: str) -> bytes:
            environment = {"HOME": home, "FORGE_HOME": f"{home}/forge"}
            return subprocess.check_output([FORGECTL, "--json", *arguments], cwd=home, env=environment)

        (Path(home) / "logs").mkdir()
        gigabytes = fill(Path(home) / "logs", samples, int(args.gigabytes * 1e9), args.one_file) / 1e9
        try:
            started = time.monotonic()
            printed = forge("replay", "logs")
            seconds = time.monotonic() - started
            daemon = Path(f"/proc/{json.loads(forge('status'))['pid']}")
            peak = int((daemon / "status").read_text().split("VmHWM:")[1].split()[0])
            cpu = sum(map(int, (daemon / "stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")
        finally:
            forge("stop")
    result = json.loads(printed)
    daemon_mb, cli_mb = peak * 1024 / 1e6, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    print(f"{gigabytes:.2f} GB, {result['files']} files, {result['calls']} calls, {result['repeated_replies']} repeats")
    print(f"{seconds:.1f} s ({cpu:.1f} s of CPU); at most {daemon_mb:.0f} MB in forged and {cli_mb:.0f} MB in forgectl")
    whole = result["calls"] > 0 and result["damaged_lines"] == 0
    return 0 if whole and seconds < MOST_SECONDS_PER_GB * gigabytes and daemon_mb + cli_mb < MOST_MEGABYTES else 1


if __name__ == "__main__":
    sys.exit(main())
