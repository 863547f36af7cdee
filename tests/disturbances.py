"""The ways in which tests and the soak run a self-checking program under the tracer.

Each takes a subject and a mode, and fails an assertion if the program was harmed or a report is
wrong. A subject, as in stress_programs.py and generated_programs.py, has:

    argv, env                   how to run it; it calls await_tracer() first
    check_output(text)          that it was not harmed
    check_whole(report, mode)   a report on all of the run whose output was just checked
    check_part(report, mode)    a report on any stretch of that run
"""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from harness import BUILD, ALL_MODES, TIMEOUT, TRACER, parse_reports, session_members, start

PATIENCE = int(os.environ.get("PATIENCE", TIMEOUT))  # Seconds, after which a run counts as hung.
AGENT_MODES = ["watch", "breakpoint-only"]


def has_ended(process):
    return not process["end"].keys() & {"running", "detached"}


def check_process(process, mode, allowed_notes=()):
    """What holds for every process of a correct program."""
    assert process["mode"] == mode, (process["mode"], process.notes)
    assert not process["misuses"], process["misuses"]
    allowed = [*allowed_notes, *["since the attach"] * (process["origin"] == "attach")]
    # A process that begins or execs while a report is being gathered misses its check.
    allowed += ["could not be checked"] * ("running" in process["end"])
    if process["origin"] == "exec" and not has_ended(process):
        allowed += ["no allocator function"]  # Its libc may not be loaded yet.
    notes = [note for note in process.notes if not any(words in note for words in allowed)]
    assert not notes, notes


def leaked_blocks(process, site):
    """Until its end, a process may have only an interior pointer, as to an exception in flight."""
    kinds = ["lost", "indirect", *["possible"] * has_ended(process)]
    return sum(site["leaks"][kind]["blocks"] for kind in kinds) if process["leaks"] else 0


@contextlib.contextmanager
def on_all_processors():
    yield


@contextlib.contextmanager
def on_one_processor():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [random.choice(list(allowed))])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


@contextlib.contextmanager
def beside_busy_processes():
    with contextlib.ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            stack.enter_context(start(["sh", "-c", "while :; do :; done"]))
        yield


PLACEMENTS = [on_all_processors, on_one_processor, beside_busy_processes]


def await_that(condition):
    """As harness.wait_until(), but quick enough to catch the first instants of a run."""
    deadline, pause = time.monotonic() + PATIENCE, 0.0002
    while not (value := condition()):
        assert time.monotonic() < deadline, "it hung"
        time.sleep(pause := min(pause * 1.2, 0.01))
    return value


def finish(process):
    return await_that(lambda: has_exited(process) and [process.returncode])[0]


def plant_old_report(report):
    report.write_text("\n")


def await_tracing(tracer, report):
    """The tracer empties the report of plant_old_report() once it has the process in hand."""
    await_that(lambda: report.stat().st_size != 1 or has_exited(tracer))


