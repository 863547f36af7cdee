"""The programs of tests/stress, one hazard each, behave as if untraced and get true reports."""

import pytest

from disturbances import AGENT_MODES, launched
from harness import STRESS_SOURCES, TESTS, build, run, trace
from stress_programs import UNSUPPORTED, StressProgram, build_stress

# What --check-accesses says of the programs that it cannot check.
UNCHECKABLE = {"allocator_odd_entries": "not checked", "limit_address_space": "no more memory"}


@pytest.fixture(params=STRESS_SOURCES, ids=lambda source: source.stem)
def source(request):
    untraced = run([build_stress(request.param)])
    if untraced.status == UNSUPPORTED:
        pytest.skip(untraced.stdout.strip())
    assert untraced.stdout == f"ok {request.param.stem}\n"
    return request.param


def test_unharmed(source, mode):
    launched(StressProgram(source), mode)


def test_no_wrong_access_is_found(source):
    program = StressProgram(source)
    if source.stem not in UNCHECKABLE:
        launched(program, "check-accesses")
        return
    result = trace(*program.argv, env=program.env, mode="check-accesses")
    program.check_output(result.stdout)
    process = result.report.processes[0]
    assert not process["misuses"] and UNCHECKABLE[source.stem] in process.notes[0]


@pytest.mark.full
@pytest.mark.parametrize("mode", AGENT_MODES)
def test_unharmed_twenty_times(source, mode):
    for _ in range(20):
        launched(StressProgram(source), mode)


def test_tracer_that_gives_up_on_children_is_caught():
    program = StressProgram(TESTS / "stress/fork_threaded.c")
    result = trace("--no-follow", *program.argv, env=program.env)
    program.check_output(result.stdout)
    with pytest.raises(AssertionError, match="allocations, not"):
        program.check_whole(result.report, "watch")


@pytest.mark.parametrize("order", ["forker-first", "starter-first"])
def test_fork_beside_the_birth_of_a_thread(order):
    result = trace(build("fork_beside_clone.c"), order, mode="breakpoint-only")
    assert result.stdout == "ok fork_beside_clone\n"
    children = result.report.processes[1:]
    assert [(child["totals"]["allocations"], child.notes) for child in children] == [(300, [])] * 30
