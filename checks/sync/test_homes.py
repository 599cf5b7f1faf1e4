"""Homes that are copied, restored and imported, and what two machines both see, count once."""

import json
import shutil
from datetime import UTC, datetime

from rig.forge import ForgeError, write
from rig.postgres import clone
from team import TeamTest, call, learned, rows, spend, sync, total

TIMES = {}


def copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("*.sock", "*.loan", "*.lock"))


def reply(forge, name, prompt, output):
    """A line of Claude Code's transcript."""
    usage = {"input_tokens": prompt, "output_tokens": output}
    message = {"id": name, "model": "claude-sonnet-4-6", "content": [{"type": "text", "text": "Yes."}], "usage": usage}
    place = {
        "sessionId": "s",
        "cwd": str(forge.project),
        "timestamp": TIMES.setdefault(name, datetime.now(UTC).isoformat()),
    }
    return json.dumps({"type": "assistant", "uuid": name, "message": message} | place) + "\n"


class Homes(TeamTest):
    def assert_totals(self, dollars, *machines):
        sync(*machines)
        for forge in machines:
            self.assertAlmostEqual(total(forge, "--all"), dollars, 9)
            self.assertAlmostEqual(forge("budget")["spent_usd"], dollars, 9)
        self.assertAlmostEqual(float(self.sql("select sum(cost_usd) from forge.spend")), dollars, 9)

    def test_earlier_history_goes_too_and_reports_gain_machines_and_people(self):
        laptop = self.machine()
        write(laptop.project / ".git/HEAD", "ref: refs/heads/refunds\n")
        spend(laptop, 1)
        laptop("sync", self.url, "--machine", "laptop")
        box, bob = self.machine("box", remote="https://x:token@GitHub.com/acme/api/"), self.teammate("bobs")
        spend(box, 2)
        spend(bob, 4)
        sync(laptop, box, bob)
        self.assertEqual(rows(box, "machine"), {"laptop": 1, "box": 2})
        self.assertEqual(rows(box, "branch"), {"refunds": 1, "main": 2})
        self.assertEqual(rows(box, "project", "--all"), {str(box.project): 3})
        self.assertEqual(rows(box, "session"), {"": 2, "(other machines)": 1})
        self.assertEqual(rows(box, "person", "--team"), {"ann": 3, "bob": 4})
        self.assertEqual((total(bob), total(bob, "--team"), total(bob, "--team", "--until", "yesterday")), (4, 7, 0))

    def test_a_copied_home_counts_nothing_twice(self):
        original, other, upstream = self.machine("original"), self.machine(), self.provider()
        spend(original, 1)
        call(original.gateway(upstream.url))
        original("stop")
        copy(original.home, other.home)
        for forge, dollars in ((original, 2), (other, 4)):
            spend(forge, dollars)
            call(forge.gateway(upstream.url))
        self.assert_totals(7 + upstream.usd, original, other)
        self.assertEqual(learned(original), learned(other))

    def test_a_home_that_was_copied_before_it_joined_counts_nothing_twice(self):
        original, other = self.machine(), self.machine()
        spend(original, 1)
        original("stop")
        copy(original.home, other.home)
        for forge in (original, other):
            spend(forge, 2)
            forge("sync", self.url)
        self.assert_totals(5, original, other)

    def test_a_restored_home_overwrites_nothing(self):
        forge, upstream = self.machine("laptop"), self.provider()
        spend(forge, 1, unit="M001/S01/T01")
        forge("rate", "over")
        forge("stop")
        copy(forge.home, forge.root / "backup")
        forge("rate", "under", "M001/S01/T01")
        spend(forge, 2)
        call(forge.gateway(upstream.url))
        sync(forge)
        latest = learned(forge)
        forge("stop")
        copy(forge.root / "backup", forge.home)
        self.assert_totals(3 + upstream.usd, forge)
        self.assertEqual(learned(forge), latest)

    def test_an_export_of_an_entry_that_has_grown_since_overwrites_nothing(self):
        old, upstream = self.machine("old"), self.provider()
        url, export = old.gateway(upstream.url), old.root / "export.json"
        call(url)
        spend(old, 1)
        write(export, old("export"))
        call(url)
        sync(old)
        before, after = self.machine(), self.machine("after")
        for forge in (before, after):
            forge("import", "--here", export)
        before("sync", self.url)
        self.assert_totals(1 + upstream.usd, before, after, old)
        self.assertEqual(list(rows(after, "machine")), ["old"])
        self.assertEqual(learned(before), learned(old))

    def test_a_harness_file_that_travels_in_git_counts_once(self):
        machines = [self.machine("one"), self.machine("other"), self.teammate("bobs")]
        unit = {"type": "execute-task", "id": "M001/S01/T01", "startedAt": 1, "finishedAt": 2, "cost": 3}
        for forge in machines:
            write(forge.project / ".sf/metrics.json", {"version": 1, "units": [unit]})
            sync(forge)
        self.assertEqual([total(forge, "--team") for forge in machines], [3, 3, 3])

    def test_a_transcript_that_a_container_and_its_host_both_see_counts_once(self):
        host, container, upstream = self.machine("host"), self.machine(), self.provider()
        container.env["TZ"] = "Pacific/Kiritimati"
        for forge in (host, container):
            write(forge.user_home / "bin/claude", "#!/bin/sh\n")
            (forge.user_home / "bin/claude").chmod(0o755)
            forge.env["PATH"] = f"{forge.user_home}/bin:{forge.binaries}:/usr/bin:/bin"
            forge("setup", "--yes")
        call(container.gateway(upstream.url))
        billed = upstream.calls[0].usage
        for forge in (host, container):
            lines = [("metered", billed.input, billed.output), ("read", 1_000_000, 0)]
            write(forge.user_home / ".claude/projects/api/s.jsonl", "".join(reply(forge, *line) for line in lines))
        container("sync", self.url)
        self.assert_totals(3 + upstream.usd, host, container)

    def test_a_project_with_no_remote_stays_its_machines_until_it_has_one(self):
        one, other = self.machine("one", remote=""), self.machine("other", remote="")
        spend(one, 1)
        spend(other, 2)
        one("budget", "set", "9")
        sync(one, other)
        self.assertEqual((total(one), total(one, "--all"), other("budget")["ceiling_usd"]), (1, 3, None))
        self.assertNotEqual(learned(one), learned(other))
        self.assert_totals(3, clone(one), clone(other))
        self.assertEqual((total(one), learned(one)), (3, learned(other)))

    def test_leaving_keeps_this_machines_own_and_joining_again_loses_nothing(self):
        here, there = self.machine("here"), self.machine("there")
        spend(here, 1)
        spend(there, 2)
        sync(here, there)
        here("sync", "--leave")
        spend(here, 4)
        here("stop")
        self.assertEqual((here("sync")["joined"], total(here), here("budget")["spent_usd"]), (False, 5, 5))
        self.assertEqual(self.sql("select sum(cost_usd)::int from forge.spend"), "3")
        with self.assertRaisesRegex(ForgeError, "forgectl sync URL"):
            here("report", "--team")
        here("sync", self.url)
        self.assert_totals(7, here, there)

    def test_a_database_that_was_restored_is_sent_what_it_lost(self):
        one, other = self.machine("one"), self.machine("other")
        spend(one, 1)
        one("budget", "set", "100")
        backup = self.server.client("pg_dump", "--clean", "--schema=forge", database=self.database)
        spend(one, 2)
        spend(other, 4)
        one("budget", "set", "50")
        other("budget", "set", "20", "--period", "month")
        # This one stays behind, so what it sends again must give way.
        one("stop")
        other("budget", "set", "10")
        other("stop")
        self.sql(backup)
        other("sync")
        self.assert_totals(7, one, other)
        self.assertEqual([forge("budget")["ceiling_usd"] for forge in (one, other)], [10, 10])
