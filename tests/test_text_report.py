"""What a person reads in the text report."""

import contextlib
import os
import pty
import re

import pytest

import harness
from harness import build, tracer


def section(report, title):
    return re.search(rf"^{title}.*\n((?:  .*\n)+)", report, re.MULTILINE)[1]


def test_the_answer_comes_first():
    report = tracer(build("leak_kinds.c")).stderr
    heading, verdict, *_ = lines = report.splitlines()
    assert "exited with 0" in heading
    assert "42.7 KiB lost in 9 blocks, 430 B indirectly lost in 3 blocks" in verdict
    assert len(lines) < 100
    leaks = section(report, "Leaks")
    assert re.match(
        r"  1\. 42\.7 KiB.*\n.*zeroed leak_kinds.c:\d+.*\n.*39\.1 KiB.*lose_last", leaks
    )
    assert "loser (" in leaks


def test_the_runtimes_blocks_make_no_noise():
    report = tracer("--top", 50, build("leak_kinds.cc")).stderr
    for noise in ["_IO_", "_dl_", "ld-linux", "__libc_start", "allocator::allocate"]:
        assert noise not in report


def test_headline_is_outside_wrappers():
    report = tracer("--top", 50, build("leak_kinds.c")).stderr
    assert re.search(r"  7 B +<1%  lose_copy leak_kinds.c:\d+ ← main", section(report, "Held at"))


def test_one_line_is_one_row_with_its_callers_beneath():
    first, *callers = section(tracer(build("twin_sites.c")).stderr, "Held at").splitlines()
    assert re.search(r"100%  make_row twin_sites.c:\d+", first)
    assert len({re.search(r"← main twin_sites.c:(\d+)$", row)[1] for row in callers}) == 3


def test_clean_run():
    report = tracer(build("fragmented.c")).stderr
    assert "No leaks" in report.splitlines()[1]
    assert "pin fragmented.c" in section(report, "Fragmentation")
    assert "pin fragmented.c" in section(report, "Allocated and never touched")


def test_missing_names_are_explained():
    hint = "Function names are missing in leak_kinds:"
    assert hint in section(tracer(build("leak_kinds.c", "-s")).stderr, "Coverage")
    assert hint not in tracer(build("leak_kinds.c")).stderr


def test_watch_that_matches_nothing_is_pointed_out():
    assert "no accesses: --watch" in tracer("--watch=typo", build("twin_sites.c")).stderr


def test_misuse_is_reported_although_the_allocator_aborts():
    report = tracer(build("misuse.cc"), "double-free").stderr
    assert "killed by SIGABRT" in report
    assert re.search(
        "Double free.*release_again.*first freed.*release.*allocated by malloc.*allocate",
        section(report, "Misuse"),
        re.DOTALL,
    )


def test_many_processes_stay_short():
    script = f"for i in $(seq 30); do /bin/true; done; {build('forked_holder.c')}"
    report = tracer("--breakpoint-only", "sh", "-c", script).stderr
    assert "200 B lost in 1 block" in report.splitlines()[1]
    assert "lose forked_holder.c" in report
    assert "no leaks" not in report.lower()
    assert len(report.splitlines()) < 120


@pytest.mark.parametrize("no_color, coloured", [("", True), ("1", False)])
def test_colour_on_a_terminal(no_color, coloured):
    master, terminal = pty.openpty()
    environment = {"NO_COLOR": no_color, "TERM": "xterm"}
    shown = b""
    with harness.start([harness.TRACER, "/bin/true"], environment, stderr=terminal):
        os.close(terminal)
        with contextlib.suppress(OSError):  # EIO, once the other side has closed.
            while data := os.read(master, 4096):
                shown += data
    os.close(master)
    assert b"No leaks" in shown
    assert bool(re.search(rb"\033\[[\d;]+m", shown)) == coloured
