"""Opens the HTML report in headless Chromium and uses it with a real mouse and keyboard."""

import re

import pytest
from browser import BACKSPACE, DOWN, END, ENTER, ESCAPE, RIGHT, TAB, UP
from harness import build, parse_reports, trace, tracer
from test_exports import HOSTILE_FUNCTION, LEAK_LINE
from test_heat import record_phases
from test_trace_files import UNCOUNTED


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """A trace of exported.c, and its JSON report."""
    path = tmp_path_factory.mktemp("html") / "trace"
    tracer("--record", path, build("exported.c"), "</script><i>")
    return path, parse_reports(tracer("--format", "json", "--read", path).stdout)[0]


def test_names_cannot_end_the_data_and_nothing_is_fetched(recording):
    page = tracer("--format", "html", "--read", recording[0]).stdout
    assert page.count("</script>") == page.count("<script") == 2
    assert "<!--" not in page and "\x1b" not in page and "inlined_leak" in page
    assert not re.search(r"https?:|href=|url\(", page)


@pytest.mark.full
def test_summary_and_leaks(show, recording):
    path, report = recording
    page = show("--read", path)
    totals = report.processes[0]["totals"]
    assert page.text("#command").endswith("exported </script><i>")
    assert page.text("#verdict strong") == report.processes[0]["verdict"]["text"]
    assert page.text("#verdict strong").startswith("7.24 KiB lost in 4 blocks")
    assert f"Allocations\n{totals['allocations']:,}\n{totals['frees']:,} f" in page.text("#totals")
    assert f"Stores\n{totals['stores']:,}\n" in page.text("#totals")
    assert page.find("#timeline-line").size["height"] > 50
    assert not page.all("#alarms .card")

    assert page.texts("#finding-table .name") == ["inlined_leak", HOSTILE_FUNCTION, "churn"]
    threads = page.texts("#finding-table .words")[2]
    assert "worker (" in threads and r'<b>\x0a\xff"x (' in threads
    assert not page.all("img, h1 i, td b")
    page.find("#finding-table .row").click()
    assert page.texts("#finding-table .stack .name")[:3] == ["inlined_leak", "leak", "main"]
    assert f"exported.c:{LEAK_LINE} (inlined)" in page.text("#finding-table .headline")


@pytest.mark.full
def test_flame_graph_zooms_searches_and_changes_metric(show, recording):
    path, report = recording
    page = show("--read", path)
    width = page.find("#flame-boxes").rect["width"]
    assert page.box("inlined_leak").rect["width"] == pytest.approx(width * 7001 / 7414, abs=2)
    page.box("inlined_leak").click()
    assert page.box("inlined_leak").rect["width"] == pytest.approx(width, abs=1)
    assert page.texts("#flame-sites .name") == ["inlined_leak"]
    page.box("all: 7.24 KiB").click()
    assert len(page.all("#flame-sites .row")) == 3
    page.box("leak").click()
    assert len(page.all("#flame-sites .row")) == 2
    page.press(ESCAPE)
    assert len(page.all("#flame-sites .row")) == 3

    page.find("#flame-search").send_keys("CHURN")
    assert "Matches: 110 B (1.5%) from 1 site" in page.text("#flame-status")
    page.find("#flame-metrics button", "Allocations").click()
    assert page.box(f"all: {report.processes[0]['totals']['allocations']:,}")
    assert page.texts("#flame-boxes .match") == ["churn"]
    page.find("#flame-inverted").click()
    assert page.box("churn").rect["y"] == page.find("#flame-boxes").rect["y"] + 20


@pytest.mark.full
def test_heat_map_leads_from_a_page_to_its_sites(show, recording):
    path, report = recording
    page = show("--read", path)
    process = report.processes[0]
    hottest = max(process["pages"], key=lambda each: each["stores"])
    assert page.text("#heat-page").startswith(f"Page {hottest['address']} 0 loads, 50,000 stores")
    assert re.fullmatch(
        r"make_hot_page\sexported.c:\d+\s← main \S+", page.text("#heat-sites .place")
    )
    page.find("#finding-tabs button", "Accessing code").click()
    assert page.texts("#finding-table .name")[0] == "touch"

    first, corner = process["pages"][0], page.find("#heat-map").rect
    page.click_at(corner["x"] + 120, corner["y"] + 8)
    assert page.text("#heat-page").startswith(f"Page {first['address']} ")
    assert 1 <= len(page.all("#heat-sites .row")) <= len(first["sites"])
    page.find("#heat-map").send_keys(RIGHT)
    assert page.text("#heat-page").startswith(f"Page {process['pages'][1]['address']} ")


