"""A later run of a program takes over the translations of an earlier one, at other addresses."""

import shutil

import pytest

from harness import TESTS, build, trace
from stress_programs import build_stress

AGENT_MODES = ["watch", "breakpoint-only"]


def runs_of(program, script, *arguments, **options):
    result = trace("sh", "-ec", script, program, *arguments, **options)
    assert result.status == 0, result.stderr
    return result, [each for each in result.report.processes if each["command"][0] == str(program)]


def figures(process):
    return sorted(
        (str(site.functions), *(site["totals"].get(key) for key in ("allocations", "stores")))
        for site in process.sites
    )


@pytest.mark.parametrize("mode", AGENT_MODES)
def test_each_run_has_the_same_figures(mode):
    program = shutil.which("sort")
    result, runs = runs_of(program, 'for i in 1 2 3 4; do "$0" "$1"; done', __file__, mode=mode)
    assert len(runs) == 4 and runs[0].sites and not any(run.notes for run in runs)
    assert all(figures(run) == figures(runs[0]) for run in runs)
    assert result.stdout == result.stdout[: len(result.stdout) // 4] * 4


@pytest.mark.parametrize("mode", AGENT_MODES)
@pytest.mark.parametrize(
    "name",
    ["timer_registers.c", "fault_in_string.c", "fault_in_allocator.c", "code_patched_text.c"],
)
def test_state_is_rebuilt_in_code_that_has_moved(name, mode):
    program = build_stress(TESTS / "stress" / name)
    result, runs = runs_of(program, '"$0"; "$0"', mode=mode)
    assert result.stdout == f"ok {program.name}\n" * 2 and len(runs) == 2


def test_code_that_differs_from_run_to_run_is_translated_again():
    result, _ = runs_of(build("patches_itself.c"), '"$0" 1; "$0" 2; "$0" 2; "$0"')
    assert result.stdout.split() == ["1", "2", "2", "0"]
