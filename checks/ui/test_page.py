"""The dashboard in a real browser."""

import re

from browser import DESKTOP, PHONE, Browser
from playwright.sync_api import expect
from scene import ROUTING, working_day

HOSTILE = """Fix <img src=x onerror="document.title='taken'"><script>document.title='taken'</script> & \u202egnp.exe"""


class Page(Browser):
    def test_an_empty_page_says_what_to_do_and_fills_in_by_itself(self):
        page = self.open()
        expect(page.get_by_text("forgectl setup")).to_be_visible()
        expect(page.locator("#connection")).to_have_text("Live")
        self.picture(page, "empty")
        page.evaluate("window.sameLoad = true")
        agent = self.agent()
        for turns, prompt in enumerate(["Tidy the cart", "Add a test"], 1):
            agent.turn(prompt)
            expect(page.get_by_text(f"over {2 * turns} calls")).to_be_visible()
            expect(page.get_by_text(prompt).first).to_be_visible()
        self.assertEqual((page.evaluate("window.sameLoad"), self.complaints), (True, []))

    def test_it_says_when_the_daemon_stops_and_goes_on_when_it_is_back(self):
        page = self.open()
        self.forge("stop")
        expect(page.locator("#connection")).to_contain_text("Forge has stopped")
        self.agent().turn("Tidy the cart")
        expect(page.get_by_role("link", name="Tidy the cart")).to_be_visible()
        expect(page.locator("#connection")).to_have_text("Live")

    def test_a_turn_is_rated_by_keyboard_and_the_focus_stays_through_updates(self):
        self.forge.prefer(ROUTING)
        agent = self.agent()
        agent.turn("Tidy the cart")
        page = self.open()
        under = page.get_by_role("group", name="Rate Tidy the cart").get_by_role("button", name="Under")
        for _ in range(30):
            page.keyboard.press("Tab")
            if under.evaluate("button => button === document.activeElement"):
                break
        page.keyboard.press("Enter")
        expect(under).to_have_attribute("aria-pressed", "true")
        expect(page.locator("#said")).to_contain_text("Rated")
        self.assertEqual([entry["rating"] for entry in self.forge("history")["feedback"]], ["under"])
        self.picture(page, "rated")

        agent.turn("Add a test")
        expect(page.get_by_role("group", name="Rate Add a test")).to_be_visible()
        expect(under).to_be_focused()
        page.keyboard.press("Space")
        expect(under).to_have_attribute("aria-pressed", "false")
        self.assertEqual(self.complaints, [])

    def test_a_turn_is_rated_without_scripts_too(self):
        self.forge.prefer(ROUTING)
        self.agent().turn("Tidy the cart")
        page = self.open(java_script_enabled=False)
        page.get_by_role("button", name="Over").click()
        expect(page.get_by_role("button", name="Over")).to_have_attribute("aria-pressed", "true")

    def test_a_hostile_title_and_name_stay_text(self):
        page = self.open(viewport=PHONE)
        self.agent("--session", HOSTILE).turn(HOSTILE)
        link = page.get_by_role("link", name=re.compile("<img src=x"))
        expect(link).to_have_text(HOSTILE)
        self.assertEqual(page.locator("main img, main script").count(), 0)
        link.click()
        expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE)
        self.assertEqual((page.locator("main img, main script").count(), self.complaints), (0, []))
        self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), PHONE["width"])

    def test_a_working_day_is_clear_in_both_themes_and_at_both_widths(self):
        working_day(self.forge, self.upstream)
        backgrounds = set()
        for theme in "light", "dark":
            for size, viewport in ("desktop", DESKTOP), ("phone", PHONE):
                page = self.open(color_scheme=theme, viewport=viewport)
                for text in "5h quota", "billing-api, this week", "Choosing when to compact", "Routing, on", "1 over":
                    expect(page.get_by_text(text).first).to_be_visible()
                backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
                self.look_at(page, f"overview-{theme}-{size}")
                if (theme, size) == ("light", "desktop"):
                    self.picture(page, "docs", clip={"x": 0, "y": 0, "width": DESKTOP["width"], "height": 1334})

                page.get_by_role("link", name="Find why refunds").click()
                for text in "Masked", "Compacted", "A keep-alive", "outlasted the cache":
                    expect(page.locator(".timeline").get_by_text(text).first).to_be_visible()
                self.look_at(page, f"session-{theme}-{size}")
                page.close()
        self.assertEqual((len(backgrounds), self.complaints), (2, []))
