"""Loads and stores are counted exactly, and all modes see the same allocations."""

import json
import os
import signal
from pathlib import Path

import pytest

import random_code
from harness import TESTS, TRACER, build, converse, finish, parse_reports, read_line, run, trace

PAGE = 4096
CPU_FEATURES = set(Path("/proc/cpuinfo").read_text().split())
STEST = TESTS / "workloads/stest.c"


def accesses(counts):
    return counts["loads"], counts["stores"]


def pages_of(process, site):
    """The loads and stores of each page on which `site` was accessed, by address."""
    return {
        int(page["address"], 16): accesses(page)
        for page in process["pages"]
        if any(process.sites[index] is site for index in page["sites"])
    }


def check_smoothing(process, rounds, extra_loads):
    site = process.site("main")
    assert accesses(site["totals"]) == (30714 * rounds + extra_loads, 20478 * rounds)
    assert site["totals"]["bytes_stored"] == 4 * 20478 * rounds
    pages = [counts for _, counts in sorted(pages_of(process, site).items())]
    assert pages[1:-1] == [(3072 * rounds, 2048 * rounds)] * 9


def test_stest():
    process = trace(build(STEST, "-O0"), 7).process
    check_smoothing(process, rounds=7, extra_loads=1)

    source = STEST.read_text().splitlines()
    by_line = {}
    for accessor in process["accessors"]:
        frame = process.frames[accessor["frame"]]
        if frame["function"] == "main" and "cell[k] =" in source[frame["line"] - 1]:
            loads, stores = by_line.get(frame["line"], (0, 0))
            by_line[frame["line"]] = loads + accessor["loads"], stores + accessor["stores"]
    assert [by_line[line] for line in sorted(by_line)] == [(0, 7 * 10240), (7 * 30714, 7 * 10238)]


def test_counts_survive_ctrl_c(tmp_path):
    output = tmp_path / "report.json"
    with converse(TRACER, "-o", output, build("endless_smoothing.c")) as tracer:
        tracer.stdin.write(b"\n\n")
        assert [read_line(tracer.stdout) for _ in range(3)] == ["ok round"] * 3
        os.killpg(tracer.pid, signal.SIGINT)
        assert finish(tracer) == 128 + signal.SIGINT
    process = parse_reports(output.read_text())[-1].process
    assert process["end"] == {"signal": signal.SIGINT}
    check_smoothing(process, rounds=3, extra_loads=0)


def check_against_oracle(*command):
    """The program's output and the counts on its arena are those that single-stepping gives."""
    stepped = run([build("oracle.c"), *command])
    assert stepped.status == 0, stepped.stdout
    *output, verdict = stepped.stdout.splitlines()
    expected = json.loads(verdict)
    assert expected["bytes_loaded"] > 0

    result = trace(*command)
    assert (result.status, result.stdout.splitlines()) == (0, output), result.stderr
    site = result.process.site("make_arena")
    arena, pages = int(result.stderr.split()[0], 16), pages_of(result.process, site)
    counted = [list(pages.get(arena + n * PAGE, (0, 0))) for n in range(len(expected["pages"]))]
    assert counted == expected["pages"]
    for total in "bytes_loaded", "bytes_stored":
        assert site["totals"][total] == expected[total]


@pytest.mark.parametrize(
    "group, feature",
    [(group, "sse2") for group in "integer locked string bits x87 sse libc".split()]
    + [("avx2", "avx2"), ("gather_avx2", "avx2")]
    + [("avx512", "avx512bw"), ("gather_avx512", "avx512vl")],
)
def test_counts_equal_single_stepping(group, feature):
    if feature not in CPU_FEATURES:
        pytest.skip(f"the processor lacks {feature}")
    check_against_oracle(build("access_mix.c"), group)


def random_program(seed, directory):
    source = directory / f"random{seed}.s"
    source.write_text(random_code.assembly(seed, "bmi2" in CPU_FEATURES))
    # Globals at low addresses are reached in another way.
    return build("random_driver.c", source, *(["-no-pie"] if seed % 2 == 0 else []))


