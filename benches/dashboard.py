"""Time for the dashboard's pages with a million entries in 200 projects, and what open pages cost a call."""

import contextlib
import multiprocessing
import statistics
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator

from rig.forge import Forge
from rig.measure import Targets
from rig.traffic import Client, conversation
from rig.upstream import timed
from scale import ms, write_export

PROJECTS, ENTRIES = 200, 1_000_000
PAGE_MS = 500
TABS, POLL_SECONDS, ADDED_MS = 30, 0.4, 5
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url: str) -> bytes:
    with DIRECT.open(url) as response:
        return bytes(response.read())


def poll(url: str) -> None:
    """Asks as an open page does."""
    version = ""
    while True:
        request = urllib.request.Request(url, headers={"If-None-Match": version})
        with contextlib.suppress(urllib.error.HTTPError), DIRECT.open(request) as response:
            version = response.headers["ETag"]
            response.read()
        time.sleep(POLL_SECONDS)


@contextlib.contextmanager
def tabs(url: str) -> Iterator[None]:
    def start() -> None:
        for _ in range(TABS):
            threading.Thread(target=poll, args=[url]).start()
            time.sleep(POLL_SECONDS / TABS)

    process = multiprocessing.get_context("fork").Process(target=start, daemon=True)
    process.start()
    try:
        time.sleep(1)
        yield
    finally:
        process.kill()


def call_ms(url: str, number: int) -> float:
    client, times = Client(url), list[float]()
    for body in conversation(number, 200, 50_000):
        times.append(client.call(body))
        time.sleep(0.05)
    return statistics.median(times)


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
        alone = call_ms(forge.gateway(upstream), 1)
        with tabs(url):
            added = call_ms(forge.gateway(upstream), 2) - alone
        targets.at_most(f"what {TABS} open pages add to a call of {alone:.1f} ms", added, ADDED_MS, " ms")
    targets.exit()


if __name__ == "__main__":
    main()
