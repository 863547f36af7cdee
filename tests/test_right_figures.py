"""No report shows a figure for a time, a line or a part of the heap that it does not belong to."""

import json
import re

import pytest

from harness import build, line_of, parse_reports, trace, tracer


def read(path, *arguments):
    return parse_reports(tracer("--read", path, "--format", "json", *arguments).stdout)


def page_data(*arguments):
    page = tracer("--format", "html", "-o", "-", *arguments).stdout
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page, re.S)[1])


def test_a_replayed_interim_report_has_no_counts_from_later(tmp_path):
    live = trace("--record", tmp_path / "run", build("quiet_reader.c")).process
    *interim, final = read(tmp_path / "run", "--interval", "100ms")
    assert final.process["totals"] == live["totals"] and live["totals"]["loads"] == 30001
    processes = [report.process for report in interim if report.processes]
    assert processes
    assert {(each["totals"]["loads"], each["leaks"]) for each in processes} == {(None, None)}


def test_replayed_counts_never_run_ahead_of_the_live_ones(tmp_path):
    live = trace("--record", tmp_path / "run", "--interval", "70ms", build("quiet_reader.c"))
    seen = [
        (r.process["end_ns"], r.process["totals"]["loads"]) for r in live.reports if r.processes
    ]
    replayed = [r.process for r in read(tmp_path / "run", "--interval", "20ms") if r.processes]
    assert len(replayed) > 1
    for process in replayed:
        earlier = [loads for time, loads in seen if time <= process["end_ns"]]
        assert process["totals"]["loads"] == (earlier[-1] if earlier else None)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    path = tmp_path_factory.mktemp("base") / "trace"
    tracer("--record", path, build("changed_function.c", "-O0"))
    return path


@pytest.mark.parametrize("flags, shift", [([], 0), (["-DSHIFT"], 500 - 7)])
def test_a_new_leak_is_blamed_on_its_own_line(base, flags, shift):
    program = build("changed_function.c", "-DLEAK", *flags)
    process = trace("--base", base, program).process
    (site,) = process.sites
    line = line_of("leak", "changed_function.c") + shift
    assert (site.frames[0]["line"], site["leaks"]["lost"]) == (line, {"blocks": 10, "bytes": 400})
    (accessor,) = process["accessors"]
    frame = process.frames[accessor["frame"]]
    assert (frame["function"], frame["line"], accessor["stores"]) == ("work", None, 10)
    text = tracer("--base", base, program).stderr
    assert set(re.findall(r"work changed_function.c:(\d+)", text)) == {str(line)}
    assert not re.search(r"\+0\b", text)


def test_calls_that_moved_to_other_lines_are_no_change(base):
    result = trace(
        "--base", base, "--fail-on=new-leak", build("changed_function.c", "-O0", "-DSPLIT")
    )
    assert (result.status, result.process.sites) == (0, [])


def test_an_unchecked_process_has_lost_nothing_since_the_base(base):
    data = page_data("--base", base, build("changed_function.c", "-static", "-s"))
    (process,) = data["processes"]
    assert "lost_bytes" in process["unmeasured"] and "lost_bytes" not in process
    assert not any("lost_bytes" in site for site in process["sites"])
    assert process["verdict"]["text"].startswith("Unknown")


@pytest.mark.parametrize("option", ["--watch=work", "--min-size=1k"])
def test_partial_counts_say_so_everywhere(option, tmp_path):
    text = tracer(
        option, "--record", tmp_path / "run", build("changed_function.c", "-DLEAK")
    ).stderr
    words = "only the accesses to the blocks that --watch or --min-size chose"
    assert words in text.splitlines()[2]
    process = read(tmp_path / "run")[-1].process
    assert process["coverage"]["selective"]
    for shown in [process, page_data("--read", tmp_path / "run")["processes"][0]]:
        scope = next(each for each in shown["findings"] if each["kind"] == "scope")
        assert scope["rows"][0]["title"].startswith(words)
