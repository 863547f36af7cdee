"""An allocator that is not seen whole gets no all-clear, no leak and no double free on a guess.
One that is seen whole is not called blind."""

import os

import pytest

import harness
from harness import PROGRAMS, build

TOY = PROGRAMS / "allocators/toy_allocator.c"


def toy_program(link, *flags):
    """toy_user.c with the allocator as a library, or linked in."""
    if link == "shared":
        return build("allocators/toy_user.c", *flags, build(TOY, *flags, "-shared", "-fPIC"))
    extra = {"linked": [], "stripped": ["-s"], "unoptimised": ["-O0"], "non-pie": ["-no-pie"]}
    return build("allocators/toy_user.c", *flags, TOY, *extra[link])


def check_blind(*argv, mode="watch"):
    """Returns the notes of the last process."""
    result = harness.trace("--leak-exit-code", 9, *argv, mode=mode)
    assert result.status == 125
    for process in result.report.processes:
        assert process["misuses"] == []
        if process["leaks"]:
            assert process["leaks"]["lost"]["blocks"] == process["leaks"]["indirect"]["blocks"] == 0
    return " ".join(result.report.processes[-1].notes)


@pytest.mark.parametrize("way", ["leak", "hold", "reuse", "give"])
@pytest.mark.parametrize("link", ["shared", "linked"])
def test_second_entry_point_is_found_in_the_code(link, way, mode):
    assert "toy_take" in check_blind(toy_program(link), way, mode=mode)


@pytest.mark.parametrize("link", ["stripped", "unoptimised", "non-pie"])
def test_second_entry_point_is_found_in_any_build(link):
    assert "can be entered through" in check_blind(toy_program(link), "leak")


@pytest.mark.parametrize(
    "way, words",
    [
        ("mix", "1 call freed a block that was not seen allocated; the first was free in main"),
        ("give", "50 calls returned a block that was not seen freed; the first was malloc in main"),
        ("fork", "Another process shows"),
        ("large-leak", "resident, which the calls seen do not explain"),
    ],
)
def test_second_entry_point_is_found_in_the_calls(way, words, mode):
    notes = check_blind(toy_program("linked", "-DHIDDEN_STATE"), way, mode=mode)
    assert words in notes and "can be entered" not in notes


def test_one_process_vouches_against_all_of_its_program():
    """The first run leaves no sign of its own, and its blocks look lost."""
    program = toy_program("linked", "-DHIDDEN_STATE")
    check_blind("sh", "-c", f"{program} hold; {program} mix")


@pytest.mark.full
def test_chromium(tmp_path):
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += [f"--user-data-dir={tmp_path}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    options = ["--breakpoint-only", "--depth", 4, "--only-program", "*/lib/chromium/chromium"]
    result = harness.tracer(*options, "chromium", *flags, "--dump-dom", "about:blank", timeout=600)
    assert "<html>" in result.stdout
    (verdict,) = [line for line in result.stderr.splitlines() if "  verdict " in line][:1]
    assert "Unknown: " in verdict and "PartitionAlloc" in result.stderr
    assert "double free" not in result.stderr.lower()


def test_verdict_says_why_also_from_a_trace(tmp_path):
    trace = tmp_path / "trace"
    live = harness.tracer("--record", trace, toy_program("shared"), "give")
    for result in live, harness.tracer("--read", trace):
        (verdict,) = [
            line
            for line in result.stderr.splitlines() + result.stdout.splitlines()
            if "  verdict " in line
        ]
        assert "Unknown: blocks were reused that were not seen freed" in verdict


@pytest.mark.parametrize("link", ["shared", "linked"])
def test_naming_the_entry_points_restores_sight(link):
    options = ["--allocator", "malloc=toy_take", "--allocator", "free=toy_give"]
    process = harness.trace(*options, toy_program(link), "leak").process
    assert process.notes == []
    assert process["leaks"]["lost"] == {"blocks": 99, "bytes": 99000}


@pytest.mark.parametrize("link", ["shared", "linked", "stripped", "unoptimised"])
def test_unused_entry_points_leave_real_faults_in_sight(link):
    process = harness.trace(toy_program(link, "-DSTANDARD_ONLY")).process
    assert process.notes == []
    assert process["leaks"]["lost"] == {"blocks": 1, "bytes": 100}
    assert [misuse["kind"] for misuse in process["misuses"]] == ["double-free"]


def test_second_entry_point_of_a_named_pool():
    program, first = build("allocators/two_way_pool.c"), ["--allocator", "malloc=pool_take"]
    assert "pool_take_pair" in check_blind(*first, program)
    process = harness.trace(*first, "--allocator", "malloc=pool_take_pair", program).process
    assert (process.notes, process["leaks"]["lost"]["blocks"]) == ([], 1)


def test_wrapper_is_not_blind():
    result = harness.trace("--leak-exit-code", 9, build("allocators/malloc_wrapper.c"))
    assert (result.status, result.process.notes) == (0, [])


def test_function_that_a_description_lacks():
    source = "allocators/future_mimalloc.c"
    notes = check_blind(build(source, "-DUSES_IT"))
    assert "mi_invented_alloc" in notes and "mi_stats_invented" not in notes
    assert harness.trace(build(source)).process.notes == []
