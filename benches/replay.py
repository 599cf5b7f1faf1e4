#!/usr/bin/env python3
"""Times `forgectl replay` on a gigabyte of transcripts, and takes its peak memory. Linux only.

The gigabyte is made of copies of the transcripts in FOLDER, each with reply ids of its own, so that none is left out
as a repeat. The binaries come from $FORGE_BIN (default: target/release).
"""

import argparse
import gzip
import itertools
import os
import re
import resource
import time
from pathlib import Path

from rig.forge import Forge
from rig.measure import Targets, memory_mb

EXAMPLES = Path(__file__).parents[1] / "examples/transcripts"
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=EXAMPLES, metavar="FOLDER")
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--one-file", action="store_true", help="join the copies into a single file")
    args = parser.parse_args()
    samples = sorted(args.folder.glob("*.jsonl*"))
    if not samples:
        parser.error(f"{args.folder} holds no .jsonl or .jsonl.gz file")
    with Forge() as forge:
        gigabytes = fill(forge.project, samples, int(args.gigabytes * 1e9), args.one_file) / 1e9
        started = time.monotonic()
        result = forge("replay", str(forge.project))
        seconds = time.monotonic() - started
        daemon_mb = memory_mb(forge.pid, "VmHWM")
        ticks = Path(f"/proc/{forge.pid}/stat").read_text().split()[13:15]
    cli_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    print(f"{gigabytes:.2f} GB, {result['files']} files, {result['calls']} calls, {result['repeated_replies']} repeats")
    print(f"forged took {sum(map(int, ticks)) / os.sysconf('SC_CLK_TCK'):.1f} s of CPU and {daemon_mb:.0f} MB")
    targets = Targets()
    targets.at_most("time", seconds, MOST_SECONDS_PER_GB * gigabytes, " s")
    targets.at_most("peak memory of forged and forgectl", daemon_mb + cli_mb, MOST_MEGABYTES, " MB")
    targets.at_most("damaged lines", result["damaged_lines"], 0)
    targets.exit()


if __name__ == "__main__":
    main()
