"""Launched programs: how they end, what they inherit, their children and their terminal."""

import fcntl
import os
import pty
import re
import select
import shlex
import signal
import termios
from subprocess import PIPE

import pytest

from harness import (
    MODES,
    TESTS,
    TIMEOUT,
    TRACER,
    UNPRIVILEGED,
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


@pytest.mark.parametrize(
    "how, status, end",
    [
        ("exit", 3, {"exit_code": 3}),
        ("_exit", 4, {"exit_code": 4}),
        ("abort", 134, {"signal": 6}),
        ("segv", 139, {"signal": 11}),
        ("kill", 137, {"signal": 9}),
        ("exec", 4, {"exec": True}),
    ],
)
def test_every_ending_gives_a_report(how, status, end, mode):
    result = trace(build("endings.c"), how, mode=mode)
    first, *later = result.report.processes
    assert (result.status, first["end"]) == (status, end)
    assert [process["command"][1:] for process in later] == [["_exit"]] * (how == "exec")
    (site,) = [site for site in first.sites_in("lose_blocks") if site["totals"]["live_blocks"]]
    assert site.functions[:2] == ["lose_blocks", "main"]
    assert site["totals"]["live_bytes"] == 500
    if first["leaks"] is not None or how not in ("kill", "exec"):
        assert first["leaks"]["lost"] == {"blocks": 5, "bytes": 500}


@pytest.mark.parametrize(
    "script",
    [
        "env",
        "ls /proc/self/fd",
        "grep -E '^(Sig(Blk|Ign)|NoNewPrivs|Seccomp|Umask|Cpus_allowed:)' /proc/self/status",
        "cat /proc/self/limits /proc/self/personality",
        "cat; echo error >&2; exit 9",
    ],
)
def test_surroundings_are_untouched(script, mode):
    def unusual_signals():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2, signal.SIGTRAP])

    command = ["sh", "-c", script] if ";" in script else shlex.split(script)
    untraced = run(command, input="input\n", preexec_fn=unusual_signals)
    traced = trace(*command, mode=mode, input="input\n", preexec_fn=unusual_signals)
    assert (traced.status, traced.stdout) == (untraced.status, untraced.stdout)
    assert traced.stderr == untraced.stderr


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_signal_to_the_command_is_forwarded(name, mode, tmp_path):
    output, number = tmp_path / "report.json", signal.Signals[name]
    with converse(TRACER, *MODES[mode], "-o", output, "cat") as command:
        check_echo(command)
        command.send_signal(number)
        assert finish(command) == 128 + number
    assert parse_reports(output.read_text())[-1].process["end"] == {"signal": number}


def check_echo(process):
    process.stdin.write(b"echo\n")
    assert read_line(process.stdout) == "echo"


def test_duration_lets_the_program_go(mode, tmp_path):
    output = tmp_path / "report.json"
    options = ["-o", output, "--interval=40ms", "--duration=300ms"]
    with converse(TRACER, *MODES[mode], *options, "cat") as command:
        assert finish(command) == 0
        *interim, final = (report.process for report in parse_reports(output.read_text()))
        assert interim and all(process["end"] == {"running": True} for process in interim)
        assert final["end"] == {"detached": True}
        assert not tracers_of(final["pid"])
        check_echo(command)


def test_children_are_followed(mode):
    program = build("endings.c")
    result = trace("sh", "-c", f"{program} exit; {program} _exit; exit 5", mode=mode)
    assert result.status == 5
    children = [each for each in result.report.processes if each["command"][0] == str(program)]
    assert [child["end"] for child in children] == [{"exit_code": 3}, {"exit_code": 4}]
    assert [child["leaks"]["lost"]["bytes"] for child in children] == [500, 500]


def test_no_follow(mode):
    # The subshell is a fork that runs on, with whatever the tracer left in its memory.
    script = "grep TracerPid /proc/self/status; (for i in 1 2 3; do x=$x$i; done; echo $x); true"
    result = trace("--no-follow", "bash", "-c", script, mode=mode)
    assert result.stdout == "TracerPid:\t0\n123\n"
    assert result.process["end"] == {"exit_code": 0}


