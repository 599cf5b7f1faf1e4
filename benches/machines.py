"""What sharing a ledger costs: for a call, for joining, and in a large team. It starts a PostgreSQL server."""

import argparse
import statistics
import time
from pathlib import Path

from rig.forge import Forge
from rig.measure import Targets, memory_mb
from rig.postgres import Postgres, clone, wait_for
from rig.traffic import BUSY, Client, conversation
from rig.upstream import timed
from scale import median_ms, ms, write_export

MACHINES = 200
# Timings of two daemons that are alike differ by up to this much.
NOISE = 1.1
# A person has two machines. Each works on 250 days, in two of 20 projects, with three models and a branch a week.
TEAM = """
set search_path = forge; set forge.skew = '0 seconds'; set synchronous_commit = off;
select format('set session authorization %I', 'person' || machine / 2), format($$
    select add_entries(json_agg(json_build_object(
        'id', md5(%1$s || '-' || n), 'revision', 0, 'counted', 1000000, 'subscription', false, 'within', '[]'::json,
        'at', date_part('epoch', current_date - n %% 250)::bigint + n %% 32400, 'day', current_date - n %% 250,
        'project', 'github.com/acme/' || (array['api', 'p' || %1$s %% 19])[n / 250 %% 2 + 1], 'agent', 'claude',
        'model', 'model-' || n / 500 %% 3, 'phase', '', 'branch', 'work-' || %1$s || '-' || n %% 250 / 5,
        'parts', array[1, 20, 90000, 2000, 0, 400, 0, 0, 1000000, 0, 0, 0, 9000, 0, 9000, 0, 0, 0, 0, 0, 0, 0]
    )), 'machine-%1$s', 2) from generate_series(1, {each}) as n
$$, machine) from generate_series(0, {machines} - 1) as machine \\gexec
"""


def calls(server: Postgres, targets: Targets) -> None:
    with timed() as upstream, Forge(BUSY) as alone, Forge(BUSY) as joined, Forge() as other:
        url = server.url(server.database())
        for forge in (joined, other):
            clone(forge)("sync", url)
        clients = [Client(forge.gateway(upstream)) for forge in (clone(alone), joined)]
        bodies = (body for number in range(20) for body in conversation(number, 2_500, 100_000))
        pairs = [[client.call(body) for client in clients] for body in bodies]
        without, shared = map(statistics.median, zip(*pairs, strict=True))
        print(f"A call takes {without:.2f} ms alone, and {shared:.2f} ms when joined")
        targets.at_most("a call when joined, over one alone", shared / without, NOISE)

        def shows() -> float:
            time.sleep(0.7)
            other("finish", other("start", "execute-task")["run"], "--ok", "--cost", "100")
            want = other("budget")["spent_usd"] - 50
            return ms(lambda: wait_for(lambda: joined("budget")["spent_usd"] > want)) / 1e3

        targets.at_most("another machine's spend shows, the slowest of 8", max(shows() for _ in range(8)), 5, " s")


def joining(server: Postgres, targets: Targets, entries: int) -> None:
    with Forge() as forge:
        database = server.database()
        clone(forge)("import", "--here", write_export(forge, [Path("/old")], entries))
        took = ms(lambda: forge("sync", server.url(database))) / 1e3
        if int(server.sql("select sum(calls) from forge.spend", database)) != entries:
            raise RuntimeError("the entries did not all arrive")
        targets.at_most(f"joining with {entries:,} entries", took, 60, " s")


def team(server: Postgres, targets: Targets, rows: int) -> None:
    database = server.database()
    with Forge() as forge:
        clone(forge)("sync", server.url(database))
        forge("sync", "--leave")
        server.sql("".join(f"create role person{n} superuser;" for n in range(MACHINES // 2)))
        server.sql(TEAM.format(each=rows // MACHINES, machines=MACHINES), database)
        server.sql("update forge.head set seq = 2; insert into forge.changes values (2); analyze", database)
        server.sql("alter role person0 login")
        url = f"postgres://person0@/{database}?host={server.root}&port={server.port}"
        print(f"Joining a team of {MACHINES} machines and {rows:,} rows takes {ms(lambda: forge('sync', url)):.0f} ms")
        targets.at_most("an idle exchange, as `forgectl sync`", median_ms(forge, "sync"), 20, " ms")
        first = ms(lambda: forge("report", "--team", "--all"))
        targets.at_most("a machine's first report --team --all", first, 1000, " ms")
        report = forge("report", "--team", "--all")
        if report["total"]["calls"] != rows:
            raise RuntimeError("the rows did not all arrive")
        targets.at_most("report --team --all", median_ms(forge, "report", "--team", "--all", repeats=7), 1000, " ms")
        print(f"The daemon's peak memory is {memory_mb(forge.pid, 'VmHWM'):.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="of the million entries and the ten million rows")
    share, targets = parser.parse_args().share, Targets()
    with Postgres() as server:
        calls(server, targets)
        joining(server, targets, int(1_000_000 * share))
        team(server, targets, int(10_000_000 * share))
    targets.exit()


if __name__ == "__main__":
    main()
