"""Temporaries, sizes, lifetimes, cold bytes and blocks that are never read."""

import re

import pytest

from harness import MODES, build, parse_reports, trace, tracer
from test_text_report import section


def site(process, function, allocator="malloc"):
    (found,) = [
        s for s in process.sites if (s.functions[0], s["allocator"]) == (function, allocator)
    ]
    return found


@pytest.mark.parametrize("mode", MODES)
def test_temporaries_sizes_and_lifetimes(mode):
    process = trace(build("habits.c"), mode=mode).process
    expected = {"scratch": 1000, "pairs": 100, "varied": 0, "interleaved": 1}
    assert {name: site(process, name)["temporaries"] for name in expected} == expected
    assert site(process, "scratch")["sizes"] == {"min": 48, "median": 48, "max": 48}
    sizes, lifetimes = (site(process, "varied")[key] for key in ["sizes", "lifetimes_ns"])
    assert (sizes["min"], sizes["max"]) == (20, 1 << 20) and 20 <= sizes["median"] <= 33
    whole_run = process["end_ns"] - process["start_ns"]
    assert 49e6 < lifetimes["min"] <= lifetimes["median"] <= lifetimes["max"] < whole_run
    assert site(process, "varied", "calloc")["lifetimes_ns"] is None
    assert (process.site("sparse")["cold_bytes"] is None) == (mode != "watch")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("habits") / "run"
    return path, trace("--record", path, "--log=" + str(path) + ".log", build("habits.c")).process


def test_lifetimes_agree_with_the_log(run):
    path, process = run
    births, lifetimes = {}, []
    for line in path.with_suffix(".log").read_text().splitlines():
        time = round(float(line.split()[0]) * 1e6) * 1000
        if made := re.search(r"malloc\(\d+\) = (\w+) at (pairs|varied) ", line):
            births[made[1]] = made[2], time
        elif (freed := re.search(r"free\((\w+)\)", line)) and freed[1] in births:
            function, birth = births.pop(freed[1])
            lifetimes.append((function, time - birth))
    for function in ["pairs", "varied"]:
        exact = sorted(lifetime for name, lifetime in lifetimes if name == function)
        given = site(process, function)["lifetimes_ns"]
        assert (given["min"], given["max"]) == (exact[0], exact[-1])
        median = exact[(len(exact) - 1) // 2]
        assert median / 1.5 <= given["median"] <= median * 1.5


def test_a_trace_gives_the_same(run):
    (replayed,) = parse_reports(tracer("--read", run[0], "--format=json").stdout)
    assert replayed.process["sites"] == run[1]["sites"]


def test_the_text_says_it(run):
    report = tracer("--read", run[0], "--top=3").stdout
    first, habits, *_ = section(report, "Temporaries: 1,10. blocks").splitlines()
    assert re.match(r" +1,000 +\d+%  scratch habits.c", first)
    assert "48 B each; typical lifetime " in habits
    assert "20 B to 1.00 MiB, typically 24 B" in section(report, "Most allocations")
    assert re.match(r" +192 KiB  of 256 KiB  sparse habits.c", section(report, "Cold memory"))
    assert re.findall(r"(\w+) habits.c:\d+ ←", section(report, "Written but")) == ["write_only"]


def test_cold_bytes(run):
    assert run[1].site("sparse")["cold_bytes"] == 48 * 4096
    assert site(run[1], "varied", "calloc")["cold_bytes"] == 1
    assert site(run[1], "scratch")["cold_bytes"] == 0


def test_the_pages_of_one_block_are_listed_in_order(run):
    report = tracer("--read", run[0], "--pages", "--focus=sparse").stdout
    rows = section(report, "Pages in order").splitlines()
    pages = [re.match(r" +(\d+) loads? +(\d+) stores? +(0x\w+) ", row) for row in rows[::2]]
    start = int(pages[0][3], 16)
    listed = [(int(page[1]), int(page[2]), int(page[3], 16) - start) for page in pages]
    assert listed == [(number + 1, number + 1, number * 8192) for number in range(16)]
    assert all(row.endswith("… 1 page") for row in rows[1::2])