@pytest.mark.parametrize("interrupt", [False, True], ids=["awaited", "interrupted"])
def test_daemon(interrupt, mode, tmp_path):
    output = tmp_path / "report.json"
    arguments = [*MODES[mode], "-o", output, build("endings.c"), "daemon"]
    with converse(TRACER, *arguments, stderr=PIPE) as command:
        pid = read_line(command.stdout)
        while pid not in read_line(command.stderr):  # The command names what it waits for.
            pass
        check_echo(command)
        assert command.poll() is None
        if interrupt:
            command.send_signal(signal.SIGINT)
            assert finish(command) == 0
            assert not tracers_of(pid)
            check_echo(command)
        else:
            command.stdin.close()
            assert finish(command) == 0

    parent, daemon = parse_reports(output.read_text())[-1].processes
    assert (parent["end"], daemon["pid"]) == ({"exit_code": 0}, int(pid))
    assert daemon["end"] == ({"detached": True} if interrupt else {"exit_code": 3})
    assert daemon.sites_in("run_daemon") and not daemon.sites_in("lose_blocks")


def all_notes(report):
    return " ".join(note for process in report.processes for note in process.notes).lower()


def test_32_bit_child_runs_untraced(echo32, mode):
    result = trace("sh", "-c", f"{echo32}; echo $?", mode=mode, input="32 bits\n")
    assert (result.status, result.stdout) == (0, "32 bits\n7\n")
    assert "32-bit" in all_notes(result.report)


@pytest.mark.skipif(not UNPRIVILEGED, reason="only root can give a file to another user")
def test_setuid_child_keeps_its_privilege(publish, mode):
    owner = UNPRIVILEGED["user"] - 1
    program = publish(build("print_euid.c"))
    os.chown(program, owner, -1)
    program.chmod(0o4755)
    if run([program], **UNPRIVILEGED).stdout != f"{owner}\n":
        pytest.skip("the temporary directory ignores setuid")

    options = [*MODES[mode], "--format=json", "-o-"]
    result = run([publish(TRACER), *options, "sh", "-c", f"{program} >&2; true"], **UNPRIVILEGED)
    assert (result.status, result.stderr.splitlines()[0]) == (0, str(owner))
    assert "setuid" in all_notes(parse_reports(result.stdout)[-1])


@pytest.mark.parametrize("source", ["not_dumpable.c", "fork_threaded.c", "limit_descriptors.c"])
def test_launch_without_privilege(source, publish, mode):
    program = publish(build(TESTS / "stress" / source))
    result = run([publish(TRACER), *MODES[mode], program], **UNPRIVILEGED)
    assert (result.status, result.stdout) == (0, f"ok {program.name}\n"), result.stderr


def test_leak_sanitizer_does_not_abort(mode):
    program = build("print_euid.c", "-fsanitize=address")
    result = tracer(*MODES[mode], program)
    assert (result.status, result.stdout) == (0, f"{os.geteuid()}\n"), result.stderr


class Terminal:
    """The master side of a pseudo-terminal."""

    def __init__(self, master):
        self.master, self.unread = master, ""

    def type(self, keys, then):
        """Types `keys`, waits for the pattern `then` to appear, and returns its match."""
        os.write(self.master, keys.encode())
        while not (found := re.search(then, self.unread)):
            assert select.select([self.master], [], [], TIMEOUT)[0], self.unread
            self.unread += os.read(self.master, 4096).decode(errors="replace")
        self.unread = self.unread[found.end() :]
        return found


@pytest.fixture
def terminal():
    """An interactive shell with job control."""

    def take_terminal():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    master, slave = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], slave)
    environment = {"PS1": "prompt> ", "HISTFILE": "", "LC_ALL": "C"}
    with start(["bash", "--norc", "-i"], env=environment, preexec_fn=take_terminal, **streams):
        terminal = Terminal(master)
        terminal.type("", then="prompt> ")
        yield terminal
    os.close(master)
    os.close(slave)


BLOCKED_SIGNALS = 29  # In stat_fields().
# Prints its pid, then each line of input in angle brackets.
READER = """sh -c 'echo pid=$$; while read line; do echo "<$line>"; done'"""


