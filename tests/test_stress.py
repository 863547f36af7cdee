"""The programs of tests/stress, one hazard each, behave as if untraced and get true reports."""

import pytest

from disturbances import AGENT_MODES, launched
from harness import STRESS_SOURCES, TESTS, run, trace
from stress_programs import UNSUPPORTED, StressProgram, build_stress


@pytest.fixture(params=STRESS_SOURCES, ids=lambda source: source.stem)
def source(request):
    untraced = run([build_stress(request.param)])
    if untraced.status == UNSUPPORTED:
        pytest.skip(untraced.stdout.strip())
    assert untraced.stdout == f"ok {request.param.stem}\n"
    return request.param


def test_unharmed(source, mode):
    launched(StressProgram(source), mode)


@pytest.mark.full
@pytest.mark.parametrize("mode", AGENT_MODES)
def test_unharmed_twenty_times(source, mode):
    for _ in range(20):
        launched(StressProgram(source), mode)


@pytest.mark.parametrize(
    "name, option", [("signal_profiler", "--duration=50ms"), ("fork_threaded", "--no-follow")]
)
def test_tracer_that_gives_up_is_caught(name, option):
    program = StressProgram(TESTS / f"stress/{name}.c")
    result = trace(option, *program.argv, env=program.env)
    program.check_output(result.stdout)
    with pytest.raises(AssertionError, match="detached|allocations, not|could not be checked"):
        program.check_whole(result.report, "watch")
