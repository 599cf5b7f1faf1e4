"""What `forgectl setup` adds to each real agent's start, and to a call of pi's or opencode's with a history of 1 MB.

Run it as `checks/agents/run benches/launcher.py [ROUNDS]`. The daemon is running. A start lasts until the provider has
the first request, and a call from one request to the next.
"""

import os
import statistics
import subprocess
import sys
import time
from itertools import pairwise

from agents import Agent, Claude, Codex, Opencode, Pi
from rig.conversation import Block, Format
from rig.forge import Forge
from rig.measure import Targets
from rig.streams import ToolCall
from rig.upstream import Upstream
from scripts import FINISHED, Reader, results
from world import QUIET

MODEL = "claude-sonnet-4-6"
AGENTS = [Claude(MODEL), Codex("gpt-6.2-sol", Format.RESPONSES), Opencode(MODEL), Pi(MODEL)]
# The last calls, which are timed, then have 1 MB.
READS, TIMED_CALLS = 125, 20
# Masks would leave Forge's side less to send.
WHOLE_HISTORY = "context_management: {observation_masking: false, compact_by_price: false}"


def arrivals(agent: Agent, forge: Forge, reads: int) -> list[float]:
    """When each request came, in milliseconds since the agent was started."""
    reader, times = Reader(agent, forge.project, reads), []

    def script(model: str, blocks: list[Block]) -> ToolCall | str:
        if not any(block.kind == "tool" for block in blocks):
            return "A title"
        times.append(time.perf_counter())
        return reader(model, blocks) if len(results(blocks)) < reads else FINISHED

    with Upstream(script).serving() as upstream:
        agent.configure(forge.user_home, upstream.url)
        if forge.home.exists():
            forge("setup", "--yes")
        flags = ["--dangerously-bypass-hook-trust"] * isinstance(agent, Codex)
        command, started = [agent.program, *agent.headless, *flags, "Go."], time.perf_counter()
        subprocess.run(command, cwd=forge.project, env=forge.env, input=b"", capture_output=True, check=True)
    return [(at - started) * 1e3 for at in times]


def main() -> None:
    targets, rounds = Targets(), int(sys.argv[1]) if sys.argv[1:] else 15
    below = os.environ["FORGE_AGENTS"]
    for agent in AGENTS:
        with Forge(WHOLE_HISTORY, below=below) as installed, Forge(WHOLE_HISTORY, below=below) as alone:
            installed("status")
            for forge in (installed, alone):
                forge.env |= QUIET
                arrivals(agent, forge, 0)
            added = [arrivals(agent, installed, 0)[0] - arrivals(agent, alone, 0)[0] for _ in range(rounds)]
            targets.at_most(f"added to the start of {agent.program}", statistics.median(added), 50, " ms")
            if isinstance(agent, Opencode | Pi):
                late = [arrivals(agent, forge, READS)[-TIMED_CALLS:] for forge in (installed, alone)]
                with_forge, without = (statistics.median(b - a for a, b in pairwise(times)) for times in late)
                targets.at_most(f"added to a call of {agent.program}", with_forge - without, 10, " ms")
    targets.exit()


if __name__ == "__main__":
    main()
