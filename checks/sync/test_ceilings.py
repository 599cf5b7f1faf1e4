"""Ceilings that span machines."""

import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor

from rig import provider
from rig.forge import ForgeError, write
from rig.postgres import Wire, clone, wait_for
from team import TeamTest, call, kill, spend, sync, total


class Ceilings(TeamTest):
    def race(self, machines):
        """Four callers on each machine go on until they are refused. Returns what was billed, and the dearest call."""
        upstream, numbers = self.provider(pause=0.03), itertools.count()

        def work(url):
            while (status := call(url, f"{next(numbers):06} " + "word " * 1500)) == 200:
                pass
            return status

        with ThreadPoolExecutor(4 * len(machines)) as pool:
            refusals = set(pool.map(work, [forge.gateway(upstream.url) for forge in machines] * 4))
        self.assertEqual(len(refusals), 1)
        self.assertIn(refusals.pop(), range(400, 500))
        return upstream.usd, max(one.usage.usd(provider.MODELS[one.model]) for one in upstream.calls)

    def test_eight_daemons_pass_a_ceiling_by_at_most_one_call_each(self):
        self.machine("first")("budget", "set", "1")
        containers = [self.machine() for _ in range(8)]
        for number, forge in enumerate(containers):
            forge.env |= {"FORGE_SYNC_URL": self.url, "FORGE_MACHINE": f"ci-{number}"}
        billed, dearest = self.race(containers)
        print(f"billed ${billed:.4f}, at ${dearest:.4f} a call", end=" ", flush=True)
        self.assertLessEqual(billed, 1 + 8 * dearest)
        self.assertGreater(billed, 1 - 2 * dearest)
        sync(*containers)
        for forge in containers:
            self.assertAlmostEqual(forge("budget")["spent_usd"], billed, 9)

    def test_a_ceiling_in_each_machines_file_binds_against_the_persons_total(self):
        machines = [self.machine(f"m{number}", remote=f"git@github.com:acme/{number}") for number in range(3)]
        for forge in machines:
            write(forge.home / "PREFERENCES.md", "---\nbudget_ceiling: 0.3\nbudget_period: month\n---\n")
        billed, dearest = self.race(machines)
        self.assertLessEqual(billed, 0.3 + 3 * dearest)
        self.assertGreater(billed, 0.3 - 2 * dearest)

    def test_a_set_ceiling_keeps_its_period_and_zone_and_a_reset_reaches_every_machine(self):
        tokyo, fresh = self.machine(), self.machine()
        tokyo.env["TZ"], fresh.env["TZ"] = "Asia/Tokyo", "America/Lima"
        tokyo("sync", self.url)
        tokyo("budget", "set", "5", "--period", "month")
        spend(tokyo, 5)
        sync(tokyo)
        fresh.env["FORGE_SYNC_URL"] = self.url
        with self.assertRaisesRegex(ForgeError, "ceiling"):
            spend(fresh, 1)
        budget = fresh("budget")
        self.assertEqual((budget["ceiling_usd"], budget["spent_usd"], budget["period"]), (5, 5, "month"))
        self.assertRegex(json.dumps(budget), r'"renews_at": "[\d-]+T15:00:00')
        tokyo("budget", "reset")
        sync(fresh)
        spend(fresh, 1)
        sync(fresh, tokyo)
        self.assertEqual([tokyo("budget")["spent_usd"], total(tokyo)], [1, 6])

    def test_a_ceiling_from_before_joining_is_named_and_then_shared_and_raised_as_one(self):
        laptop, desk = self.machine(), self.machine("desk")
        laptop("budget", "set", "200", "--user", "--period", "month")
        self.assertIn("`forgectl budget set 200 --user` shares it", " ".join(laptop("sync", self.url)["warnings"]))
        laptop("budget", "set", "300", "--user")
        for forge in (laptop, desk):
            self.assertEqual(forge("sync")["warnings"], [])
            self.assertEqual([(it["ceiling_usd"], it["period"]) for it in forge("budget")["others"]], [(300, "month")])

    def test_a_projects_ceiling_counts_everyone_and_the_users_only_their_own(self):
        ann, bob = self.machine("ann"), self.teammate("bob")
        ann("budget", "set", "10")
        bob("budget", "set", "3", "--user")
        spend(ann, 6)
        sync(ann, bob)
        spend(bob, 2)
        sync(bob, ann)
        self.assertEqual([forge("budget")["spent_usd"] for forge in (ann, bob)], [8, 8])
        with self.assertRaisesRegex(ForgeError, "all your projects"):
            bob("start", "execute-task", "--reserve", "1.5")
        ann("start", "execute-task", "--reserve", "1.5")
        sync(ann, bob)
        self.assertEqual(bob("budget")["reserved_usd"], 1.5)
        with self.assertRaisesRegex(ForgeError, "does not fit"):
            bob("start", "execute-task", "--reserve", "0.75")

    def test_two_clones_and_a_repository_within_count_under_one_ceiling(self):
        one, other = self.machine("one"), self.machine("other")
        folders = [other.root / "second", other.project / "vendor/lib"]
        for folder, remote in zip(folders, ["https://github.com/acme/api", "github.com:acme/lib"], strict=True):
            clone(other, remote, folder)
            run = other("start", "execute-task", project=folder)["run"]
            other("finish", run, "--ok", "--cost", "2", project=folder)
        spend(other, 1)
        sync(other, one)
        self.assertEqual([forge("budget")["spent_usd"] for forge in (one, other)], [5, 5])

    def test_another_machines_spend_sets_off_an_alert(self):
        here, there = self.machine("here"), self.machine("there")
        write(here.home / "PREFERENCES.md", f"---\nalert_command: cat >> {here.root}/alerts\n---\n")
        here("budget", "set", "10")
        spend(there, 8)
        wait_for(lambda: (here.root / "alerts").exists() and (here.root / "alerts").read_text())
        self.assertRegex((here.root / "alerts").read_text(), r"^75% .* \$8.00 of \$10.00\n$")

    def test_a_dead_machines_lease_expires(self):
        dead, alive = self.machine("dead"), self.machine("alive")
        dead("budget", "set", "1")
        dead("start", "execute-task", "--reserve", "1")
        sync(dead, alive)
        kill(dead)
        self.assertEqual(alive("budget")["reserved_usd"], 1)
        self.assertEqual(self.sql("select until < now() + '31 seconds' from forge.leases"), "t")
        self.sql("update forge.leases set until = now()")
        sync(alive)
        self.assertEqual(call(alive.gateway(self.provider().url)), 200)

    def test_without_the_database_work_goes_on_against_the_last_totals_and_says_so(self):
        wire, upstream = self.enterContext(Wire(self.server.port)), self.provider()
        there, here = self.machine("there"), self.machine("here", url=self.server.url(self.database, port=wire.port))
        there("budget", "set", "10")
        spend(there, 7)
        sync(there, here)
        url = here.gateway(upstream.url)
        wire.is_silent = True
        kill(here)
        here("status")
        started = time.monotonic()
        self.assertEqual([call(url) for _ in range(10)], [200] * 10)
        self.assertLess(time.monotonic() - started, 14, "only the first call may wait")
        spend(here, 3)
        self.assertNotEqual(call(url), 200)
        self.assertTrue(here("budget")["freshness"]["offline"])
        self.assertAlmostEqual(total(here), 10 + upstream.usd, 9)
        wire.is_silent = False
        wait_for(lambda: abs(total(there) - 10 - upstream.usd) < 1e-9, 60)
        self.assertAlmostEqual(total(here), 10 + upstream.usd, 9)
