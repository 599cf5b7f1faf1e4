"""What the tests of the dashboard share: a browser, a private Forge and a mock provider."""

import os
import unittest

from playwright.sync_api import expect, sync_playwright
from rig.forge import Forge
from rig.upstream import Upstream
from scene import Agent, gateway, script

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
DESKTOP, PHONE = {"width": 1240, "height": 900}, {"width": 360, "height": 740}
# The least contrast of any text with the colour behind it.
CONTRAST = """() => {
    const light = (colour) => {
        const parts = colour.match(/[\\d.]+/g).map((part) => part / 255);
        const [r, g, b] = parts.map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (node) => {
        const colour = getComputedStyle(node).backgroundColor;
        return colour.startsWith("rgba") ? behind(node.parentElement) : colour;
    };
    const hasText = (node) => [...node.childNodes].some((child) => child.nodeType === 3 && child.nodeValue.trim());
    return Math.min(...[...document.body.querySelectorAll("*")].filter(hasText).map((node) => {
        const ratio = light(getComputedStyle(node).color) / light(behind(node));
        return Math.max(ratio, 1 / ratio);
    }));
}"""


class Browser(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        playwright = cls.enterClassContext(sync_playwright())
        cls.browser = playwright.chromium.launch(executable_path=os.environ["CHROMIUM"], args=QUIET)
        expect.set_options(timeout=30_000)

    def setUp(self):
        self.forge = self.enterContext(Forge())
        self.upstream = self.enterContext(Upstream(script).serving())
        self.complaints = []

    def agent(self, *flags):
        return Agent(gateway(self.forge, self.upstream, self.forge.project, *flags), "one")

    def open(self, **options):
        url = self.forge("ui", "--no-open")["url"]
        page = self.enterContext(self.browser.new_context(**{"viewport": DESKTOP} | options)).new_page()
        page.on("console", lambda message: self.complaints.append(message.text))
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.on("request", lambda request: request.url.startswith(url) or self.complaints.append(request.url))
        page.goto(url)
        return page

    def picture(self, page, name, **options):
        if folder := os.environ.get("FORGE_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}.png", **{"full_page": True} | options)

    def look_at(self, page, name):
        self.picture(page, name)
        self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), page.viewport_size["width"], name)
        self.assertGreaterEqual(page.evaluate(CONTRAST), 4.5, name)
