"""Programs and surroundings in which tracing could crash, hang or slow a correct target."""

import contextlib
import os
import random
import resource
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

from disturbances import await_tracing, plant_old_report
from harness import (
    MODES,
    TIMEOUT,
    TRACER,
    UNPRIVILEGED,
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
    tracers_of,
    wait_until,
)
from stress_programs import UNSUPPORTED

agent_modes = pytest.mark.parametrize("mode", ["watch", "breakpoint-only"])


def assert_clean(process, allocations, function):
    """Traced to the end, with this many allocations under `function`, and nothing to report."""
    sites = process.sites_in(function)
    assert sum(site["totals"]["allocations"] for site in sites) == allocations
    assert [note for note in process.notes if "since the attach" not in note] == []
    assert process["misuses"] == []
    assert process["leaks"]["lost"]["blocks"] == 0


def supported(*argv):
    result = run(argv)
    if result.status == UNSUPPORTED:
        pytest.skip(result.stdout.strip())
    return argv


class Attachment:
    """A tracer that has its process in hand."""

    def __init__(self, process, report):
        self.process, self.report = process, report
        await_tracing(process, report)

    def result(self):
        assert finish(self.process) == 0
        return parse_reports(self.report.read_text())[-1].processes[0]

    def detach(self):
        self.process.send_signal(signal.SIGINT)
        return self.result()


@pytest.fixture
def attach(mode, tmp_path):
    def begin(target, *options):
        report = tmp_path / "report.json"
        plant_old_report(report)
        command = [TRACER, *MODES[mode], "-o", report, *options, f"--attach={target.pid}"]
        return Attachment(stack.enter_context(start(command, stderr=subprocess.DEVNULL)), report)

    with contextlib.ExitStack() as stack:
        yield begin


def ask(target, text):
    target.stdin.write(f"{text}\n".encode())
    assert read_line(target.stdout) == text


def assert_ends_well(target):
    assert target.communicate(timeout=TIMEOUT)[0].startswith(b"ok ")
    assert target.returncode == 0


def test_new_threads_on_the_stacks_of_joined_ones(mode):
    items = 5 if mode == "no-agent" else 1000
    result = trace(build("short_threads.c"), items, mode=mode)
    assert (result.stdout, result.status) == ("ok short_threads\n", 0)
    assert_clean(result.process, 400 * (items + 1), "produce")


def test_attach_beside_an_io_uring_worker(attach):
    with converse(*supported(build("io_uring_user.c"), "worker")) as target:
        read_line(target.stdout)
        assert len(os.listdir(f"/proc/{target.pid}/task")) == 2
        tracer = attach(target)
        for _ in range(3):
            ask(target, "")
        assert_clean(tracer.detach(), 3, "answer_lines")
        assert_ends_well(target)


@pytest.mark.parametrize("call", ["wait", "aio"])
def test_timeout_expires_under_frequent_reports(mode, call):
    result = trace("--interval=20ms", *supported(build("io_uring_user.c"), call), mode=mode)
    assert (result.stdout, result.status) == ("ok io_uring_user\n", 0)
    assert result.process["end"] == {"exit_code": 0}


@pytest.mark.parametrize("allocator", [[], ["malloc"]], ids=["own code", "malloc"])
def test_attach_beside_uprobes(attach, mode, allocator):
    with converse(*supported(build("uprobed.c"), *allocator), env={"AWAIT_TRACER": "1"}) as target:
        read_line(target.stdout)
        tracer = attach(target)
        assert_ends_well(target)
        process = tracer.result()
    if mode == "no-agent" and allocator:
        assert any("breakpoint could not be set" in note for note in process.notes)
    else:
        assert_clean(process, 30, "probed")


def test_detach_after_the_main_thread_has_exited(attach):
    with converse(build("line_server.c")) as target:
        ask(target, "")
        tracer = attach(target)
        ask(target, "e")
        assert_clean(tracer.detach(), 2, "serve")
        ask(target, "")
        assert_ends_well(target)


def put_to_sleep(target):
    ask(target, "v")
    wait_until(lambda: stat_fields(target.pid)[0] == "D")


