"""What the dashboard says stays true as sessions, ceilings and the daemon change under it."""

import datetime as dt
import json
import os
import re
import signal
import subprocess
import sys
import time

from browser import Browser
from playwright.sync_api import expect
from rig.forge import Forge, write
from rig.postgres import Postgres, clone
from scene import OPUS, ROUTING, SONNET, Agent, Plugin, gateway, past_month


def card(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def tile(page, label):
    return page.locator(".tile", has=page.get_by_text(label, exact=True)).locator("strong")


class Truth(Browser):
    def folder(self, name):
        (path := self.forge.root / name).mkdir(parents=True)
        return path

    def session(self, title):
        page = self.open()
        card(page, "Sessions").get_by_role("link", name=title).click()
        return page

    def test_a_change_of_model_tools_or_system_prompt_is_a_miss_with_its_cause_and_cost(self):
        agent = self.agent()
        agent.turn("Tidy the cart", 3)
        agent.model = OPUS
        agent.turn("Go on")
        agent.tools.append("Grep")
        agent.turn("And on")
        agent.system += "Be bold."
        agent.turn("Finish")
        page = self.session("Tidy the cart")
        misses = page.locator(".timeline .miss")
        expect(misses).to_contain_text(["an edit in the system prompt", '"Grep" was added', "a model switch"])
        expect(misses).to_have_count(3)
        cost = self.forge("inspect", "--live")["cache"]["cost_usd"]
        expect(card(page, "Timeline")).to_contain_text(f"cost ${cost:.2f} in all")
        self.look_at(page, "misses")

    def test_a_plugins_session_shows_its_turns_and_a_pause_that_cost_half_its_prompt(self):
        plugin = Plugin(self.forge, "0b9c7d1e", minutes_ago=20)
        plugin.turn("Tidy the cart", 0, 100_000)
        plugin.clock = time.time()
        plugin.turn("Add a test", 60_000, 41_000)
        page = self.session("Tidy the cart")
        expect(page.locator(".timeline .miss")).to_contain_text("40k tokens, which cost $0.14 more")
        expect(page.locator(".timeline .miss")).to_contain_text("outlasted the cache")
        expect(tile(page, "Cache")).to_have_text("Warm")
        expect(card(page, "Latest turns")).to_contain_text("Add a test")
        self.look_at(page, "plugin")

    def test_a_session_that_only_its_transcript_tells_of_shows_as_well(self):
        write(self.forge.user_home / ".claude/settings.json", {})
        write(program := self.forge.root / "bin/claude", "#!/bin/sh\n")
        program.chmod(0o755)
        self.forge.env["PATH"] += f":{program.parent}"
        self.forge("setup", "--yes")
        lines = []
        for model, prompt in (SONNET, "Tidy the cart"), (OPUS, "Add a test"):
            usage = {"input_tokens": 3, "cache_creation_input_tokens": 50_000, "output_tokens": 9}
            reply = {"id": model, "model": model, "content": [{"type": "text", "text": "Done."}], "usage": usage}
            for role, message in ("user", {"content": prompt}), ("assistant", reply):
                line = {"type": role, "uuid": str(len(lines)), "parentUuid": str(len(lines) - 1) if lines else None}
                line |= {"sessionId": "0b9c7d1e", "cwd": str(self.forge.project), "message": message | {"role": role}}
                lines.append(json.dumps(line | {"timestamp": dt.datetime.now(dt.UTC).isoformat()}) + "\n")
        write(self.forge.user_home / ".claude/projects/shop/0b9c7d1e.jsonl", "".join(lines))
        page = self.session("Tidy the cart")
        expect(page.locator(".timeline .miss")).to_contain_text("a model switch")
        expect(card(page, "Latest turns").locator("tbody tr")).to_have_count(2)
        self.look_at(page, "transcript")

    def test_the_notes_that_a_session_was_given_are_shown_as_text(self):
        agent = self.agent()
        agent.turn("NEVER touch <b>prod.db</b>, and tidy the cart", 3)
        agent.compact()
        self.assertIn("prod.db", Plugin(self.forge, agent.name).report(compacted={})["notes"])
        page = self.session("NEVER touch")
        expect(card(page, "Notes")).to_contain_text("<b>prod.db</b>")
        self.look_at(page, "notes")

    def test_a_ceiling_that_refuses_says_so_until_it_is_raised_or_reset_and_across_a_restart(self):
        log = self.forge.root / "alerts"
        write(self.forge.home / "PREFERENCES.md", f"---\nalert_command: 'cat >> {log}'\n---\n")
        page = self.open()

        def fill(ceiling):
            self.forge.prefer(f"budget_ceiling: {ceiling}")
            with self.assertRaisesRegex(RuntimeError, "402"):
                self.agent().turn("Tidy the cart", 200)
            expect(card(page, "Ceilings and quota")).to_contain_text("Refusing calls")
            expect(page.locator("#alerts")).to_contain_text("calls are refused")

        fill(0.3)
        self.assertEqual(log.read_text().count("calls are refused"), 1)
        self.look_at(page, "refusing")
        self.forge("stop")
        expect(self.open().locator("#alerts")).to_contain_text("calls are refused")
        for free in ("budget", "set", "5"), ("budget", "reset"):
            self.forge(*free)
            expect(page.locator("#alerts")).to_have_count(0)
            expect(page.get_by_text("Refusing calls")).to_have_count(0)
            self.forge("budget", "reset")
            fill(0.2)

    def test_seven_days_are_those_of_the_report(self):
        past_month(self.forge, [self.forge.project])
        page = self.open()
        page.get_by_role("link", name="7 days").click()
        billed = self.forge("report", "--since", "7d")["total"]["billed_usd"]
        expect(tile(page, "Billed")).to_have_text(f"${billed:.2f}")

    def test_the_turn_under_the_pointer_is_the_one_that_is_rated(self):
        write(self.forge.home / "PREFERENCES.md", f"---\n{ROUTING}\n---\n")
        self.agent().turn("Tidy the cart")
        page = self.open()
        page.get_by_role("button", name="Under").hover()
        for number in range(6):
            Agent(gateway(self.forge, self.upstream, self.folder(f"blog-{number}")), f"s{number}").turn("Write a post")
        expect(page.get_by_text("over 14 calls")).to_be_attached()
        page.mouse.down()
        page.mouse.up()
        expect(page.locator("#said")).to_contain_text('"Tidy the cart" under')
        expect(page.get_by_role("button", name="Under")).to_have_attribute("aria-pressed", "true")
        self.picture(page, "pointer", full_page=False)
        page.mouse.move(1, 1)
        expect(page.get_by_role("group", name="Rate Write a post").first).to_be_visible()

    def test_a_sessions_cost_stays_however_many_calls_follow(self):
        self.agent().turn("Tidy the cart", 3)
        page = self.session("Tidy the cart")
        cost = tile(page, "Cost").inner_text()
        Plugin(self.forge, "busy").turn("Run the migration", 20_000, 0, calls=4200)
        expect(tile(self.session("Tidy the cart"), "Cost")).to_have_text(cost)
        expect(self.session("Run the migration").get_by_text("in 4200 calls")).to_be_visible()

    def test_each_lever_has_its_own_amount(self):
        agent = Agent(gateway(self.forge, self.upstream, self.forge.project), "one", minutes_ago=900)
        agent.turn("Tidy the cart", 9)
        for minutes in 50, 50, 50, 50, 50, 200:
            agent.clock += 60 * minutes
            self.upstream.expire_cache()
            agent.turn("Go on", 3, 20_000)
        calls = self.forge("explain", "--last", "50")["calls"]
        masking = next(
            call
            for call in calls
            if call["saved_by"]["masking_usd"] > 0 > call["saved_by"]["cache_usd"]
            and any(change["kind"] == "mask" for change in call["changes"])
        )
        page = self.session("Tidy the cart")
        shown = page.locator(f"#mask-{masking['id']} p > span").all_inner_texts()
        amounts = [float(re.sub(r"[^-.\d]", "", text.split(": ")[1])) for text in shown]
        expected = [amount for amount in masking["saved_by"].values() if amount]
        expect(page.locator(f"#mask-{masking['id']}")).not_to_contain_text("Rewriting the cache")
        for amount, wanted in zip(sorted(amounts), sorted(expected), strict=True):
            self.assertAlmostEqual(amount, wanted, delta=0.006)
        self.look_at(page, "levers")

    def test_every_project_session_and_ceiling_can_be_found_and_told_apart(self):
        names = ["shop/api", "blog/api", *(f"service-{number}" for number in range(8))]
        projects = [self.folder(name) for name in names]
        for number, project in enumerate(projects):
            self.forge.prefer(f"budget_ceiling: {20 - number}", project)
        for number in range(16):
            Plugin(self.forge, f"id-{number:02}", projects[number % 10], minutes_ago=60 + number).turn("Fix the build")
        script = (
            "import os, sys, scene; scene.Agent(os.environ['ANTHROPIC_BASE_URL'], 'a').turn('Stay in budget'); input()"
        )
        line = ["forgectl", "run", "--budget", "0.5", "--anthropic", self.upstream.url, "--openai", self.upstream.url]
        env = self.forge.env | {"PYTHONPATH": os.getcwd()}
        line += ["--", sys.executable, "-B", "-c", script]
        with subprocess.Popen(line, cwd=projects[0], env=env, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
            page = self.open()
            limits = card(page, "Ceilings and quota")
            expect(limits.locator(".spread").first).to_contain_text("Stay in budget, in this session")
            for name in names:
                for part in limits, card(page, "Where the money went"):
                    expect(part.get_by_role("link", name=name, exact=True)).to_be_visible()
            rows = card(page, "Sessions").locator("td:first-child:visible").all_inner_texts()
            self.assertEqual(len(set(rows)), 17)
            widths = [float(bar.get_attribute("width").rstrip("%")) for bar in limits.locator("rect").all()]
            self.assertEqual(widths, sorted(widths, reverse=True))
            self.look_at(page, "many")
            run.communicate(b"\n")

    def test_each_machine_that_shares_a_database_has_its_bar_on_the_dashboard_and_its_row_in_a_saved_report(self):
        server = self.enterContext(Postgres("fsync=off"))
        url, desk = server.url(server.database()), self.enterContext(Forge())
        for forge, name, cost in (desk, "<b>desk", "3"), (self.forge, "laptop", "1"):
            clone(forge)("sync", url, "--machine", name)
            forge("finish", forge("start", "execute-task")["run"], "--ok", "--cost", cost)
            forge("sync")
        page = self.open()
        bars = page.locator("h3:text-is('By machine') + .bars")
        expect(bars).to_have_text(re.compile(r"<b>desk\$3\.0075%laptop\$1\.0025%"))
        self.assertEqual([bar.get_attribute("width") for bar in bars.locator("rect").all()], ["100.00%", "33.33%"])
        self.look_at(page, "machines")
        self.forge("report", "--html", saved := self.forge.root / "report.html")
        page.goto(saved.as_uri())
        expect(card(page, "Spend by machine").locator("tbody tr")).to_contain_text(["<b>desk$3.00", "laptop$1.00"])
        self.look_at(page, "saved-report")

    def test_it_says_that_the_daemon_is_stuck_wherever_the_page_is_scrolled_to(self):
        past_month(self.forge, [self.forge.project])
        page = self.open(viewport={"width": 1240, "height": 500})
        connection = page.locator("#connection")
        expect(connection).to_have_text("Live")
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        os.kill(pid := self.forge.pid, signal.SIGSTOP)
        try:
            expect(connection).to_contain_text("not answering")
            expect(connection).to_be_in_viewport()
            self.picture(page, "stuck", full_page=False)
        finally:
            os.kill(pid, signal.SIGCONT)
        expect(connection).to_have_text("Live")

    def test_thirty_open_pages_share_one_rendering(self):
        self.agent().turn("Tidy the cart")
        ask = """() => Promise.all(Array.from({length: 30}, async () => {
            const { headers } = await fetch(location.href, { cache: "no-store", headers: { "If-None-Match": "old" } });
            return [headers.get("ETag"), headers.get("Server-Timing")];
        }))"""
        answers = {tuple(answer) for answer in self.open().evaluate(ask)}
        self.assertEqual(len(answers), len({version for version, _ in answers}))
        self.assertTrue(all(took for _, took in answers))

    def test_with_routing_off_it_offers_to_turn_it_on(self):
        self.agent().turn("Tidy the cart")
        page = self.open()
        expect(page.get_by_role("button", name="Under")).to_have_count(0)
        self.look_at(page, "routing-off")
        page.get_by_role("button", name="Turn routing on").click()
        page.get_by_role("button", name="Under").click()
        expect(page.locator("#said")).to_contain_text("Rated")
        self.assertEqual(self.complaints, [])
