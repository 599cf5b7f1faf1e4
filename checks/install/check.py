#!/usr/bin/env python3
"""Installs what `packaging/build` made in each way, and uses it as a newcomer would, with the real Claude Code.

This gathers a local copy of the release, and starts a database. `walk.py` then runs with only loopback, and no Rust.
It needs what checks/agents and checks/sync do. Any arguments are unittest's.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from rig.postgres import Postgres

ROOT = Path(__file__).resolve().parents[2]
TARGET = f"{platform.machine()}-unknown-linux-gnu"


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        release = shutil.copytree(ROOT / "target/distrib", Path(folder) / "release")
        with tarfile.open(release / "forge-npm-package.tar.gz") as package:
            manifest = json.load(package.extractfile("package/package.json") or sys.exit("The npm package is empty."))
        for name, version in manifest["dependencies"].items():
            subprocess.run(["npm", "pack", "--silent", f"{name}@{version}"], cwd=release, check=True)
        # With the profile and target that `dist` used, there is nothing to compile.
        install = ["cargo", "install", "--quiet", "--locked", "--path", ".", "--profile", "dist", "--target", TARGET]
        subprocess.run([*install, "--root", release / "cargo"], cwd=ROOT, check=True)

        database = f"postgres://ann@/{postgres.database()}?host={postgres.root}&port={postgres.port}"
        walk = [f"{ROOT}/checks/agents/run", f"{ROOT}/checks/install/walk.py", str(release), database, *sys.argv[1:]]
        return subprocess.run(walk, env=os.environ | {"FORGE_BIN": str(release / "cargo/bin")}, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
