"""Builds target programs, runs the tracer on them and reads its JSON reports."""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import select
import shlex
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TESTS = ROOT / "tests"
PROGRAMS = TESTS / "programs"
STRESS_SOURCES = sorted([*TESTS.glob("stress/*.c"), *TESTS.glob("stress/*.cc")])
BUILD = ROOT / os.environ.get("BUILD", "build")
TRACER = BUILD / "ptrace-mtrace"
MODES = {"watch": [], "breakpoint-only": ["--breakpoint-only"], "no-agent": ["--no-agent"]}
# The mode that checks accesses moves blocks, so most tests leave it out.
ALL_MODES = {**MODES, "layout": ["--layout"], "check-accesses": ["--check-accesses"]}
TIMEOUT = 120  # Seconds. It only ends a hung test; no test measures time.
THREAD_COUNT = 17  # In stat_fields().
DISAGREEMENT = "The agent and libunwind disagreed"  # No report in any test may say so.
SYS_FUTEX = 202
# Arguments for start() and run() that give up root, if we have it.
UNPRIVILEGED = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


def directive(source, name):
    """The words of a `// name: ...` line in a source file."""
    found = re.search(rf"^// {name}: (.*)$", source.read_text(), re.MULTILINE)
    return shlex.split(found[1]) if found else []