def children_of(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
    return []


class Run(contextlib.ExitStack):
    """The processes and files of one run."""

    def __init__(self, subject, mode):
        super().__init__()
        self.subject, self.mode = subject, mode
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.output = self.enter_context(open(self.directory / "output", "a"))
        self.report = self.directory / "report.json"
        self.errors = self.directory / "errors"

    def __exit__(self, kind, error, traceback):
        if error and os.access(BUILD, os.W_OK):
            kept = shutil.copytree(self.directory, BUILD / "failures" / self.directory.name)
            print("The output and the report are in", kept)
        return super().__exit__(kind, error, traceback)

    def start_tracer(self, *arguments):
        plant_old_report(self.report)
        command = [TRACER, *ALL_MODES[self.mode], "-o", self.report, *arguments]
        with open(self.errors, "w") as errors:
            streams = {"stdout": self.output, "stderr": errors}
            return self.enter_context(start(command, env=self.subject.env, **streams))

    def start_waiting_target(self):
        """It goes on when its stdin is closed."""
        env = {**self.subject.env, "AWAIT_TRACER": "1"}
        target = start(self.subject.argv, env=env, stdin=subprocess.PIPE, stdout=self.output)
        target = self.enter_context(target)
        await_that(lambda: os.fstat(self.output.fileno()).st_size)
        self.output.truncate(0)
        return target

    def succeeds(self, process):
        assert finish(process) == 0, (process.returncode, self.text(), self.errors.read_text())

    def text(self):
        return Path(self.output.name).read_text(errors="replace")

    def reports(self):
        return parse_reports(self.report.read_text())

    def check(self):
        self.subject.check_output(self.text())
        *interim, final = self.reports()
        self.subject.check_whole(final, self.mode)
        for report in interim:
            self.subject.check_part(report, self.mode)


def any_time():
    return f"{random.choice([1, 3, 10, 30, 100])}ms"


def launched(subject, mode, *options):
    with Run(subject, mode) as run:
        run.succeeds(run.start_tracer(*options, *subject.argv))
        run.check()


def interrupted_by_reports(subject, mode):
    launched(subject, mode, "--interval", any_time())


def attached(subject, mode):
    with Run(subject, mode) as run:
        target = run.start_waiting_target()
        tracer = run.start_tracer(f"--attach={target.pid}")
        await_tracing(tracer, run.report)
        target.stdin.close()
        run.succeeds(target)
        run.succeeds(tracer)
        run.check()


def attached_again_and_again(subject, mode):
    """A fifth of the commands are killed. The program may end before one has attached."""
    with Run(subject, mode) as run:
        target, reports = run.start_waiting_target(), []
        deadline = time.monotonic() + PATIENCE
        while target.poll() is None:
            assert time.monotonic() < deadline, "it hung"
            tracer = run.start_tracer("--duration", any_time(), f"--attach={target.pid}")
            target.stdin.close()
            if random.random() < 0.2:
                time.sleep(0.05 * random.random())
                tracer.kill()
            if finish(tracer) == 0:
                reports += run.reports()
            elif tracer.returncode != -signal.SIGKILL:
                assert tracer.returncode == 125, tracer.returncode
                subject.check_refusal(run.errors.read_text())
        run.succeeds(target)
        subject.check_output(run.text())
        for report in reports:
            subject.check_part(report, mode)


def find_supervisor(tracer):
    """Gives the command's own id if all was over before we could look."""
    return await_that(lambda: children_of(tracer.pid) or has_exited(tracer) and [tracer.pid])[0]


def has_exited(process):
    return process.poll() is not None


def kill_supervisor(tracer, supervisor, longest_delay):
    """Returns whether it was still at work. The command reaps it only as the last thing it does."""
    with contextlib.suppress(ProcessLookupError):
        handle = os.pidfd_open(supervisor)
        with open(handle):
            if supervisor in children_of(tracer.pid):
                time.sleep(longest_delay * random.random() ** 2)
                signal.pidfd_send_signal(handle, signal.SIGKILL)
    status = finish(tracer)
    assert status in (0, 125), status
    return status == 125


def launched_and_supervisor_killed(subject, mode, longest_delay=0.15):
    """The kill comes at any instant from the program's exec on."""

    def has_execed(pid):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return os.readlink(f"/proc/{pid}/exe") != str(TRACER.resolve())
        return True

    with Run(subject, mode) as run:
        tracer = run.start_tracer(*subject.argv)
        supervisor = find_supervisor(tracer)
        await_that(lambda: any(map(has_execed, children_of(supervisor))) or run.text())
        was_killed = kill_supervisor(tracer, supervisor, longest_delay)
        await_that(lambda: not session_members(tracer.pid))
        subject.check_output(run.text())
        return was_killed


def attached_and_supervisor_killed(subject, mode, longest_delay=0.15):
    """The kill comes at any instant of the attach, the tracing, a report or the detach."""
    with Run(subject, mode) as run:
        target = run.start_waiting_target()
        options = ["--interval=20ms", f"--duration={longest_delay * random.uniform(0.3, 1):.3f}"]
        tracer = run.start_tracer(*options, f"--attach={target.pid}")
        supervisor = find_supervisor(tracer)
        target.stdin.close()
        was_killed = kill_supervisor(tracer, supervisor, longest_delay)
        run.succeeds(target)
        subject.check_output(run.text())
        return was_killed


DISTURBANCES = [launched, interrupted_by_reports, attached, attached_again_and_again]
KILLS = [launched_and_supervisor_killed, attached_and_supervisor_killed]
