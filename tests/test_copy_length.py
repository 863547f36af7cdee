"""Translated code stays short: its time follows the number of instructions that it runs."""

import pytest

from harness import build, trace
from stress_programs import UNSUPPORTED

# For each function of the program, the instructions that its copy runs beyond an empty one's.
# Each call has one more, for the nop that may align it.
BY_DEFAULT = {
    "small_load": 17,
    "large_load": 14,
    "stack_load": 7,
    "load_between_flags": 29,
    "four_loads": 34,
    "global_update": 2,
    "scratch_registers": 5,
    "leaf_call": 18,
    "framed_call": 16,
    "plt_call": 16,
    "switch_jump": 11,
}
WITH_LAYOUT = BY_DEFAULT | {
    "small_load": 26,
    "large_load": 22,
    "load_between_flags": 42,
    "four_loads": 104,
}


def count_instructions(options):
    result = trace(*options, build("copy_instructions.c"))
    if result.status == UNSUPPORTED:
        pytest.skip(result.stdout.strip())
    assert result.status == 0, result.stdout
    counts = {name: int(count) for name, count in map(str.split, result.stdout.splitlines())}
    empty = counts.pop("nothing")
    return {name: count - empty for name, count in counts.items()}


@pytest.mark.parametrize("options, budgets", [([], BY_DEFAULT), (["--layout"], WITH_LAYOUT)])
def test_instructions_of_copies(options, budgets):
    # Where the stack and the libraries land decides whether the stack shares a table of the shadow
    # with the heap, and whether two jumps share an entry of the agent's table.
    runs = [count_instructions(options) for _ in range(6)]
    for name, budget in budgets.items():
        assert budget / 2 < min(counts[name] for counts in runs) <= budget, name
