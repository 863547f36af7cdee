"""What happens to the target and the command when an output is read late or never."""

import contextlib
import os
import pty
import signal
import termios
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest
from harness import (
    MODES,
    TIMEOUT,
    TRACER,
    build,
    converse,
    finish,
    parse_reports,
    read_line,
    session_members,
    start,
    stat_fields,
    trace,
    tracer,
    tracers_of,
    wait_until,
    waits_on_futex,
)

BACKLOG = 32 << 20
# Traps are slow, so they need long lines to fill a backlog with the log.
LONG_NAME = "allocate_" + "round" * 200


@pytest.fixture
def report(tmp_path):
    return tmp_path / "report.json"


def build_chatterer(mode):
    return build("chatterer.c", *[f"-Dallocate_round={LONG_NAME}"] * (mode == "no-agent"))


@contextlib.contextmanager
def running(program):
    with converse(program, stderr=DEVNULL) as process:
        read_line(process.stdout)
        yield process


@pytest.fixture
def chatterer(mode):
    with running(build_chatterer(mode)) as process:
        yield process


def count_pairs(process):
    return sum(
        site["totals"]["allocations"]
        for site in process.sites
        if site.functions[0] in ("allocate_round", LONG_NAME)
    )


def ask(process):
    process.stdin.write(b"?")
    assert read_line(process.stdout) == "here"


def await_report(path):
    wait_until(lambda: path.read_bytes().endswith(b"\n"))
    return parse_reports(path.read_text())[-1].process


def stays_at_a_trap(pid):
    status = Path(f"/proc/{pid}/status")
    before = status.read_text()  # It counts the stops.
    time.sleep(0.05)
    return "(tracing stop)" in before and status.read_text() == before


def await_full_backlog(command, mode="watch"):
    """Until the launched program waits for the command, which holds as much as it will."""
    statm = Path(f"/proc/{command.pid}/statm")
    wait_until(lambda: int(statm.read_text().split()[1]) * 4096 > BACKLOG)
    waits = stays_at_a_trap if mode == "no-agent" else waits_on_futex
    wait_until(lambda: any(map(waits, filter(tracers_of, session_members(command.pid)))))


@contextlib.contextmanager
def launched(report, mode, *options):
    """Yields the command, whose log goes to a pipe that nobody reads."""
    reading, writing = os.pipe()
    outputs = ["-o", report, f"--log=/dev/fd/{writing}"]
    command = [TRACER, *MODES[mode], *options, *outputs, build_chatterer(mode)]
    with open(reading), open(writing, "w"):
        with converse(*command, stderr=DEVNULL, pass_fds=[writing]) as process:
            read_line(process.stdout)
            yield process


def test_attached_process_is_let_go_and_nothing_is_dropped(chatterer, mode, report):
    command = [TRACER, *MODES[mode], "-o", report, "--log=-", f"--attach={chatterer.pid}"]
    with start(command, stdout=PIPE, stderr=PIPE) as process:
        assert "nobody was reading standard output" in read_line(process.stderr)
        final = await_report(report)
        assert not tracers_of(chatterer.pid)
        ask(chatterer)
        log = process.communicate(timeout=TIMEOUT)[0]
    assert process.returncode == 0
    assert final["end"] == {"detached": True}
    assert any("nobody was reading" in note for note in final.notes)
    assert log.count(b" malloc(77) = ") == count_pairs(final)


def test_unread_trace_lets_an_attached_process_go_and_is_whole(report, tmp_path):
    options = ["--breakpoint-only", "-o", report, "--record=-"]
    with running(build("chatterer.c", "-DNOISY")) as target:
        with start([TRACER, *options, f"-p{target.pid}"], stdout=PIPE, stderr=PIPE) as process:
            assert "nobody was reading standard output" in read_line(process.stderr)
            final = await_report(report)
            assert not tracers_of(target.pid)
            ask(target)
            recorded = process.communicate(timeout=TIMEOUT)[0]
    assert process.returncode == 0 and len(recorded) >= BACKLOG
    (tmp_path / "run").write_bytes(recorded)
    assert trace("--read", tmp_path / "run").process == final


@pytest.mark.parametrize("mode", ["watch", "breakpoint-only"])
def test_memory_is_bounded_when_the_target_outruns_the_log(chatterer, mode, report):
    options = [*MODES[mode], "-o", report, "--interval=10ms", "--duration=500ms"]
    options.append(f"--log={report.with_name('log')}")

    def has_ended(process):
        resident_pages = int(stat_fields(process.pid)[21])
        assert resident_pages * os.sysconf("SC_PAGE_SIZE") < 1 << 30
        return process.poll() is not None

    for _ in range(4):
        with start([TRACER, *options, f"--attach={chatterer.pid}"]) as process:
            wait_until(lambda: has_ended(process))
        assert process.returncode == 0
        assert parse_reports(report.read_text())[-1].process["end"] == {"detached": True}


def test_stopped_terminal_holds_up_nothing(chatterer, mode, tmp_path):
    master, terminal = pty.openpty()
    termios.tcflow(terminal, termios.TCOOFF)
    log = tmp_path / "log"
    options = [*MODES[mode], f"--log={log}", "--interval=10ms", "--duration=500ms"]
    with open(master, "rb", buffering=0) as screen, open(terminal, "w"):
        with start([TRACER, *options, f"--attach={chatterer.pid}"], stderr=terminal):
            wait_until(lambda: log.exists() and log.stat().st_size)
            wait_until(lambda: not tracers_of(chatterer.pid))
            ask(chatterer)
            termios.tcflow(terminal, termios.TCOON)
            while ") detached after" not in read_line(screen):
                continue


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["command", "group"])
def test_signal_ends_a_waiting_program_and_then_the_command(mode, send, report):
    with launched(report, mode) as process:
        await_full_backlog(process, mode)
        send(process.pid, signal.SIGTERM)
        assert await_report(report)["end"] == {"signal": signal.SIGTERM}
        process.send_signal(signal.SIGINT)
        assert finish(process) == -signal.SIGINT


def test_duration_frees_a_waiting_program_and_completes_the_trace(report, tmp_path):
    with launched(report, "watch", "--duration=1s", "--record", tmp_path / "run") as process:
        final = await_report(report)
        assert final["end"] == {"detached": True}
        ask(process)
        assert trace("--read", tmp_path / "run").process == final


def test_program_goes_on_when_a_late_reader_comes(mode, report):
    pairs = 40_000 if mode == "no-agent" else 500_000
    command = [TRACER, *MODES[mode], "--log=-", "-o", report, build_chatterer(mode), str(pairs)]
    with start(command, stdout=PIPE, stderr=DEVNULL) as process:
        await_full_backlog(process, mode)
        log = process.communicate(timeout=TIMEOUT)[0]
    assert process.returncode == 0
    assert log.count(b" malloc(77) = ") == pairs


def test_lines_stay_whole_and_in_order_beside_the_programs_own():
    result = tracer("--log", "--format=json", build("chatterer.c"), 200_000)
    *lines, last = result.stderr.splitlines()
    times = [float(line.partition(" pid=")[0]) for line in lines if line != "round"]
    assert lines.count("round") == 200
    assert times == sorted(times)
    assert parse_reports(last)[0].process["end"] == {"exit_code": 0}
