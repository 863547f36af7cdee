"""A signal at any instruction of translated code sees the true state, and spoils no count."""

from pathlib import Path

import pytest

import random_code
from harness import build, trace
from stress_programs import UNSUPPORTED

HAS_BMI = "bmi2" in Path("/proc/cpuinfo").read_text().split()
SEQUENCES = 8


def counts_of(process):
    by_instruction = {
        process.frames[each["frame"]]["offset"]: (each["loads"], each["stores"])
        for each in process["accessors"]
        if (process.frames[each["frame"]]["function"] or "").startswith("sequence")
    }
    return process.site("make_arena")["totals"], by_instruction


def sweep(seed, directory, *options):
    """For each sequence: its states, how many of them a handler saw, and the number of signals."""
    source = directory / f"random{seed}.s"
    source.write_text(random_code.assembly(seed, HAS_BMI, count=SEQUENCES, length=40))
    program = build("every_instruction.c", source)
    calm, interrupted = (trace(program, way, *options) for way in ["calm", "interrupted"])
    if calm.status == UNSUPPORTED:
        pytest.skip(calm.stdout.strip())
    assert calm.status == interrupted.status == 0, interrupted.stdout
    expected, found = (counts_of(each.process) for each in [calm, interrupted])
    assert found == expected and expected[0]["loads"] and (options or expected[1])
    return [tuple(map(int, line.split())) for line in interrupted.stdout.splitlines()]


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 12))]
)
def test_random_code(seed, tmp_path):
    results = sweep(seed, tmp_path)
    assert len(results) == SEQUENCES
    for states, seen, signals in results:
        assert seen == states and signals > 2 * states


@pytest.mark.full
def test_calls_strings_the_allocator_and_the_agent(tmp_path):
    ((states, seen, signals),) = sweep(1, tmp_path, "everywhere")
    # No breakpoint falls between the steps of a string instruction.
    assert seen > 0.95 * states and signals > 5 * states