@pytest.mark.parametrize(
    "seed", [1, 2, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 30))]
)
def test_random_code(seed, tmp_path):
    program = random_program(seed, tmp_path)
    check_against_oracle(program, "1")

    # Signals arrive at every point of the translated code, and change nothing.
    calm, stormy = trace(program, 5000), trace(program, 5000, "storm")
    assert calm.stdout == stormy.stdout == run([program, "5000"]).stdout
    assert calm.process.site("make_arena")["totals"] == stormy.process.site("make_arena")["totals"]


@pytest.mark.parametrize("arguments", [[1], [40, "storm"]], ids=["calm", "storm"])
def test_accesses_that_share_a_probe(arguments):
    result = trace(build("sliding_accesses.c"), *arguments)
    by_site, by_instruction = ([*map(int, line.split())] for line in result.stdout.splitlines())
    sites = [result.process.site(name) for name in ["first_site", "second_site"]]
    assert [count for site in sites for count in accesses(site["totals"])] == by_site
    frames = result.process.frames
    loads = [
        (int(frames[each["frame"]]["offset"], 16), each["loads"])
        for each in result.process["accessors"]
        if "sliding_accesses" in frames[each["frame"]]["module"]
    ]
    assert [count for _, count in sorted(loads)] == by_instruction


@pytest.mark.parametrize(
    "scenario",
    "contention short_lived_threads timer_storm resumed_faults bystanders far_branch".split(),
)
def test_known_counts(scenario):
    result = trace(build("known_counts.c"), scenario)
    process, updates = result.report.processes[0], int(result.stdout)
    site = process.site("make_counted")
    assert accesses(site["totals"]) == (updates, updates)
    assert list(pages_of(process, site).values()) == [(updates, updates)]


@pytest.mark.parametrize(
    "options, watched",
    [
        ("", "tiny below_page page huge"),
        ("--min-size 4k", "page huge"),
        ("--min-size 1M", "huge"),
        ("--watch make_*page", "below_page page"),
        ("--watch small_ones --watch make_huge", "tiny below_page huge"),
        ("--watch small_ones --min-size 3", "below_page"),
        ("--watch no_such_function", ""),
    ],
)
def test_filters(options, watched):
    process = trace(*options.split(), build("block_sizes.c")).process
    for name in "tiny below_page page huge".split():
        totals = process.site(f"make_{name}")["totals"]
        assert totals["allocations"] == 50
        # What was not measured is null, never 0.
        assert totals["stores"] == (100 if name in watched.split() else None)


@pytest.mark.parametrize(
    "source, arguments",
    [
        ("workloads/churn.c", ["3000", "1"]),
        ("workloads/cppmap.cpp", ["500"]),
        ("stress/exceptions.cc", []),
        ("stress/coroutines.c", []),
    ],
)
def test_modes_agree(source, arguments):
    def summary(mode):
        process = trace(build(TESTS / source), *arguments, mode=mode).process
        assert process["mode"] == mode
        assert process["coverage"]["truncated_stacks"] == 0
        assert (process["totals"]["loads"] is None) == (mode != "watch")
        totals = ["allocations", "frees", "bytes_allocated", "live_bytes"]
        return sorted(
            json.dumps([site["allocator"], site.frames, [site["totals"][key] for key in totals]])
            for site in process.sites
        )

    reference = summary("no-agent")
    assert reference
    assert summary("watch") == reference
    assert summary("breakpoint-only") == reference


def test_counts_survive_the_growth_of_the_code_cache():
    result = trace(build("rewriter.c"))
    parent, child = result.report.processes
    assert accesses(parent.site("make_counted")["totals"]) == (int(result.stdout),) * 2
    assert (parent.notes, child.notes, child["totals"]["allocations"]) == ([], [], 100)


def test_large_blocks_that_take_turns_at_one_address():
    process = trace("--allocator", "malloc=carve", build("large_blocks.c", "-w")).process
    assert accesses(process["totals"]) == (0, 3 * 2500 + 3 * 1250 + 4)
    assert accesses(process.site("second_site")["totals"]) == (0, 3 * 1250)
    assert accesses(process.site("use_pool")["totals"]) == (0, 4)
    pages = pages_of(process, process.site("second_site"))
    assert [*pages.values()] == [(0, 6)] * 101 + [(0, 7)] * 4 + [(0, 6)] * 1145
