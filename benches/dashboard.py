"""Time for the dashboard's pages with a million entries in 200 projects."""

import statistics
import time
import urllib.request

from rig.forge import Forge
from rig.measure import Targets
from rig.traffic import Client, conversation
from rig.upstream import timed
from scale import ms, write_export

PROJECTS, ENTRIES = 200, 1_000_000
PAGE_MS = 500
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url: str) -> bytes:
    with DIRECT.open(url) as response:
        return bytes(response.read())


def main() -> None:
    targets = Targets()
    with Forge() as forge, timed() as upstream:
        projects = [forge.root / f"project-{number}" for number in range(PROJECTS)]
        for project in projects:
            project.mkdir()
        forge("import", write_export(forge, projects, ENTRIES // PROJECTS))
        client = Client(forge.gateway(upstream))
        for body in conversation(0, 2000, 200_000):
            client.call(body)
        forge("stop")
        url = forge("ui", "--no-open")["url"]
        targets.at_most("the first page after a start", ms(lambda: fetch(f"{url}?range=all")), PAGE_MS, " ms")
        time.sleep(2)
        for period in "all", "30d":
            times = [ms(lambda: fetch(f"{url}?range={period}")) for _ in range(9)]  # noqa: B023
            targets.at_most(f"the page for {period}", statistics.median(times), PAGE_MS, " ms")
    targets.exit()


if __name__ == "__main__":
    main()
