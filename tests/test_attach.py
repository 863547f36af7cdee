"""Attaching to a running process, and leaving it as it was whatever happens to the tracer."""

import contextlib
import itertools
import os
import random
import re
import select
import signal
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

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
    session_members,
    start,
    stat_fields,
    trace,
    tracer,
    tracers_of,
    wait_until,
    waits_on_futex,
)

full = pytest.mark.full


class Service:
    """A running tests/programs/service.c."""

    def __init__(self, process):
        self.process, self.pid = process, process.pid
        assert read_line(process.stdout) == "ok service"
        self.original = self.image()

    def ask(self, commands="."):
        for command in commands:
            self.process.stdin.write(command.encode())
            assert read_line(self.process.stdout) == "ok service"

    def image(self):
        """Its descriptors, signal dispositions, mappings and code."""
        proc = Path(f"/proc/{self.pid}")
        status = (proc / "status").read_text().splitlines()
        image = [sorted(os.listdir(proc / "fd"))]
        image += [line for line in status if line.startswith(("SigIgn", "SigCgt"))]
        with open(proc / "mem", "rb", buffering=0) as memory:
            for line in (proc / "maps").read_text().splitlines():
                span, permissions, *_ = line.split()
                low, high = (int(address, 16) for address in span.split("-"))
                if not line.endswith(("[heap]", "[stack]")):
                    image.append(line)
                if permissions == "r-xp":
                    image.append(hash(os.pread(memory.fileno(), high - low, low)))
        return image

    def check_restored(self):
        wait_until(lambda: not tracers_of(self.pid))
        self.ask()
        assert self.image() == self.original


@pytest.fixture
def service():
    with converse(build("service.c")) as process:
        yield Service(process)


@pytest.fixture
def busy():
    with converse(build("service.c"), "busy") as process:
        yield Service(process)


@contextlib.contextmanager
def attached(pid, mode, *options):
    """Yields the tracer once its first report shows that it is at work."""
    command = [TRACER, *MODES[mode], "--format=json", "-o-", "--interval=50ms", *options]
    with start([*command, f"--attach={pid}"], stdout=PIPE, bufsize=0, pipesize=1 << 20) as process:
        assert next_report(process).process["end"] == {"running": True}
        yield process


@contextlib.contextmanager
def attached_without_reports(pid, mode):
    """As attached(), but nothing more stops the target."""
    command = [TRACER, *MODES[mode], "--format=json", "-o-", f"--attach={pid}"]
    with start(command, stdout=PIPE, stderr=DEVNULL, bufsize=0) as process:
        wait_until(lambda: tracers_of(pid))
        process.send_signal(signal.SIGUSR1)
        next_report(process)
        yield process


def next_report(process):
    return parse_reports(read_line(process.stdout))[0]


def last_report(process):
    reports = parse_reports(process.communicate(timeout=TIMEOUT)[0].decode())
    assert process.returncode == 0
    return reports[-1]


def detach(process):
    process.send_signal(signal.SIGINT)
    final = last_report(process).process
    assert final["end"] == {"detached": True}
    return final


def test_verdict_on_a_live_process(service, mode):
    with attached(service.pid, mode) as process:
        service.ask("lgft")
        final = detach(process)
    service.check_restored()

    assert (final["pid"], final["mode"]) == (service.pid, mode)
    assert final.site("lose_blocks")["leaks"]["lost"] == {"blocks": 10, "bytes": 10000}
    assert final.site("grow_cache")["leaks"]["reachable"] == {"blocks": 10, "bytes": 20000}
    assert final["totals"]["allocations"] == 20
    assert final["coverage"]["unknown_frees"] == 10
    assert any("attach" in note for note in final.notes)
    if mode == "watch":
        older = [(page["loads"], page["stores"]) for page in final["pages"] if not page["sites"]]
        assert (10, 10) in older  # An atomic store is an exchange.


def test_busy_threads_lose_nothing(busy, mode):
    with attached_without_reports(busy.pid, mode) as process:
        busy.ask("....")
        final = detach(process)
    busy.check_restored()
    assert final.sites_in("brief_worker")
    assert final["leaks"]["lost"]["blocks"] == final["leaks"]["indirect"]["blocks"] == 0