def test_others_run_while_an_attach_waits_for_a_sleeper(mode):
    with converse(build("line_server.c")) as target:
        put_to_sleep(target)
        command = [TRACER, *MODES[mode], "--duration=10ms", f"--attach={target.pid}"]
        with start(command, stderr=subprocess.DEVNULL) as tracer:
            wait_until(lambda: tracers_of(target.pid))
            time.sleep(0.05)
            ask(target, "")
            ask(target, "w")
            assert finish(tracer) == 0
        assert_ends_well(target)


@pytest.mark.full
def test_attach_gives_up_on_a_sleeper(mode):
    with converse(build("line_server.c")) as target:
        put_to_sleep(target)
        assert_refused(trace(f"--attach={target.pid}", mode=mode), "sleeps in the kernel")
        ask(target, "w")
        assert_ends_well(target)


@pytest.mark.full
def test_detach_gives_up_on_a_sleeper(attach):
    with converse(build("line_server.c")) as target:
        ask(target, "")
        tracer = attach(target)
        put_to_sleep(target)
        assert any("could not be stopped" in note for note in tracer.detach().notes)
        ask(target, "w")
        ask(target, "e")
        assert_ends_well(target)


@agent_modes
def test_supervisor_killed_in_a_flood_of_signals(attach):
    for _ in range(8):
        with converse(build("line_server.c")) as target:
            ask(target, "")
            tracer = attach(target)
            target.stdin.write(b"t")
            read_line(target.stdout)
            time.sleep(0.02 * random.random())
            os.kill(*tracers_of(target.pid), signal.SIGKILL)
            output = target.communicate(timeout=TIMEOUT)[0]
            assert (output, target.returncode) == (b"tok line_server\n", 0)
            assert finish(tracer.process) == 125


def usual_lock_limit():
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (8 << 20, 8 << 20))


ONE_ARENA = {"MALLOC_ARENA_MAX": "1"}
SLACK_KIB = 64  # Stacks and arguments vary, and a patch has a page near its module.


@pytest.mark.parametrize("user", [{}, UNPRIVILEGED], ids=["same user", "unprivileged"])
def test_mlockall_locks_only_the_program(mode, user, publish):
    program = publish(build("locked_memory.c"))
    options = {"env": ONE_ARENA, "preexec_fn": usual_lock_limit, **user}
    report = program.with_name("report.json")
    traced = run([publish(TRACER), *MODES[mode], "-o", report, program], **options)
    assert traced.status == 0, traced
    assert abs(int(traced.stdout) - int(run([program], **options).stdout)) <= SLACK_KIB
    assert_clean(parse_reports(report.read_text())[-1].process, 8, "work")


def test_attach_adds_no_locked_memory(attach):
    program = build("locked_memory.c")
    with converse(program, env={"AWAIT_TRACER": "1", **ONE_ARENA}) as target:
        read_line(target.stdout)
        tracer = attach(target)
        locked = int(target.communicate(timeout=TIMEOUT)[0])
        assert_clean(tracer.result(), 8, "work")
    assert abs(locked - int(run([program], env=ONE_ARENA).stdout)) <= SLACK_KIB


def test_small_stack_limit(mode, tmp_path):
    report = tmp_path / "report.json"
    command = shlex.join(map(str, [TRACER, *MODES[mode], "-o", report, "bash", "-c", "ulimit -s"]))
    result = run(["sh", "-c", f"ulimit -s 128 && exec {command}"])
    assert (result.stdout, result.status) == ("128\n", 0), result.stderr
    process = parse_reports(report.read_text())[-1].process
    assert process["end"] == {"exit_code": 0}
    assert process["totals"]["allocations"] > 0


def test_proc_of_another_pid_namespace(mode, tmp_path):
    """Both namespaces are the test's own, so that a wrong write could reach nothing else."""
    outer = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if run([*outer, "true"]).status != 0:
        pytest.skip("pid namespaces are not allowed")
    ran = tmp_path / "ran"
    inner = ["unshare", "--pid", "--fork", TRACER, *MODES[mode], "touch", ran]
    assert_refused(run([*outer, *inner]), "another pid namespace", "--mount-proc")
    assert not Path(ran).exists()
