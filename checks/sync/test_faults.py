"""Daemons and the server die, connections are cut and clocks are wrong, all by a seed."""

import random
import time

from rig.postgres import Wire
from team import TeamTest, call, kill, learned, skew, spend, sync, total

STEPS = 150


class Faults(TeamTest):
    def survive(self, seed):
        rng, upstream, wire = random.Random(seed), self.provider(), self.enterContext(Wire(self.server.port, seed))
        machines = [self.machine(f"m{n}", url=self.server.url(self.database, port=wire.port)) for n in range(4)]
        machines[0]("budget", "set", "1000")
        reported, outcomes, is_up, wire.share = 0, 0, True, 0.1
        try:
            for step in range(STEPS):
                forge, roll = rng.choice(machines), rng.random()
                if roll < 0.45:
                    cents = rng.randrange(1, 100)
                    spend(
                        forge, cents / 100, "--tag", rng.choice("ab"), ok=rng.random() < 0.8, unit=f"M001/S01/T{step}"
                    )
                    reported, outcomes = reported + cents / 100, outcomes + 1
                    if rng.random() < 0.3:
                        forge("rate", rng.choice(["over", "ok", "under"]), f"M001/S01/T{step}")
                elif roll < 0.75:
                    self.assertEqual(call(forge.gateway(upstream.url), f"Step {step}."), 200)
                elif roll < 0.87:
                    time.sleep(rng.random() / 20)
                    kill(forge)
                    skew(forge, rng.choice(["+0", "+90", "-10m", "+3h", "-2d", "+40d"]))
                elif roll < 0.9 or not is_up:
                    (self.server.crash if is_up else self.server.start)()
                    is_up = not is_up
        finally:
            wire.share = 0
            if not is_up:
                self.server.start()

        machines.append(self.machine("late"))
        sync(*machines)
        self.assertGreater(wire.cuts, 10)
        self.assertGreater(outcomes, 50, "a window must have overflowed")
        for forge in machines:
            self.assertAlmostEqual(total(forge), reported + upstream.usd, 9)
            self.assertAlmostEqual(forge("budget")["spent_usd"], reported + upstream.usd, 9)
            self.assertEqual(learned(forge), learned(machines[-1]))

    def test_every_machine_ends_with_the_exact_total_and_the_same_history(self):
        self.survive(1)

    def test_and_so_with_another_seed(self):
        self.survive(2)
