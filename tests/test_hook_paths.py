"""The hooks stay short, and a signal at any of their instructions loses or repeats no call."""

import pytest

from harness import build, trace
from stress_programs import UNSUPPORTED

# The agent's instructions for one block: about a fifth more than gcc 12 gives, for other compilers.
BUDGETS = {
    ("breakpoint-only", "malloc"): 920,
    ("breakpoint-only", "new"): 1460,
    ("watch", "malloc"): 1210,
    ("watch", "new"): 1740,
}


def run_rounds(mode, function, way):
    """The number of instructions or signals, once the report has been checked."""
    result = trace(build("hook_instructions.c"), function, way, mode=mode)
    if result.status == UNSUPPORTED:
        pytest.skip(result.stdout.strip())
    assert result.status == 0, result.stdout
    count, blocks = map(int, result.stdout.split())
    sites = result.process.sites_in("use_block")
    for total in ["allocations", "frees", *(["stores"] if mode == "watch" else [])]:
        assert sum(site["totals"][total] for site in sites) == blocks
    assert not result.process["misuses"] and not result.process.notes
    return count


@pytest.mark.parametrize("mode, function", BUDGETS)
def test_instructions_for_a_block(mode, function):
    # Where the libraries land decides whether two jumps share an entry of the agent's tables.
    counts = (run_rounds(mode, function, "count") for _ in range(4))
    assert any(200 < count <= BUDGETS[mode, function] for count in counts)


@pytest.mark.full
@pytest.mark.parametrize("mode, function", BUDGETS)
def test_a_signal_at_every_instruction(mode, function):
    assert run_rounds(mode, function, "interrupt") > 200
