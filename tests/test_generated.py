"""Generated programs get the reports that their ledgers call for. `make soak` runs many more."""

import pytest

from disturbances import AGENT_MODES, DISTURBANCES, KILLS, PLACEMENTS
from generated_programs import STEPS_UNDER_KILLS, GeneratedProgram
from harness import MODES


@pytest.mark.parametrize("count", [2, pytest.param(20, marks=pytest.mark.full)])
@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize("disturbance", DISTURBANCES)
def test_report_equals_ledger(disturbance, placement, mode, count):
    case = [DISTURBANCES.index(disturbance), PLACEMENTS.index(placement), list(MODES).index(mode)]
    first = 100 * int("".join(map(str, case)))
    with placement():
        for seed in range(first, first + count):
            print("seed", seed)
            disturbance(GeneratedProgram(seed), mode)


@pytest.mark.parametrize("count", [2, pytest.param(20, marks=pytest.mark.full)])
@pytest.mark.parametrize("mode", AGENT_MODES)
@pytest.mark.parametrize("kill", KILLS)
def test_program_outlives_the_supervisor(kill, mode, count):
    for seed in range(count):
        print("seed", seed)
        while not kill(GeneratedProgram(seed, STEPS_UNDER_KILLS), mode, longest_delay=0.05):
            continue
