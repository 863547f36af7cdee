"""Generated programs get the reports that their ledgers call for. `make soak` runs many more."""

import pytest

from disturbances import DISTURBANCES, PLACEMENTS
from generated_programs import GeneratedProgram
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
