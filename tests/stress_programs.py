"""Builds the programs of tests/stress with a ledger of their calls, and checks their reports.

Each must be traced to its end, with the ledger's counts and with no misuse, leak or note. A
`// report:` line in its source names the exceptions:

    leaks           it loses blocks
    kills           some of its processes die at arbitrary moments, and may go unchecked
    note=WORDS      a note with these words may appear
    unledgered=N    the report has N more allocations than the ledger, or fewer if N is negative
    root            only root can trace it to its end
    sandbox         an attach may be refused
"""

import os
import struct
import tempfile
from pathlib import Path

from disturbances import check_process, leaked_blocks
from harness import PROGRAMS, build, directive

UNSUPPORTED = 77  # The exit status of skip() in stress.h.
WRAPPED = ["malloc", "calloc", "realloc", "_Znwm", "_Znam"]
LEDGER = struct.Struct("4q")  # As in call_ledger.c.
# An attach may come too late, or before the supervisor of a killed command has let go.
PASSING_REFUSALS = ["no such process", "already exited", "already traced"]


def build_stress(source):
    return build(source, PROGRAMS / "call_ledger.c", *(f"-Wl,--wrap={name}" for name in WRAPPED))


class StressProgram:
    """One run of it, as a subject for disturbances.py."""

    def __init__(self, source):
        self.name = source.stem
        self.exceptions = dict(word.partition("=")[::2] for word in directive(source, "report"))
        self.ledger = tempfile.NamedTemporaryFile()
        self.ledger.truncate(LEDGER.size)
        self.argv, self.env = [build_stress(source)], {"LEDGER": self.ledger.name}

    def __str__(self):
        return self.name

    def check_output(self, text):
        assert text == f"ok {self.name}\n", text

    def check_refusal(self, message):
        causes = PASSING_REFUSALS + ["seccomp", "dumpable"] * ("sandbox" in self.exceptions)
        assert any(cause in message for cause in causes), message

    def may_be_let_go(self):
        return "root" in self.exceptions and os.geteuid() != 0

    def check_part(self, report, mode):
        notes = [self.exceptions["note"]] if "note" in self.exceptions else []
        notes += ["could not be checked"] * ("kills" in self.exceptions)
        for process in report.processes:
            check_process(process, mode, notes + ["Tracing stopped"] * self.may_be_let_go())
            for site in [] if "leaks" in self.exceptions else process.sites:
                assert not leaked_blocks(process, site), (site.functions, site["leaks"])

    def check_whole(self, report, mode):
        self.check_part(report, mode)
        if self.may_be_let_go() and "detached" in report.processes[0]["end"]:
            assert report.processes[0].notes
            return
        for process in report.processes:
            assert process["end"].keys() <= {"exit_code", "signal", "exec"}, process["end"]
            may_be_unchecked = "exec" in process["end"] or "kills" in self.exceptions
            assert process["leaks"] or may_be_unchecked, "it was not checked for leaks"
        self.check_counts([site for process in report.processes for site in process.sites])

    def check_counts(self, sites):
        unledgered = int(self.exceptions.get("unledgered", 0))
        begun, _, ended, bytes_ended = LEDGER.unpack(Path(self.ledger.name).read_bytes())
        # A program that defines its own malloc calls no wrapper.
        if ended or not unledgered:
            sites = [site for site in sites if "wrap_" in "".join(filter(None, site.functions[:1]))]
        allocations = sum(site["totals"]["allocations"] for site in sites) - unledgered
        size = sum(site["totals"]["bytes_allocated"] for site in sites)
        assert ended <= allocations <= begun, f"{allocations} allocations, not {ended} to {begun}"
        if not unledgered and ended == begun and "kills" not in self.exceptions:
            assert size == bytes_ended, (size, bytes_ended)
