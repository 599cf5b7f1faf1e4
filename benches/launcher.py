"""What a launcher of `forgectl setup` adds to an agent's start and end, with the daemon running."""

import statistics
import subprocess
import time
from pathlib import Path

from rig.forge import Forge, write
from rig.measure import Targets
from rig.upstream import timed

LAUNCHES = 41


def launch_ms(program: Path, forge: Forge) -> float:
    started = time.perf_counter()
    done = subprocess.run([program], cwd=forge.project, env=forge.env, capture_output=True, check=True)
    assert b"without Forge" not in done.stderr, done.stderr
    return (time.perf_counter() - started) * 1e3


def main() -> None:
    targets = Targets()
    with timed(words=1, pause=0) as upstream, Forge() as forge:
        agent = forge.root / "bin/claude"
        write(agent, "#!/bin/sh\n")
        agent.chmod(0o755)
        forge.env |= {"PATH": f"{agent.parent}:{forge.binaries}:/usr/bin:/bin", "ANTHROPIC_BASE_URL": upstream}
        forge("setup", "--yes")
        launcher = forge.user_home / ".local/share/forge-launchers/bin/claude"
        added = statistics.median(launch_ms(launcher, forge) - launch_ms(agent, forge) for _ in range(LAUNCHES))
        targets.at_most("added by a launcher", added, 50, " ms")
    targets.exit()


if __name__ == "__main__":
    main()