def line_of(comment, source):
    """The number of the line that ends with `// comment`, in a file of tests/programs."""
    lines = (PROGRAMS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// {comment}"))


def build(source, *flags, cc=None):
    """Compiles a file of tests/programs, or any absolute path, and returns the output's path.

    `flags` follow `-O2 -g -pthread -fno-builtin` and the source's own `// flags:` line. The
    compiler is `cc`, or the source's `// cc:` line, or gcc or g++. Outputs are cached.
    """
    source = PROGRAMS / source
    default = "g++" if source.suffix in (".cc", ".cpp") else "gcc"
    command = [cc] if cc else directive(source, "cc") or [default]
    command += ["-O2", "-g", "-pthread", "-fno-builtin", f"-I{ROOT}", str(source)]
    command += [*directive(source, "flags"), *map(str, flags)]

    key = hashlib.sha256(repr(command).encode())
    inputs = [source, *(flag for flag in flags if isinstance(flag, Path) and flag.is_file())]
    for path in [*inputs, *sorted(TESTS.glob("**/*.h"))]:
        key.update(path.read_bytes())
    output = BUILD / "tests/cache" / key.hexdigest()[:16] / source.stem
    output.parent.mkdir(parents=True, exist_ok=True)
    with open(output.with_name("lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not output.exists():
            partial = output.with_suffix(".partial")
            result = run([*command, "-o", partial])
            assert result.status == 0, result.stderr
            partial.rename(output)
    return output


class Site(dict):
    """A site of the JSON report, with its stack resolved."""

    def __init__(self, site, frames):
        super().__init__(site)
        self.frames = [frames[index] for index in site["stack"]]
        self.functions = [frame.get("function") for frame in self.frames]


class Process(dict):
    """A process of the JSON report."""

    def __init__(self, process, frames):
        super().__init__(process)
        self.frames = frames
        self.sites = [Site(site, frames) for site in process["sites"]]
        self.notes = process["coverage"]["notes"]
        assert not any(DISAGREEMENT in note for note in self.notes), self.notes

    def sites_in(self, function):
        """The sites with `function` anywhere in their stack."""
        return [site for site in self.sites if function in site.functions]

    def site(self, function):
        """The one site whose allocator was called directly by `function`."""
        found = [site for site in self.sites if site.functions[:1] == [function]]
        assert len(found) == 1, f"{function} in {[site.functions for site in self.sites]}"
        return found[0]


class Report(dict):
    """One JSON document."""

    def __init__(self, document):
        super().__init__(document)
        self.processes = [Process(each, document["frames"]) for each in document["processes"]]

    @property
    def process(self):
        """The only process."""
        assert len(self.processes) == 1, [each["command"] for each in self.processes]
        return self.processes[0]


def parse_reports(text):
    """Every JSON document in `text`, in order."""
    reports = []
    while text := text.lstrip():
        document, end = json.JSONDecoder().raw_decode(text)
        reports.append(Report(document))
        text = text[end:]
    return reports


@dataclass
class Result:
    status: int  # Negative if a signal ended the command itself.
    stdout: str
    stderr: str
    reports: list = field(default_factory=list, repr=False)

    @property
    def report(self):
        """The final report."""
        assert self.reports, f"no report; status {self.status}: {self.stderr}"
        return self.reports[-1]

    @property
    def process(self):
        """The only process of the final report."""
        return self.report.process


def stat_fields(pid):
    """The fields of /proc/PID/stat after the name: state, parent, group, session..."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()


def waits_on_futex(pid):
    """Whether the main thread does, as when its ring is full."""
    return Path(f"/proc/{pid}/syscall").read_text().startswith(f"{SYS_FUTEX} ")


def session_members(session):
    """The running processes of a session."""
    members = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            # A leader may be a zombie while its other threads run on.
            if os.getsid(pid) == session:
                fields = stat_fields(pid)
                if fields[0] != "Z" or int(fields[THREAD_COUNT]) > 1:
                    members.append(pid)
    return members


def tracers_of(pid):
    """The ids of whatever traces any thread of a process."""
    tracers = set()
    for thread in Path(f"/proc/{pid}/task").iterdir():
        status = thread / "status"
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            tracers.add(int(re.search(rb"TracerPid:\s*(\d+)", status.read_bytes())[1]))
    return tracers - {0}


@contextlib.contextmanager
def start(argv, env=None, **popen):
    """Yields a Popen with only descriptors 0-2, in a new session that is killed afterwards.

    `env` adds to the environment.
    """
    popen.setdefault("stdin", subprocess.DEVNULL)
    environment = {**os.environ, "DEBUGINFOD_URLS": "", **(env or {})}
    with subprocess.Popen(argv, env=environment, start_new_session=True, **popen) as process:
        try:
            yield process
        finally:
            for pid in session_members(process.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def converse(*argv, **popen):
    """As start(), with unbuffered pipes to the command's input and from its output."""
    return start(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, **popen)


def finish(process):
    """Waits for a started command, and returns its status."""
    return process.wait(TIMEOUT)


def run(argv, input=None, timeout=TIMEOUT, **popen):
    """Runs a command to its end. Bytes of its output that are not UTF-8 become surrogates."""
    popen = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **popen}
    if input is not None:
        popen["stdin"] = subprocess.PIPE
    with start(argv, **popen) as process:
        outputs = process.communicate(input and input.encode(), timeout)
    stdout, stderr = ((output or b"").decode(errors="surrogateescape") for output in outputs)
    return Result(process.returncode, stdout, stderr)


def make(*arguments):
    """Runs make at the top of the tree, on the build under test. It must succeed."""
    result = run(["make", "-s", *arguments], cwd=ROOT, env={"MAKEFLAGS": ""})
    assert result.status == 0, result.stderr
    return result


def tracer(*arguments, **options):
    """Runs ptrace-mtrace with exactly these arguments."""
    return run([TRACER, *map(str, arguments)], **options)


def assert_refused(result, *words):
    """The command failed by itself, and its message has all of `words`, in any case."""
    assert result.status == 125
    assert all(word.lower() in result.stderr.lower() for word in words), result.stderr


def trace(*arguments, mode="watch", **options):
    """As tracer(), in `mode`, with the JSON reports parsed: trace("--depth", 4, program)."""
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "report.json")
        result = tracer(*ALL_MODES[mode], "-o", output, *arguments, **options)
        if output.exists():
            result.reports = parse_reports(output.read_text())
    return result


def wait_until(condition, timeout=TIMEOUT):
    """Polls until `condition()` gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return value


def read_line(pipe, timeout=TIMEOUT):
    """The next line of a pipe, without its newline. Reads no further."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([pipe], [], [], timeout)[0], f"no line came, only {line}"
        byte = os.read(pipe.fileno(), 1)
        assert byte, f"the pipe closed after {line}"
        line += byte
    return line[:-1].decode()
