"""Opens the HTML report in headless Chromium and uses it with a real mouse and keyboard."""

import os
import re
import shutil

import pytest
from harness import build, parse_reports, tracer
from test_exports import HOSTILE_FUNCTION, LEAK_LINE
from test_trace_files import UNCOUNTED

BROWSER_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--window-size=1300,4000"),
]
ESCAPE, RIGHT_ARROW = "\ue00c", "\ue014"  # WebDriver's codes for these keys.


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

    def box(self, name):
        return next(each for each in self.all("#flame-boxes div") if each.text == name)

    def click_at(self, x, y):
        from selenium.webdriver.common.actions.action_builder import ActionBuilder

        actions = ActionBuilder(self.driver)
        actions.pointer_action.move_to_location(x, y).click()
        actions.perform()


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver  # Only `make test-all` installs it.

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in BROWSER_FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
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
    assert browser.get_log("browser") == []


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """A trace of exported.c, and its JSON report."""
    trace = tmp_path_factory.mktemp("html") / "trace"
    tracer("--record", trace, build("exported.c"), "</script><i>")
    return trace, parse_reports(tracer("--format", "json", "--read", trace).stdout)[0]


def test_names_cannot_end_the_data_and_nothing_is_fetched(recording):
    page = tracer("--format", "html", "--read", recording[0]).stdout
    assert page.count("</script>") == page.count("<script") == 2
    assert "<!--" not in page and "\x1b" not in page and "inlined_leak" in page
    assert not re.search(r"https?:|href=|url\(", page)


@pytest.mark.full
def test_summary_and_leaks(show, recording):
    trace, report = recording
    page = show("--read", trace)
    totals = report.processes[0]["totals"]
    assert page.text("#command").endswith("exported </script><i>")
    assert page.text("#verdict strong") == report.processes[0]["verdict"]["text"]
    assert page.text("#verdict strong").startswith("7.24 KiB lost in 4 blocks")
    assert f"Allocations\n{totals['allocations']:,}\n{totals['frees']:,} f" in page.text("#totals")
    assert f"Stores\n{totals['stores']:,}\n" in page.text("#totals")
    assert page.find("#timeline-line").size["height"] > 50

    assert page.texts("#finding-table .name") == ["inlined_leak", HOSTILE_FUNCTION, "churn"]
    threads = page.texts("#finding-table .words")[2]
    assert "worker (" in threads and r'<b>\x0a\xff"x (' in threads
    assert not page.all("img, h1 i, td b")
    page.find("#finding-table .row").click()
    assert page.texts("#finding-table .stack .name")[:3] == ["inlined_leak", "leak", "main"]
    assert f"exported.c:{LEAK_LINE} (inlined)" in page.text("#finding-table .headline")


@pytest.mark.full
def test_flame_graph_zooms_searches_and_changes_metric(show, recording):
    trace, report = recording
    page = show("--read", trace)
    width = page.find("#flame-boxes").rect["width"]
    assert page.box("inlined_leak").rect["width"] == pytest.approx(width * 7001 / 7414, abs=2)
    page.box("inlined_leak").click()
    assert page.box("inlined_leak").rect["width"] == pytest.approx(width, abs=1)
    assert page.texts("#flame-sites .name") == ["inlined_leak"]
    page.box("all: 7.24 KiB").click()
    assert len(page.all("#flame-sites .row")) == 3
    page.box("leak").click()
    assert len(page.all("#flame-sites .row")) == 2
    page.driver.switch_to.active_element.send_keys(ESCAPE)
    assert len(page.all("#flame-sites .row")) == 3

    page.find("#flame-search").send_keys("CHURN")
    assert "Matches: 110 B (1.5%) from 1 site" in page.text("#flame-status")
    page.find("#flame-metrics button", "Allocations").click()
    assert page.box(f"all: {report.processes[0]['totals']['allocations']:,}")
    assert page.texts("#flame-boxes .match") == ["churn"]
    page.find("#flame-inverted").click()
    assert page.texts("#flame-boxes div")[1] == "churn"


@pytest.mark.full
def test_heat_map_leads_from_a_page_to_its_sites(show, recording):
    trace, report = recording
    page = show("--read", trace)
    process = report.processes[0]
    hottest = max(process["pages"], key=lambda each: each["stores"])
    assert page.text("#heat-page").startswith(f"Page {hottest['address']} 0 loads, 50,000 stores")
    assert re.fullmatch(r"make_hot_page\sexported.c:\d+\s← main", page.text("#heat-sites .place"))
    page.find("#finding-tabs button", "Accessing code").click()
    assert page.texts("#finding-table .name")[0] == "touch"

    first, corner = process["pages"][0], page.find("#heat-map").rect
    page.click_at(corner["x"] + 120, corner["y"] + 8)
    assert page.text("#heat-page").startswith(f"Page {first['address']} ")
    assert len(page.all("#heat-sites .row")) == min(len(first["sites"]), 5)
    page.find("#heat-map").send_keys(RIGHT_ARROW)
    assert page.text("#heat-page").startswith(f"Page {process['pages'][1]['address']} ")


@pytest.mark.full
def test_each_process_has_its_own_verdict(show, recording):
    page = show("--read", recording[0])
    assert len(page.all("#process-table .row")) == 3
    page.find("#process-table .row", "replaced by exec").click()
    assert page.text("#verdict strong").startswith("Not checked for leaks")
    assert "since the fork" in page.text("#verdict")
    assert not page.find("#flame-metrics button", "Lost").is_enabled()


@pytest.mark.full
def test_what_was_not_measured_is_not_zero(show):
    page = show("--breakpoint-only", "/bin/true")
    assert page.text("#verdict strong") == "No leaks"
    assert page.text("#totals").count("not measured") == 2
    assert "Only the default mode counts" in page.text("#heat-status")


@pytest.mark.full
def test_counters_that_were_never_read_are_not_zero(show, tmp_path):
    (tmp_path / "cut").write_bytes(UNCOUNTED)
    page = show("--read", tmp_path / "cut")
    assert page.text("#totals").count("not measured") == 2
    assert "no counts were read" in page.text("#heat-status")


@pytest.mark.full
def test_no_all_clear_without_an_allocator(show):
    page = show(build("exported.c", "-static", "-s"))
    assert page.text("#verdict strong").startswith("Unknown")
    assert page.texts("#note-list li")


@pytest.mark.full
def test_misuse_has_its_stacks(show):
    page = show(build("exported_double_free.c"))
    page.find("#misuse-table .row", "Double free").click()
    assert page.texts("#misuse-table .headline .name") == ["free_again", "main", "main"]


@pytest.mark.full
def test_difference_is_signed(show, recording, tmp_path):
    base = tmp_path / "base"
    tracer("--record", base, build("exported.c"))
    page = show("--base", base, "--read", recording[0])
    assert f"differences from {base}" in page.text("#verdict")
    assert "+" in page.text("#totals") and page.all("#flame-boxes .grew")
