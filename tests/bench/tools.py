"""The tools that are compared: how each is run, up to its finished report, and what it counted."""

import re
from dataclasses import dataclass, replace
from typing import Callable

import harness
from measure import WORK, Failure, run


@dataclass
class Tool:
    name: str
    prefix: list
    count: Callable = None  # The allocations that it saw, from the workload and a run of it.
    is_peer: bool = False
    is_slow: bool = False  # It takes so long that one run gives its time and its memory.
    is_linked: bool = False  # It is part of the workload's `relinked` program.

    def command(self, workload):
        program = workload.relinked if self.is_linked else workload.argv[0]
        return [*self.prefix, program, *workload.argv[1:]]


def number_after(pattern, text):
    return int(re.search(pattern + r" *([\d,]+)", text)[1].replace(",", ""))


def ours(mode, *options):
    """Timed with the text report; counted in another run, with the JSON report."""
    command = [harness.TRACER, *harness.ALL_MODES[mode]]

    def count(workload, _):
        run([*command, "-o", "report.json", *workload.argv], workload.env, workload.client)
        processes = harness.parse_reports((WORK / "report.json").read_text())[-1].processes
        if any(process["mode"] != mode for process in processes):
            raise Failure(f"{workload.name} fell back from the mode {mode}")
        if any(each["access"] for process in processes for each in process["misuses"]):
            raise Failure(f"{workload.name} was found to make a wrong access")
        return sum(process["totals"]["allocations"] for process in processes)

    return Tool(mode, [*command, *options, "-o", "report.txt"], count)


def heaptrack_count(*_):
    return number_after("calls to allocation functions:", (WORK / "heaptrack.txt").read_text())


def dhat_count(_, result):
    return number_after(r"Total: +[\d,]+ bytes in", result.stderr)


def ltrace_count(*_):
    return (WORK / "ltrace.txt").read_text().count("malloc(")


def leak_sanitizer(name, *settings, is_slow=False):
    options = ":".join(["exitcode=0", *settings])
    prefix = ["env", f"LSAN_OPTIONS={options}"]
    return Tool(name, prefix, is_peer=True, is_slow=is_slow, is_linked=True)


DHAT = ["valgrind", "--tool=dhat", "--dhat-out-file=dhat.json"]
MEMCHECK = ["valgrind", "--undef-value-errors=no"]
HEAPTRACK = 'heaptrack -o heaptrack-data "$@" && heaptrack_print heaptrack-data.* >heaptrack.txt'

TOOLS = {
    tool.name: tool
    for tool in [
        Tool("untraced", []),
        ours("breakpoint-only", "--record", "trace"),
        ours("watch"),
        replace(ours("watch", "--layout"), name="layout"),
        ours("no-agent"),
        ours("check-accesses"),
        Tool("heaptrack", ["sh", "-c", HEAPTRACK, "sh"], heaptrack_count, True),
        Tool("dhat", DHAT, dhat_count, True, is_slow=True),
        Tool("memcheck", MEMCHECK, is_peer=True, is_slow=True),
        leak_sanitizer("lsan"),
        leak_sanitizer("lsan-whole", "fast_unwind_on_malloc=0", is_slow=True),
        Tool("ltrace", ["ltrace", "-e", "malloc+free", "-o", "ltrace.txt"], ltrace_count, True),
    ]
}
