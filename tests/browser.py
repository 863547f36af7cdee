"""One headless Chromium for all tests of the HTML report, and the ways in which they use it."""

import os
import shutil

import pytest

from harness import tracer

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--window-size=1300,4000"),
]
# WebDriver's codes for keys.
BACKSPACE, TAB, ENTER, ESCAPE, END = "\ue003", "\ue004", "\ue007", "\ue00c", "\ue010"
UP, RIGHT, DOWN = "\ue013", "\ue014", "\ue015"

# The lowest WCAG contrast of any text, with the first opaque background behind it.
LEAST_CONTRAST = """
const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
const luminance = (colour) => {
  canvas.fillStyle = colour;
  canvas.fillRect(0, 0, 1, 1);
  const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((part) =>
    part <= 10 ? part / 255 / 12.92 : ((part / 255 + 0.055) / 1.055) ** 2.4);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
};
const background = (each) => {
  const colour = getComputedStyle(each).backgroundColor;
  return colour === "rgba(0, 0, 0, 0)" ? background(each.parentElement) : colour;
};
const contrasts = [...document.querySelectorAll("body :not(:disabled)")]
  .filter((each) => each.offsetParent && [...each.childNodes].some((node) => node.data?.trim()))
  .map((each) => {
    const { color, opacity } = getComputedStyle(each);
    const ratio = luminance(color) / luminance(background(each));
    return Math.max(ratio, 1 / ratio) * opacity;
  });
return Math.min(...contrasts);
"""

CLIPPED = """
return [...document.querySelectorAll(arguments[0])].filter((each) =>
  each.getBoundingClientRect().right > document.documentElement.clientWidth ||
  each.scrollWidth > each.clientWidth + 1).map((each) => each.outerHTML);
"""


class Page:
    """The report in the browser. Elements are named by CSS selectors."""

    def __init__(self, driver):
        self.driver = driver

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def texts(self, selector):
        return [each.text for each in self.all(selector)]

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def find(self, selector, text=""):
        return next(each for each in self.all(selector) if text in each.text)

    def named(self, selector, name):
        return next(each for each in self.all(selector) if each.text == name)

    def box(self, name):
        return self.named("#flame-boxes div", name)

    def click(self, selector, name):
        self.named(selector, name).click()

    def click_at(self, x, y):
        from selenium.webdriver.common.actions.action_builder import ActionBuilder

        actions = ActionBuilder(self.driver)
        actions.pointer_action.move_to_location(x, y).click()
        actions.perform()

    def press(self, *keys):
        for key in keys:
            self.driver.switch_to.active_element.send_keys(key)

    def in_view(self, selector):
        """Whether a box of the flame graph is within the part that is scrolled to."""
        view, box = self.all("#flame-view")[0].rect, self.all(selector)[0].rect
        return view["y"] - 1 <= box["y"] <= view["y"] + view["height"] - box["height"] + 1

    def clipped(self, selector):
        """Those of the elements that are beyond the window's edge, or cut short."""
        return self.driver.execute_script(CLIPPED, selector)

    def least_contrast(self):
        return self.driver.execute_script(LEAST_CONTRAST)

    def resize(self, width):
        """Returns once the page has had time to redraw: three frames."""
        metrics = {"width": width, "height": 4000, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        for _ in range(3):
            self.driver.execute_async_script("requestAnimationFrame(arguments[0])")

    def set_theme(self, theme):
        features = [{"name": "prefers-color-scheme", "value": theme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


@pytest.fixture(scope="session")
def browser():
    from selenium import webdriver  # Only `make test-all` installs it.

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    service = webdriver.chrome.service.Service(shutil.which("chromedriver"))
    with webdriver.Chrome(service=service, options=options) as driver:
        yield driver


@pytest.fixture
def show(browser, tmp_path):
    """Opens the report that these arguments give. No script may fail while the test runs."""

    def open_report(*arguments):
        path = tmp_path / "report.html"
        tracer("-o", path, *arguments)
        browser.get(path.as_uri())
        return Page(browser)

    yield open_report
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert browser.get_log("browser") == []
