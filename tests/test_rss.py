"""Where the RSS is: its parts, the program's own mappings, and the verdicts on them."""

import contextlib
import re
import signal
import sys
from pathlib import Path
from subprocess import DEVNULL

import pytest
from harness import (
    MODES,
    PROGRAMS,
    TESTS,
    TRACER,
    build,
    converse,
    finish,
    parse_reports,
    read_line,
    start,
    trace,
    tracer,
    wait_until,
)

MIB = 1 << 20
PAGE = 4096
MADE = {"live": 48 * MIB, "free": 40 * MIB, "mapped": 24 * MIB, "stacks": 32 * MIB}
FIRST_SCREEN = 24


def resident(pid):
    return int(re.search(r"Rss: *(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) * 1024


def mappings_by_function(process):
    return {process.frames[each["stack"][0]]["function"]: each for each in process["mappings"]}


def first_screen(*arguments):
    result = tracer(*arguments)
    return "\n".join((result.stdout + result.stderr).splitlines()[:FIRST_SCREEN])


def assert_all_parts(memory):
    parts = dict(memory["rss"])
    assert parts.pop("total") == sum(parts.values())
    assert {name: parts[name] for name in MADE} == pytest.approx(MADE, rel=0.03)
    assert 16 * MIB < parts["files"] < 20 * MIB  # With the C library.
    assert parts["other"] < MIB / 2
    assert memory["resident_bytes"] == pytest.approx(MADE["live"] + MADE["free"], rel=0.03)


def test_parts_of_a_launched_program(mode, tmp_path):
    live = trace("--record", tmp_path / "run", build("rss_parts.c"), mode=mode)
    memory = live.process["memory"]
    assert_all_parts(memory)
    assert 0 < memory["rss_at_start"] < MIB and memory["older_heap_bytes"] == 0
    (table,) = live.process["mappings"]
    assert table["live_bytes"] == 88 * MIB
    assert table["resident_bytes"] == pytest.approx(24 * MIB, rel=0.01)
    assert trace("--read", tmp_path / "run").report == live.report


@pytest.mark.parametrize("options", [[], ["--no-leak-check"]])
def test_parts_after_an_attach(mode, options):
    with converse(build("rss_parts.c")) as service:
        read_line(service.stdout)
        untraced = resident(service.pid)
        process = trace("-p", service.pid, "--duration=50ms", *options, mode=mode).process
    memory = process["memory"]
    assert_all_parts(memory)
    assert memory["rss"] == pytest.approx(memory["rss_parts_at_start"], abs=MIB)
    assert memory["rss"]["total"] == pytest.approx(untraced, abs=MIB)
    assert memory["rss_at_start"] == pytest.approx(untraced, abs=3 * MIB)
    assert memory["older_heap_bytes"] == memory["rss"]["live"]


def test_each_way_of_mapping(mode):
    process = trace(build("own_mappings.c"), mode=mode).process
    found = mappings_by_function(process)
    sizes = {
        name: (each["calls"], each["live_bytes"] / PAGE, each["resident_bytes"] / PAGE)
        for name, each in found.items()
    }
    assert sizes == {
        "with_a_hole": (1, 8, 8),
        "given_back": (3, 0, 0),
        "before_growth": (1, 0, 0),
        "grown": (1, 3000, pytest.approx(2500, abs=512)),  # A huge page may round it up.
        "by_number": (1, 5, 1),
        "by_break": (1, 8, 3),
        "reserved": (1, (1 << 40) / PAGE, 0),
    }
    assert process["totals"]["bytes_allocated"] < 2 * MIB
    if mode != "watch":
        assert {(each["stores"], each["pages"]) for each in found.values()} == {(None, None)}
        return
    stores = {"with_a_hole": 10, "given_back": 3, "before_growth": 2, "grown": 2500}
    stores |= {"by_number": 1, "by_break": 3, "reserved": None}
    assert {name: each["stores"] for name, each in found.items()} == stores
    pages = found["with_a_hole"]["pages"]
    assert [(page["loads"], page["stores"]) for page in pages] == [(7, 1)] + [(0, 1)] * 9
    assert process["totals"]["stores"] < 100


def test_forked_child_starts_with_its_parent_s_memory():
    script = "import os; data = b'x' * (40 << 20); os.fork() or os._exit(0); os.wait()"
    report = trace(sys.executable, "-S", "-c", script, mode="breakpoint-only").report
    memory = report.processes[1]["memory"]
    assert memory["older_heap_bytes"] == pytest.approx(40 * MIB, rel=0.03)
    assert memory["rss_at_start"] == pytest.approx(memory["rss"]["total"], rel=0.15)
    assert "RSS grew" not in report.processes[1]["verdict"]["text"]


def test_rss_was_not_measured_in_version_1():
    process = trace("--read", TESTS / "data/version-1/attached.trace").process
    memory = process["memory"]
    assert (memory["rss"], memory["rss_at_start"], process["mappings"]) == (None, None, None)


def test_verdict_names_the_stack_that_mapped_the_growth():
    screen = first_screen("--breakpoint-only", build("rss_parts.c"), "mappings")
    assert re.search(r"verdict +RSS grew by 6\d\.\d MiB: 64.0 MiB mapped .* by map_table", screen)


# The smaller chunks stay in fast bins.
@pytest.mark.parametrize("size", [64, 32 << 10])
@pytest.mark.parametrize("attach", [False, True])
def test_idle_arenas_are_named_with_their_cure(size, attach):
    command = [build("rss_parts.c"), "arenas", str(size)]
    with contextlib.ExitStack() as stack:
        if attach:
            service = stack.enter_context(converse(*command))
            read_line(service.stdout)
            command = ["-p", service.pid, "--duration=50ms"]
        screen = first_screen("--breakpoint-only", *command)
    assert re.search(r"verdict +[678]\d\.\d MiB of the RSS is free .* in 8 arenas", screen)
    assert "MALLOC_ARENA_MAX" in screen and "malloc_trim" in screen
    assert attach or re.search(r"pinned below the blocks of +pin rss_parts.c", screen)


def trace_python_service(mode, request, tmp_path, allocator="pymalloc"):
    """The last report of a service that was attached to, and then served one request."""
    report, recorded = tmp_path / "report.json", tmp_path / "run"
    environment = {"PYTHONMALLOC": allocator}
    with converse(sys.executable, PROGRAMS / "growing_service.py", env=environment) as service:
        read_line(service.stdout)
        options = ["-p", str(service.pid), "-o", report, "--record", recorded, "--interval=100ms"]
        with start([TRACER, *MODES[mode], *options], stderr=DEVNULL) as command:
            wait_until(lambda: report.exists() and report.read_text())
            service.stdin.write(request + b"\n")
            read_line(service.stdout)
            command.send_signal(signal.SIGINT)
            assert finish(command) == 0
    return parse_reports(report.read_text())[-1]


@pytest.mark.parametrize(
    "shape, variable, allocator",
    [
        (b"list", "sessions", "pymalloc"),
        (b"list", "sessions", "malloc"),
        (b"chain", "newest", "pymalloc"),
    ],
)
def test_python_variable_that_holds_the_growth(shape, variable, allocator, tmp_path):
    final = trace_python_service("breakpoint-only", shape, tmp_path, allocator)
    held = {
        root["name"]: root["held_bytes"] + root["mapped_bytes"] for root in final.process["roots"]
    }
    assert held[f"__main__.{variable}"] > max(20 * MIB, 0.95 * sum(held.values())), held
    assert final.process["leaks"]["lost"]["blocks"] == 0
    if allocator == "pymalloc":
        assert f"outside malloc, held by __main__.{variable}," in final["verdict"]["text"]


@pytest.mark.parametrize("mode", ["watch", "breakpoint-only"])
def test_growing_python_service(mode, tmp_path):
    recorded = tmp_path / "run"
    final = trace_python_service(mode, b"list", tmp_path)
    memory = final.process["memory"]
    growth = memory["rss"]["total"] - memory["rss_at_start"]
    mapped = sum(each["resident_bytes"] for each in final.process["mappings"])
    assert growth > 20 * MIB and mapped == pytest.approx(growth, rel=0.15)
    assert re.search(r"RSS grew by .* mapped outside malloc, .*by .*Py", final["verdict"]["text"])
    gated = tracer("--read", recorded, "--fail-on", "growth")
    assert gated.status == 23 and "grew since the attach. RSS grew by" in gated.stderr
