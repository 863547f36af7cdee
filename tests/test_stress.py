"""The self-checking programs of tests/stress, one hazard each, behave as they do untraced."""

import os

import pytest

from harness import STRESS_SOURCES, build, run, trace

UNSUPPORTED = 77  # The exit status of skip() in stress.h.
NEED_ROOT = {"not_dumpable", "seccomp_allowlist"}  # Any other user may have to let them go.


@pytest.fixture(params=STRESS_SOURCES, ids=lambda source: source.stem)
def program(request):
    program = build(request.param)
    untraced = run([program])
    if untraced.status == UNSUPPORTED:
        pytest.skip(untraced.stdout.strip())
    assert untraced.stdout == f"ok {program.name}\n"
    return program


def check(program, mode):
    result = trace(program, mode=mode)
    assert (result.stdout, result.status) == (f"ok {program.name}\n", 0), result.stderr
    processes = result.report.processes
    assert processes[0]["mode"] == mode, processes[0].notes
    if program.name in NEED_ROOT and os.geteuid() != 0 and processes[0]["end"].get("detached"):
        assert any("Tracing stopped" in note for note in processes[0].notes)
    else:
        assert sum(process["totals"]["allocations"] for process in processes) > 0


def test_unharmed(program, mode):
    check(program, mode)


@pytest.mark.full
@pytest.mark.parametrize("mode", ["watch", "breakpoint-only"])
def test_unharmed_twenty_times(program, mode):
    for _ in range(20):
        check(program, mode)