@pytest.mark.full
def test_heat_has_a_time_axis(show, tmp_path):
    first = record_phases(tmp_path / "run.trace")["pages"][0]
    page = show("--read", tmp_path / "run.trace")
    chart = page.find("#heat-times")
    assert chart.is_displayed()
    page.click_at(chart.rect["x"] + 120, chart.rect["y"] + 1)
    assert page.text("#heat-page").startswith(f"Page {first['address']} ")


@pytest.mark.full
def test_fields_have_rows_of_their_own(show):
    page = show("--layout", build("fields.c"))
    rows = page.texts("#finding-table .row")
    assert any("position.y" in row and "35,000" in row for row in rows)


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
    assert page.text("#misuse-table .row").startswith("Double free")
    assert page.texts("#misuse-table .headline .name") == ["free_again", "main", "main"]


def shown_size(value, sign=""):
    """A size below 1 GiB, as the reports write it."""
    if abs(value) < 1024:
        return f"{value:{sign if value else ''}} B"
    unit = 1 if abs(value) < 1023.5 * 1024 else 2
    digits = f"{value / 1024**unit:{sign}#.3g}".rstrip(".")
    return f"{digits} {' KM'[unit]}iB"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Traces of heap_shapes.c, by its argument."""
    directory = tmp_path_factory.mktemp("runs")
    for name in ["before", "after"]:
        tracer("--record", directory / name, build("heap_shapes.c"), name)
    return directory


@pytest.mark.full
@pytest.mark.parametrize("compared", [False, True], ids=["alone", "base"])
def test_figures_are_those_of_the_json(show, runs, compared):
    arguments = ["--read", runs / "after", *["--base", runs / "before"] * compared]
    page, process = show(*arguments), trace(*arguments).process
    totals, sign = process["totals"], "+" * compared
    assert page.text("#verdict strong") == process["verdict"]["text"]
    tiles = dict(zip(page.texts("#totals dt"), page.texts("#totals dt + dd")))
    sizes = {"Peak": "peak_bytes", "Allocated": "bytes_allocated", "Not freed": "live_bytes"}
    lost = process["leaks"]["lost"]["bytes"] + process["leaks"]["indirect"]["bytes"]
    expected = {title: shown_size(totals[key], sign) for title, key in sizes.items()}
    expected["Allocations"] = f"{totals['allocations']:{sign},}"
    assert expected.items() <= tiles.items()
    assert tiles["Stores"] == f"{totals['stores'] / 1e6:{sign}.3g}M"
    for title, figure in {**expected, "Lost + indirect": shown_size(lost, sign)}.items():
        page.click("#flame-metrics button", title)
        assert page.text("#flame-boxes .root") == f"all: {figure}"

    shown = {}
    for tab in page.all("#finding-tabs button"):
        tab.click()
        shown[tab.text] = page.texts("#finding-table .row:not(.part)")
    sections = [each for each in process["findings"] if each["rows"][0].get("path")]
    assert {"leaks", "peak"} <= {section["kind"] for section in sections}
    for section in sections:
        for number, row in enumerate(section["rows"][:3]):
            words = [process.frames[row["path"][0]]["function"], row["title"]]
            if section["kind"] != "leaks":
                words += [figure["text"] for figure in row["figures"]]
            rivals = [rows[number] for rows in shown.values() if len(rows) > number]
            assert any(all(word in text for word in words) for text in rivals), (words, shown)


@pytest.mark.full
def test_a_line_is_one_row_with_its_callers_beneath(show, runs):
    page = show("--read", runs / "after")
    page.click("#finding-tabs button", "Peak")
    assert page.texts("#finding-table .name")[:3] == ["make_buffer", "load_index", "load_cache"]
    assert page.texts("#finding-table .row td:nth-child(2)")[:3] == [
        *("3.00 MiB", "2.00 MiB", "1.00 MiB")
    ]
    page.click("#flame-metrics button", "Peak")
    assert page.texts("#flame-sites .name").count("make_buffer") == 1
    page.find("#flame-sites .row").click()
    assert "load_index" in page.text("#flame-sites .stack")
    page.click("#flame-sites .pager button", "Next")
    assert "load_cache" in page.text("#flame-sites .stack")
    assert "Blocks of 1.00 MiB" in page.text("#flame-sites .details")


@pytest.mark.full
def test_a_difference_is_coloured_by_its_sign(show, runs):
    page = show("--read", runs / "after", "--base", runs / "before")
    assert f"differences from {runs / 'before'}" in page.text("#verdict")
    page.click("#flame-metrics button", "Peak")
    page.click("#finding-tabs button", "Peak")
    for part in ["#totals", "#finding-table", "#flame-sites"]:
        grew, shrank = page.all(f"{part} .grew"), page.all(f"{part} .shrank")
        assert {each.text[0] for each in grew} == {"+"}
        assert {each.text[0] for each in shrank} == {"-"}
        assert len({each.value_of_css_property("color") for each in [grew[0], shrank[0]]}) == 2


@pytest.mark.full
def test_a_deep_flame_graph_by_keyboard(show, runs):
    page = show("--read", runs / "after")
    page.click("#flame-metrics button", "Allocations")
    assert len(page.all("#flame-boxes div")) < 100 < page.find("#flame-boxes").rect["height"] / 20
    page.find("#flame-search").send_keys(TAB)
    page.press(DOWN, DOWN)
    first = page.text("#flame-reading")
    page.press(RIGHT)
    assert page.text("#flame-reading") != first
    page.press(END)
    assert page.text("#flame-reading").startswith("deepest: 1,000 (")
    assert page.in_view("#flame-boxes .cursor") and page.in_view("#flame-boxes .root")
    page.press(UP, ENTER)
    assert page.text("#flame-status").startswith("descend: 1,000 (")
    assert page.box("deepest").rect["width"] == page.find("#flame-boxes").rect["width"]
    page.press(BACKSPACE, DOWN, DOWN)
    assert page.text("#flame-reading").startswith("deepest")
    page.press(ESCAPE)
    assert page.in_view("#flame-boxes .cursor") and page.text("#flame-reading").startswith("all")
    page.press(TAB, DOWN, " ")
    assert page.texts("#flame-sites [aria-expanded=true]") == page.texts("#flame-sites .row")[1:2]


@pytest.mark.full
@pytest.mark.parametrize("name", ["deepest", "rare_call", "_IO_file_doallocate"])
def test_search_brings_a_deep_narrow_or_folded_match_into_view(show, runs, name):
    page = show("--read", runs / "after")
    page.click("#flame-metrics button", "Allocations")
    assert not page.all("#flame-boxes .match") and "_start" not in page.text("#flame-boxes")
    page.find("#flame-search").send_keys(name)
    assert name in page.text("#flame-boxes .match") and page.in_view("#flame-boxes .match")


@pytest.mark.full
def test_heat_map_selects_the_hottest_page_of_its_metric(show, runs):
    page, pages = show("--read", runs / "after"), trace("--read", runs / "after").process["pages"]
    hottest = {key: max(pages, key=lambda each: each[key]) for key in ["loads", "stores"]}
    assert hottest["loads"] != hottest["stores"]
    for key, expected in hottest.items():
        page.click("#heat-metrics button", key.title())
        assert page.text("#heat-page").startswith(f"Page {expected['address']} ")


@pytest.mark.full
@pytest.mark.parametrize("theme", ["light", "dark"])
def test_a_narrow_window_shows_every_figure_legibly(show, runs, theme):
    page = show("--read", runs / "after", "--read", runs / "before")
    page.set_theme(theme)
    page.click("#finding-tabs button", "Peak")
    for table in ["#finding-table", "#flame-sites", "#heat-sites"]:
        page.find(f"{table} .row").click()
    for width in [768, 360]:
        page.resize(width)
        assert page.clipped(".number, button, input, #totals dd, canvas") == []
        assert len(page.all("#findings .stack, #flame .stack, #heat .stack")) == 3
    assert page.least_contrast() >= 4.5


@pytest.mark.full
def test_the_program_comes_first_and_choices_outlast_a_reload(show):
    helper = build("chosen_leaks.c")
    page = show("env", "sh", "-c", f"{helper} 5 5; true")
    assert page.text("#command").startswith("sh -c") and "mode" not in page.text("#life")
    assert page.text("#process-table [aria-current=true] .badge") == "the program"
    assert page.text("#run-verdict").startswith("5.00 KiB lost")
    assert page.texts("#run-table .name") == ["first", "second"]
    page.all("#process-table .row")[1].send_keys(ENTER)
    page.click("#flame-metrics button", "Allocations")
    page.driver.refresh()
    assert page.text("#chosen-command").endswith("chosen_leaks 5 5")
    assert page.text("#flame-boxes .root") == "all: 10"


@pytest.mark.full
def test_counts_of_chosen_blocks_say_so(show):
    page = show("--watch", "make_hot_page", build("exported.c"))
    page.click("#flame-metrics button", "Stores")
    for part in ["#life", "#totals", "#flame-status", "#heat-status"]:
        assert "chose" in page.text(part)
