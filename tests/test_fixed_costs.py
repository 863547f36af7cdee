"""What an exec costs, and how the supervisor's work grows, in counts that do not depend on time."""

import json
import shutil
from collections import Counter

import pytest

from harness import BUILD, MODES, build, parse_reports, run

AGENT_MODES = ["watch", "breakpoint-only"]
# Random addresses decide which rare blocks of the string functions run.
RARE_UNITS = 30


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    directory = tmp_path_factory.mktemp("libraries")
    for number in range(220):
        shutil.copy(build("plugin_forward.c"), directory / f"{number}.so")
    return directory


@pytest.fixture
def count_work(libraries, tmp_path):
    """Traces many_things.c, checks its report, and returns the counts of counting_tracer.c."""

    def count_work(mode, kind, count, **env):
        report, counts = tmp_path / "report.json", tmp_path / "counts"
        argv = [*MODES[mode], "-o", report, build("many_things.c"), kind, str(count), libraries]
        result = run([BUILD / "tests/counting_tracer", *argv], env={"COUNTS": str(counts), **env})
        assert result.status == 0, result.stderr
        processes = parse_reports(report.read_text())[-1].processes
        sites = [site for each in processes for site in each.sites if is_own(site)]
        assert sum(site["totals"]["allocations"] for site in sites) == count
        assert all("main" in site.functions for site in sites)
        if kind == "libraries":
            assert len({site.frames[0]["module"] for site in sites}) == count
        return Counter(json.loads(counts.read_text()))

    return count_work


def is_own(site):
    totals = site["totals"]
    return totals["allocations"] and totals["bytes_allocated"] == 4321 * totals["allocations"]


@pytest.mark.parametrize("mode, stops", [("watch", 48), ("breakpoint-only", 31)])
def test_stops_of_an_exec(mode, stops, count_work):
    added = count_work(mode, "execs", 8) - count_work(mode, "execs", 3)
    assert 0 < added["stops"] <= 5 * stops, added


@pytest.mark.parametrize("mode", AGENT_MODES)
@pytest.mark.parametrize("kind", ["execs", "reloads", "children"])
def test_nothing_is_translated_twice(kind, mode, count_work):
    few, more = count_work(mode, kind, 3), count_work(mode, kind, 40)
    assert 0 < more["units"] < few["units"] + RARE_UNITS


def test_capstone_sees_each_form_once(count_work):
    counts = count_work("watch", "execs", 3)
    assert counts["forms"] < 2000 and counts["decodes"] > 10 * counts["forms"]


@pytest.mark.parametrize("mode", AGENT_MODES)
@pytest.mark.parametrize("kernel", [{}, {"OLD_KERNEL": "1"}], ids=["this", "old"])
@pytest.mark.parametrize("kind", ["pages", "libraries", "reloads"])
def test_reading_of_mappings_is_linear(kind, kernel, mode, count_work):
    few, more, most = (
        count_work(mode, kind, count, **kernel)["listed_mappings"] for count in (20, 120, 220)
    )
    assert 0 < most - more < 1.2 * (more - few)


@pytest.mark.full
@pytest.mark.parametrize("mode", AGENT_MODES)
def test_a_thousand_children_at_once(mode, count_work):
    few, many = count_work(mode, "children", 3), count_work(mode, "children", 1000)
    assert many["units"] < few["units"] + RARE_UNITS
