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
    run,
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
def watched(report, mode, *arguments, wrapper=()):
    """A service, and a tracer that has made a first report of it, run by the command `wrapper`."""
    with converse(build("large_service.c"), *arguments) as service:
        if read_line(service.stdout) == "unsupported":
            pytest.skip(f"we may not set up {arguments}")
        options = ["-p", str(service.pid), "--interval=30ms", "-o", report]
        with start([*wrapper, TRACER, *MODES[mode], *options], stderr=DEVNULL) as command:
            wait_until(lambda: command.poll() is not None or report.exists() and report.read_text())
            assert command.poll() is None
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


@pytest.mark.parametrize("where", ["shared", "dontfork", "wipeonfork"])
def test_pointer_that_a_copy_would_miss(where, tmp_path):
    with watched(tmp_path / "report.json", "breakpoint-only", where) as (service, command):
        check_verdicts(service, command, tmp_path / "report.json")


def is_copied(tmp_path, *arguments, wrapper=()):
    """Whether a service's leak checks, which must be right and harmless, were of copies."""
    report = tmp_path / "report.json"
    if wrapper and run([*wrapper, "true"]).status:
        pytest.skip(f"we may not run {wrapper[0]}")
    with watched(report, "breakpoint-only", *arguments, wrapper=wrapper) as (service, command):
        check_verdicts(service, command, report)
        service.stdin.write(b"?")
        return read_line(service.stdout) == "copied"


@pytest.mark.parametrize("obstacle", ["userfaultfd", "pid_namespace", "locked"])
def test_no_copy_where_a_fork_would_harm(obstacle, tmp_path):
    assert not is_copied(tmp_path, obstacle)


def test_no_copy_past_a_seccomp_filter_that_cannot_be_suspended(tmp_path):
    wrapper = ["setpriv", "--bounding-set=-sys_admin", "sh", "-c", 'exec "$0" "$@" --force']
    assert not is_copied(tmp_path, "seccomp", wrapper=wrapper)


def test_a_seccomp_filter_is_suspended_for_the_copy(tmp_path):
    if "Seccomp:\t0" not in Path("/proc/self/status").read_text():
        pytest.skip("a tracer under a filter may suspend none")
    assert is_copied(tmp_path, "seccomp", wrapper=["unshare", "--mount"])


@pytest.mark.parametrize("room, fits", [(45 << 20, False), (70 << 20, True)])
def test_a_copy_must_fit_the_cgroup(room, fits, tmp_path):
    """The tracer alone sees a made-up hierarchy, of both versions."""
    usage = 50 << 20
    for name, value in [
        ("memory/memory.limit_in_bytes", usage + room),
        ("memory/memory.usage_in_bytes", usage),
        ("cgroup.controllers", "memory"),
        ("memory.max", usage + room),
        ("memory.current", usage),
    ]:
        path = tmp_path / "cgroup" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{value}\n")
    script = 'mount --bind "$0" /sys/fs/cgroup && exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-c", script, tmp_path / "cgroup"]
    assert is_copied(tmp_path, wrapper=wrapper) == fits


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
