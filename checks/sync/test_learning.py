"""What routing learns on one machine, the others know."""

from team import TeamTest, call, learned, spend, sync


class Learning(TeamTest):
    def test_a_teammates_failures_raise_the_tier(self):
        ann, bob = self.machine("ann"), self.teammate("bob")
        before = ann("route", "execute-task")["tier"]
        for _ in range(3):
            spend(bob, 0.1, ok=False)
        sync(bob, ann)
        self.assertNotEqual(ann("route", "execute-task")["tier"], before)
        self.assertEqual(learned(ann), learned(bob))

    def test_clearing_takes_back_only_the_persons_own_on_all_their_machines(self):
        laptop, box, bob = self.machine("laptop"), self.machine("box"), self.teammate("bob")
        spend(bob, 1)
        bobs = learned(bob)
        spend(laptop, 2)
        laptop("rate", "under")
        sync(bob, laptop, box)
        self.assertEqual(len(learned(box)["feedback"]), 1)
        box("history", "clear")
        sync(box, laptop, bob)
        self.assertEqual([learned(forge) for forge in (laptop, box, bob)], [bobs] * 3)

    def test_the_rating_of_a_turn_reaches_only_its_own_persons_machines(self):
        laptop, box, bob = self.machine("laptop"), self.machine("box"), self.teammate("bob")
        laptop.prefer("dynamic_routing: {enabled: true, strategy: measured}")
        call(laptop.gateway(self.provider().url))
        laptop("rate", "over")
        sync(laptop, box, bob)
        self.assertEqual([len(learned(forge)["feedback"]) for forge in (laptop, box, bob)], [1, 1, 0])
