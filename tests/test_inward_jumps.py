"""No patch is set over an instruction that a distant jump leads to."""

import pytest

from harness import build, trace


# The search takes 16 bytes at a time, in reads of 128 KiB.
@pytest.mark.parametrize("gap", [1000, 1001, 1006, 1011, 200_000])
def test_far_jump_into_an_entry(gap):
    program = build("far_jump_inside.c", f"-DGAP={gap}")
    options = ["--allocator", "malloc=take"]
    result = trace(*options, "sh", "-ec", '"$0"; "$0"', program, mode="breakpoint-only")
    assert (result.status, result.stdout) == (0, "0 16\n" * 2)
    for process in result.report.processes[-2:]:
        assert 8 in [site["totals"]["bytes_allocated"] for site in process.sites_in("main")]
