"""Nothing that the command waits for holds an attached process, or makes a report wrong.

Each stall here lasts until the process has answered, so a process that it held would hang the test.
"""

import contextlib
import os
import shutil
import signal
from pathlib import Path

import pytest

from debuginfod_server import Debuginfod
from harness import (
    MODES,
    TRACER,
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
from leaking import shell

STALLED = "stopped or blocked"
FLOOD = 100_000  # The allocations that answer a "c", which are more than a ring holds.


class Session:
    """The command, attached to tests/programs/service.c."""

    def __init__(self, service, command, report):
        self.service, self.command, self.report = service, command, report

    def ask(self, commands):
        for command in commands:
            self.service.stdin.write(command.encode())
            assert read_line(self.service.stdout) == "ok service"

    def reports(self):
        text = self.report.read_text()
        return [each.process for each in parse_reports(text[: text.rfind("\n") + 1])]

    def interim(self):
        count = len(self.reports())
        self.command.send_signal(signal.SIGUSR1)
        return wait_until(lambda: self.reports()[count:])[0]

    def final(self):
        self.command.send_signal(signal.SIGINT)
        assert finish(self.command) == 0
        return self.reports()[-1]


@pytest.fixture
def program(tmp_path):
    return Path(shutil.copy(build("service.c"), tmp_path))


@contextlib.contextmanager
def attached(program, mode, *options, variant="plain", env=None):
    report = program.with_name("report.json")
    report.write_text("older")
    with converse(program, variant) as service:
        assert read_line(service.stdout) == "ok service"
        command = [TRACER, *MODES[mode], *options, "-o", report, f"--attach={service.pid}"]
        with start(command, env=env) as process:
            wait_until(lambda: report.read_text() != "older")
            yield Session(service, process, report)


@contextlib.contextmanager
def stopped(session):
    session.command.send_signal(signal.SIGSTOP)
    wait_until(lambda: stat_fields(session.command.pid)[0] == "T")
    yield
    session.command.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def blocked_by_file_system(session):
    """The command looks for a debug file on a FUSE mount whose server never answers."""
    place = session.report.with_name(".debug")
    place.mkdir()
    if not os.access("/dev/fuse", os.W_OK):
        pytest.skip("FUSE is not available")
    with contextlib.ExitStack() as stack:
        device = os.open("/dev/fuse", os.O_RDWR)
        options = f"fd={device},rootmode=40000,user_id={os.getuid()},group_id={os.getgid()}"
        result = run(["mount", "-cit", "fuse", "-o", options, "hung", place], pass_fds=[device])
        if result.status == 0:
            stack.callback(run, ["umount", "-cl", place])
        stack.callback(os.close, device)
        if result.status != 0:
            pytest.skip(result.stderr)
        session.command.send_signal(signal.SIGUSR1)
        wait_until(lambda: stat_fields(session.command.pid)[0] == "D")
        yield


@pytest.fixture(params=[stopped, blocked_by_file_system])
def stall(request, program):
    split = "objcopy --only-keep-debug service service.debug; "
    shell(split + "objcopy -g --add-gnu-debuglink=service.debug service", program.parent)
    return request.param


def check_let_go(final):
    assert final["end"] == {"detached": True}
    assert final["leaks"] is None and not final["misuses"]
    assert all(STALLED in note or "attach" in note for note in final.notes), final.notes
    assert any("Tracing stopped" in note for note in final.notes)


@pytest.mark.parametrize("variant", ["plain", "busy"])
def test_process_is_let_go_when_its_ring_is_full(program, mode, stall, variant):
    with attached(program, mode, variant=variant) as session:
        # The root of the cache makes the leak check look for the debug file.
        session.ask("lg")
        with stall(session):
            session.ask("c")
            wait_until(lambda: not tracers_of(session.service.pid))
            session.ask("c")
        assert finish(session.command) == 0
        final = session.reports()[-1]
    check_let_go(final)
    assert final.site("lose_blocks")["totals"]["allocations"] == 10
    # The service has at most 16 of these blocks at a time, so no free can be missing.
    flood = [site["totals"] for site in final.sites_in("churn") if "serve" in site.functions]
    assert 0 < sum(totals["allocations"] for totals in flood) < FLOOD
    assert sum(totals["live_blocks"] for totals in flood) <= 16


def test_process_is_let_go_when_the_messages_pile_up(program, mode):
    """Each new thread takes messages, and none of them fills its ring."""
    with attached(program, mode, variant="busy") as session:
        with stopped(session):
            wait_until(lambda: not tracers_of(session.service.pid))
            session.ask(".")
        assert finish(session.command) == 0
        final = session.reports()[-1]
    check_let_go(final)
    workers = [thread for site in final.sites_in("brief_worker") for thread in site["threads"]]
    allocations = {worker["tid"]: 0 for worker in workers}
    for worker in workers:
        allocations[worker["tid"]] += worker["allocations"]
    # The attach and the detach may each cut one worker short.
    assert len(allocations) > 100 and sum(count != 30 for count in allocations.values()) <= 2


def test_process_exits_without_its_leak_check(program, mode, stall):
    with attached(program, mode) as session:
        session.ask("g")
        with stall(session):
            session.service.stdin.close()
            assert finish(session.service) == 0
        assert finish(session.command) == 0
        final = session.reports()[-1]
    assert final["end"] == {"exit_code": 0} and final["totals"]["live_blocks"] == 10
    assert final["leaks"] is None and any("no verdict" in note for note in final.notes)


def test_check_that_is_cut_short_gives_no_verdict_and_tracing_goes_on(program, mode):
    def stop_during_a_pause():
        with stopped(session):
            session.ask(".")
        return [each for each in session.reports() if any(STALLED in note for note in each.notes)]

    with attached(program, mode, "--interval=1ms") as session:
        session.ask("l")
        assert wait_until(stop_during_a_pause)[0]["leaks"] is None
        session.ask("l")
        final = session.final()
    assert final["end"] == {"detached": True}
    assert final.site("lose_blocks")["leaks"]["lost"]["blocks"] == 20


def test_ctrl_z_does_not_stop_the_command(program):
    with attached(program, "watch") as session:
        session.command.send_signal(signal.SIGTSTP)
        session.ask("c")
        assert session.final()["totals"]["allocations"] == FLOOD


@pytest.mark.parametrize("options", [[], ["--log=/dev/null"], ["--watch=lose_blocks"]], ids=str)
def test_tracing_goes_on_while_debuginfod_is_silent(program, options, tmp_path):
    options = [*options, "--interval=50ms", "--record", tmp_path / "trace"]
    with Debuginfod(program) as server:
        server.answering.clear()
        with attached(program, "watch", *options, env=server.env) as session:
            session.ask("l")
            wait_until(lambda: server.requests)
            session.ask("cl")
            wait_until(lambda: any(p["totals"]["allocations"] > FLOOD for p in session.reports()))
            assert not session.interim().sites_in("lose_blocks")
            server.answering.set()
            wait_until(lambda: session.interim().sites_in("lose_blocks"))
            final = session.final()
    assert final["totals"]["allocations"] == FLOOD + 20 and final["leaks"]
    assert final.site("lose_blocks")["totals"]["allocations"] == 20
    assert any("--watch" in note for note in final.notes) == ("--watch=lose_blocks" in options)
    assert trace("--read", tmp_path / "trace").process.site("lose_blocks")


def test_final_report_waits_for_debuginfod_after_the_detach(program):
    with Debuginfod(program) as server:
        server.answering.clear()
        with attached(program, "breakpoint-only", env=server.env) as session:
            session.ask("l")
            session.interim()
            session.command.send_signal(signal.SIGINT)
            wait_until(lambda: not tracers_of(session.service.pid))
            server.answering.set()
            assert session.final().site("lose_blocks")["leaks"]["lost"]["blocks"] == 10
