"""Leak checks that let a large process run on, through a copy, and --no-leak-check."""

import contextlib
import os
import random
import signal
import time
from pathlib import Path
from subprocess import DEVNULL

import pytest
from harness import (
    MODES,
    TRACER,
    assert_refused,
    build,
    converse,
    finish,
    parse_reports,
    read_line,
    start,
    stat_fields,
    trace,
    tracer,
    tracers_of,
    wait_until,
)


def children_of(pid):
    """The state of each child, by its id."""
    children = {}
    for other in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            state, parent, *_ = stat_fields(other)
            if int(parent) == pid:
                children[int(other)] = state
    return children


def ask(service):
    service.stdin.write(b"\n")
    assert read_line(service.stdout) == "ok"


@contextlib.contextmanager
def watched(report, mode, *arguments):
    """A service, and a tracer that has made a first report of it."""
    with converse(build("large_service.c"), *arguments) as service:
        read_line(service.stdout)
        options = ["-p", str(service.pid), "--interval=30ms", "-o", report]
        with start([TRACER, *MODES[mode], *options], stderr=DEVNULL) as command:
            wait_until(lambda: report.exists() and report.read_text())
            yield service, command


def check_verdicts(service, command, report):
    """Ends the trace, and checks every report that was made since the block was lost."""
    ask(service)
    before = report.read_text().count("\n") + 2
    wait_until(lambda: report.read_text().count("\n") > before + 3)
    command.send_signal(signal.SIGINT)
    assert finish(command) == 0
    assert children_of(service.pid) == {} and not tracers_of(service.pid)
    ask(service)
    for each in parse_reports(report.read_text())[before:]:
        process = each.process
        assert process["leaks"]["lost"] == {"blocks": 1, "bytes": 100}
        assert process.site("hide")["leaks"]["reachable"] == {"blocks": 1, "bytes": 200}
        assert process["memory"]["rss"]["live"] == pytest.approx(40 << 20, rel=0.03)


def test_process_runs_on_while_its_copy_is_checked(mode, tmp_path):
    with watched(tmp_path / "report.json", mode) as (service, command):
        # With the command stopped, a copy stays until we have looked.
        def stop_at_a_copy():
            command.send_signal(signal.SIGCONT)
            time.sleep(0.003)
            command.send_signal(signal.SIGSTOP)
            return [pid for pid in children_of(service.pid) if is_held(pid)]

        wait_until(stop_at_a_copy)
        ask(service)
        command.send_signal(signal.SIGCONT)
        check_verdicts(service, command, tmp_path / "report.json")


def is_held(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/oom_score_adj").read_text() == "1000\n"


@pytest.mark.parametrize("where", ["shared", "dontfork", "wipeonfork", "locked"])
def test_pointer_that_a_copy_would_miss(where, tmp_path):
    with watched(tmp_path / "report.json", "breakpoint-only", where) as (service, command):
        check_verdicts(service, command, tmp_path / "report.json")


def kill_at_a_copy(victim, mode, report):
    with watched(report, mode) as (service, command):
        (supervisor,) = tracers_of(service.pid)
        wait_until(lambda: children_of(service.pid))
        time.sleep(random.choice([0, 0.002, 0.02]) * random.random())
        os.kill(supervisor if victim == "supervisor" else command.pid, signal.SIGKILL)
        wait_until(lambda: not tracers_of(service.pid))
        # Only a supervisor can have the process reap a copy.
        left = {"Z"} if victim == "supervisor" else set()
        wait_until(lambda: set(children_of(service.pid).values()) <= left)
        ask(service)


@pytest.mark.parametrize("victim", ["supervisor", "command"])
@pytest.mark.parametrize("rounds", [2, pytest.param(40, marks=pytest.mark.full)])
def test_copy_never_runs_when_the_tracer_is_killed(victim, rounds, tmp_path):
    for number in range(rounds):
        mode = ["watch", "breakpoint-only"][number % 2]
        kill_at_a_copy(victim, mode, tmp_path / f"{number}.json")


def test_no_leak_check(mode, tmp_path):
    result = trace("--no-leak-check", "--record", tmp_path / "run", build("call_mix.c"), mode=mode)
    process = result.report.processes[0]
    assert process["leaks"] is None and process["memory"]["rss"]["total"] > 0
    assert process.site("lose")["totals"]["live_bytes"] == 505
    assert result.report["verdict"]["text"].startswith("Not checked for leaks (--no-leak-check)")
    assert tracer("--read", tmp_path / "run", "--leak-exit-code=9").status == 125


@pytest.mark.parametrize("gate", ["--leak-exit-code=9", "--fail-on=leak"])
def test_no_leak_check_cannot_gate_on_leaks(gate):
    assert_refused(tracer("--no-leak-check", gate, "true"), "--no-leak-check")