def test_report_on_request(service, mode):
    with attached_without_reports(service.pid, mode) as process:
        for batches in range(3):
            process.send_signal(signal.SIGUSR1)
            interim = next_report(process).process
            assert interim["end"] == {"running": True}
            assert interim["totals"]["live_blocks"] == 10 * batches
            service.ask("g")
        assert detach(process)["totals"]["live_blocks"] == 30


def test_leak_check_leaves_pages_shared_with_a_fork(service):
    service.ask("s")
    with attached_without_reports(service.pid, "breakpoint-only") as process:
        service.ask("l")
        assert detach(process)["leaks"]["lost"]["blocks"] == 10
    usage = Path(f"/proc/{service.pid}/smaps_rollup").read_text()
    assert int(re.search(r"Shared_Dirty: +(\d+) kB", usage)[1]) >= 8 << 10


def test_target_exits(service, mode):
    with attached(service.pid, mode) as process:
        service.ask("l")
        service.process.stdin.close()
        final = last_report(process).process
    assert finish(service.process) == 0
    assert final["end"] == {"exit_code": 0}
    assert final["leaks"]["lost"]["blocks"] == 10


def test_duration_shorter_than_the_attach(busy, mode):
    result = trace("--attach", busy.pid, "--duration=1ms", mode=mode)
    assert (result.status, result.process["end"]) == (0, {"detached": True})
    busy.check_restored()


def test_stopped_process_stays_stopped(mode):
    # Not the service: a stop makes epoll_wait fail with EINTR even without a tracer.
    with converse("cat") as target:
        target.stdin.write(b"before\n")
        assert read_line(target.stdout) == "before"
        target.send_signal(signal.SIGSTOP)
        wait_until(lambda: stat_fields(target.pid)[0] == "T")
        target.stdin.write(b"after\n")

        result = trace("--attach", target.pid, "--duration=50ms", mode=mode)
        assert result.status == 0, result.stderr
        wait_until(lambda: stat_fields(target.pid)[0] == "T")
        assert not select.select([target.stdout], [], [], 0)[0]
        target.send_signal(signal.SIGCONT)
        assert read_line(target.stdout) == "after"


def test_leader_is_a_zombie(mode):
    with converse(build("service.c"), "headless") as target:
        assert read_line(target.stdout) == "ok service"
        wait_until(lambda: stat_fields(target.pid)[0] == "Z")
        with attached(target.pid, mode) as process:
            target.stdin.write(b"g")
            assert read_line(target.stdout) == "ok service"
            assert detach(process)["totals"]["allocations"] == 10
        target.stdin.close()
        assert finish(target) == 0


def test_process_with_a_zombie_leader_ends(mode):
    with converse(build("service.c"), "headless") as target:
        assert read_line(target.stdout) == "ok service"
        wait_until(lambda: stat_fields(target.pid)[0] == "Z")
        with attached(target.pid, mode) as process:
            target.terminate()
            final = parse_reports(process.communicate(timeout=TIMEOUT)[0].decode())[-1]
    assert final.process["end"] == {"signal": signal.SIGTERM}


@pytest.mark.parametrize("cycles", [9, pytest.param(200, marks=full)])
def test_cycles(busy, cycles):
    for mode in itertools.islice(itertools.cycle(MODES), cycles):
        result = trace("--attach", busy.pid, "--duration", "20ms", mode=mode)
        assert result.status == 0, result.stderr
        assert (result.process["mode"], result.process["end"]) == (mode, {"detached": True})
        assert not tracers_of(busy.pid)
        busy.check_restored()


@pytest.mark.parametrize("tries", [3, pytest.param(15, marks=full)])
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["command", "group"])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_command_is_killed(busy, name, send, tries):
    moments = random.Random(f"{name} {send.__name__} {tries}")
    for mode in itertools.islice(itertools.cycle(MODES), tries):
        command = [TRACER, *MODES[mode], f"--attach={busy.pid}"]
        with start(command, stderr=DEVNULL) as process:
            time.sleep(0.3 * moments.random() ** 3)  # Mostly while it is still attaching.
            send(process.pid, signal.Signals[name])
            finish(process)
            wait_until(lambda: not session_members(process.pid))
        busy.check_restored()