def blocks_stop_key(pid):
    return int(stat_fields(pid)[BLOCKED_SIGNALS]) >> (signal.SIGTSTP - 1) & 1


def test_job_control(terminal, mode):
    command = shlex.join([str(TRACER), *MODES[mode]])
    pid = terminal.type(f"{command} {READER}\n", then=r"pid=(\d+)")[1]
    for line in "first", "second":
        terminal.type(f"{line}\n", then=f"<{line}>")
        # A Ctrl-Z before the command has run again after `fg` would take a second `fg`.
        wait_until(lambda: blocks_stop_key(os.getpgid(int(pid))))
        terminal.type("\x1a", then=r"(?s)Stopped.*prompt> ")
        wait_until(lambda: stat_fields(pid)[0] in "Tt")
        terminal.type("fg\n", then="while read")
    terminal.type("third\n", then="<third>")
    terminal.type("\x03", then=r"(?s)alloc.*prompt> ")
    assert terminal.type("echo status=$?\n", then=r"status=(\d+)")[1] == "130"


def test_background_read_stops_the_job(terminal, mode):
    command = shlex.join([str(TRACER), *MODES[mode]])
    terminal.type(f"set -b; {command} {READER} &\n", then="Stopped")
    terminal.type("fg\n", then=r"(?s)fg\r.*while read")
    terminal.type("line\n", then="<line>")
    terminal.type("\x04", then="prompt> ")
    assert terminal.type("echo status=$?\n", then=r"status=(\d+)")[1] == "0"


def test_attach_shows_a_status_line(terminal):
    with converse(build("service.c"), "busy") as target:
        assert read_line(target.stdout) == "ok service"
        terminal.type(f"{TRACER} --attach {target.pid}\n", then=r"\d allocations")
        terminal.type("\x03", then="prompt> ")
        assert terminal.type("echo status=$?\n", then=r"status=(\d+)")[1] == "0"
        assert not tracers_of(target.pid)


@pytest.mark.parametrize("mode", ["watch", "breakpoint-only"])
def test_program_may_debug_its_children(mode):
    result = trace(build("own_debugger.c"), mode=mode)
    assert (result.stdout, result.status) == ("ok own_debugger\n", 0)
    parent = result.report.processes[0]
    assert (parent["end"], parent["totals"]["allocations"]) == ({"exit_code": 0}, 100)
    assert "debugger" in " ".join(parent.notes)


def test_detach_aborts_a_restartable_sequence():
    result = tracer("--breakpoint-only", "--duration=50ms", build("rseq_spinner.c"))
    assert result.stdout == "ok rseq_spinner\n"


def test_shortest_interval_lets_the_program_run():
    result = trace("--interval=1ms", build("slow_to_check.c"), mode="breakpoint-only")
    assert result.stdout == "ok slow_to_check\n"
    # It takes about ten. Starved, the program crawls through hundreds.
    assert len(result.reports) < 100


def test_reloading_an_allocator_does_not_use_up_the_room_for_traps():
    loads = [build("plugin_named.c"), "plugin_leak"] * 1000
    arguments = ["--allocator=free=plugin_leak", build("plugin_host.c"), "dlopen", *loads]
    result = trace(*arguments, mode="no-agent")
    assert result.status == 0, result.stderr
    # The function is no real free, so each call that is seen has a pointer that is no block.
    (note,) = result.process.notes
    assert note.startswith("1,000 calls freed a block that was not seen allocated")


@pytest.mark.full
def test_hooks_alone_outgrow_the_code_cache(tmp_path):
    names = [f"pool{number}" for number in range(200)]
    source = tmp_path / "pools.c"
    source.write_text("".join(f"int {name}(void) {{ return 1; }}\n" for name in ["idle", *names]))
    loads = [build(source, "-shared", "-fPIC", "-fno-ipa-icf"), "idle"] * 3000
    options = [f"--allocator=malloc={name}" for name in names]
    result = trace(*options, build("plugin_host.c"), "dlopen", *loads, mode="breakpoint-only")
    assert (result.status, result.process.notes) == (0, []), result.stderr
