"""Heat ranks fairly, and is followed over time."""

import re
import signal
import time

import pytest

from harness import TRACER, build, converse, finish, parse_reports, read_line, start, trace, tracer
from harness import tracers_of, wait_until

SIZE = 1 << 20  # In filled.c.


def rows_of(process, kind):
    (section,) = [each for each in process["findings"] if each["kind"] == kind]
    return section["rows"]


def test_string_instructions_do_not_invert_rankings():
    process = trace(build("filled.c")).process
    once, often = process.site("fill_once"), process.site("fill_often")
    assert (once["totals"]["stores"], often["totals"]["stores"]) == (SIZE, 10 * SIZE // 16)
    assert often["heat_discount"] == 0
    assert SIZE - once["heat_discount"] == pytest.approx(SIZE // 32, abs=1)
    for kind in "pages", "accessed", "accessors":
        assert process.frames[rows_of(process, kind)[0]["path"][0]]["function"] == "fill_often"


def touch(program, pages):
    program.stdin.write(b"%d\n" % pages)
    assert read_line(program.stdout) == "ok"


def record_phases(path):
    """The program fills its block, and then keeps to 1,000 of its pages and at last to 10."""
    command = [TRACER, "--record", path, "-o", path.with_suffix(".json"), build("phases.c")]
    with converse(*command) as program:
        read_line(program.stdout)
        for pages in 1000, 10:
            # A phase must outlast several spans, and those grow with the length of the run.
            end = time.monotonic() + 1
            while time.monotonic() < end:
                touch(program, pages)
                time.sleep(0.002)
        program.stdin.close()
        assert finish(program) == 0
    return parse_reports(path.with_suffix(".json").read_text())[-1].process


def test_the_working_set_follows_the_phases(tmp_path):
    process = record_phases(tmp_path / "run.trace")
    spans = process["working_set"]
    times, pages = ([span[key] for span in spans] for key in ("time_ns", "pages"))
    assert times == sorted(times) and times[-1] <= process["end_ns"] and len(spans) <= 49
    # The C library's buffers take up to three pages more.
    phases = [count for each in pages for count in (1000, 10) if 0 <= each - count <= 3]
    assert phases == sorted(phases, reverse=True) and set(phases) == {1000, 10}
    assert trace("--read", tmp_path / "run.trace").process["working_set"] == spans
    assert "working set: median" in tracer("--read", tmp_path / "run.trace").stdout


def test_no_working_set_without_counts():
    assert trace(build("filled.c"), mode="breakpoint-only").process["working_set"] is None


def test_the_touched_share_after_an_attach(tmp_path):
    report = tmp_path / "report.txt"
    with converse(build("phases.c")) as program:
        read_line(program.stdout)
        with start([TRACER, "-p", str(program.pid), "-o", report, "--interval", "50ms"]) as command:
            wait_until(lambda: tracers_of(program.pid) and report.exists() and report.read_text())
            touch(program, 1024)
            command.send_signal(signal.SIGINT)
            finish(command)
    last = re.findall(r"touched +(\S+) of the resident heap .*: (.*) of (.*)", report.read_text())[
        -1
    ]
    assert last[0] == "25%" and last[1].startswith("4.0") and last[2].startswith("16.")