@pytest.mark.parametrize("mode", ["watch", "breakpoint-only"])
def test_command_is_killed_while_a_ring_is_full(service, mode):
    with attached_without_reports(service.pid, mode) as process:
        service.ask("c")
        process.send_signal(signal.SIGSTOP)
        service.process.stdin.write(b"c")
        wait_until(lambda: waits_on_futex(service.pid))
        process.kill()
        assert read_line(service.process.stdout) == "ok service"
        service.check_restored()


@pytest.mark.parametrize("mode", ["watch", "breakpoint-only"])
def test_target_outlives_the_supervisor(service, mode):
    with attached_without_reports(service.pid, mode) as process:
        service.ask("l")
        os.kill(*tracers_of(service.pid), signal.SIGKILL)
        final = parse_reports(process.communicate(timeout=TIMEOUT)[0].decode())[-1].process
        assert process.returncode == 125
    assert any("supervisor was killed" in note for note in final.notes)
    assert final.site("lose_blocks")["totals"]["allocations"] == 10
    service.ask("ctc")


@pytest.mark.parametrize("option", ["--output", "--record"])
def test_full_disk(busy, mode, option, tmp_path):
    (tmp_path / "full").symlink_to("/dev/full")
    arguments = [option, tmp_path / "full", "--interval=20ms", "--duration=100ms"]
    result = tracer(*MODES[mode], *arguments, "--attach", busy.pid)
    assert result.status == 125
    assert "No space left" in result.stderr
    busy.check_restored()


def test_closed_pipe(busy, mode):
    with attached(busy.pid, mode) as process:
        process.stdout.close()
        assert finish(process) == 125
        busy.check_restored()


def test_refuses_missing_process():
    beyond_any_pid = Path("/proc/sys/kernel/pid_max").read_text().strip()
    assert_refused(tracer("--attach", beyond_any_pid), "no such process")


def test_refuses_traced_process(service):
    with attached(service.pid, "no-agent") as process:
        assert_refused(tracer("--attach", service.pid), "already", "traced")
        detach(process)
    service.check_restored()


def test_refuses_32_bit_process(echo32):
    with converse(echo32) as target:
        assert_refused(tracer("--attach", target.pid), "32-bit")
        assert target.communicate(b"alive")[0] == b"alive"


def test_refuses_seccomp_sandbox():
    with converse(build("service.c"), "sandboxed") as process:
        service = Service(process)
        assert_refused(tracer("--attach", service.pid, "--duration=20ms"), "seccomp", "--no-agent")
        service.check_restored()
        assert trace("--attach", service.pid, "--duration=20ms", mode="no-agent").status == 0
        service.check_restored()


def test_refuses_undumpable_process(publish):
    with converse(publish(build("service.c")), "undumpable", **UNPRIVILEGED) as target:
        assert read_line(target.stdout) == "ok service"
        assert_refused(run([publish(TRACER), f"--attach={target.pid}"], **UNPRIVILEGED), "dumpable")


@pytest.mark.skipif(not UNPRIVILEGED, reason="only root can start processes of two users")
def test_refuses_other_user(service, publish):
    assert_refused(run([publish(TRACER), f"--attach={service.pid}"], **UNPRIVILEGED), "user")
    service.check_restored()


@pytest.mark.parametrize("contained", [False, True], ids=["plain", "contained"])
def test_without_privilege(publish, mode, contained):
    wrapper = [publish(build("contained.c"))] if contained else []
    with converse(*wrapper, publish(build("service.c")), "busy", **UNPRIVILEGED) as process:
        service = Service(process)
        options = [*MODES[mode], "--format=json", "-o-", "--duration=100ms"]
        result = run([*wrapper, publish(TRACER), *options, f"-p{service.pid}"], **UNPRIVILEGED)
        assert result.status == 0, result.stderr
        assert parse_reports(result.stdout)[-1].process["mode"] == mode
        service.check_restored()
