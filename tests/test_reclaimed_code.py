"""Translations that can no longer run are reclaimed, and no call or access is lost by that."""

import pytest

from harness import build, trace

WORDS = 200  # As in jit_churn.c.
FIRST_CACHE_MIB = 32


def churn(kind, threads, rounds):
    """Checks the counts, and returns the cache's size in MiB and how often it was replaced."""
    result = trace(build("jit_churn.c"), kind, threads, rounds)
    assert result.status == 0
    parent, child = result.report.processes
    for process, calls in (parent, threads * rounds), (child, rounds // 2):
        totals = [site["totals"] for site in process.sites_in("run_on_new_block")]
        assert sum(each["allocations"] for each in totals) == calls
        assert sum(each["stores"] for each in totals) == calls * WORDS
        assert sum(each["loads"] for each in totals) == calls * 2
        assert all("least busy instructions" in note for note in process.notes)
    return result, *map(int, result.stdout.split())


@pytest.mark.parametrize("kind", ["rewritten", "remapped"])
def test_dead_code_does_not_pile_up(kind):
    _, size, replacements = churn(kind, 3, 800)
    assert size == FIRST_CACHE_MIB and replacements >= 2


def test_instructions_keep_their_counts():
    result, _, replacements = churn("rewritten", 1, 600)
    process = result.report.processes[0]
    assert replacements and not process.notes
    generated = [
        each["stores"]
        for each in process["accessors"]
        if not process.frames[each["frame"]]["module"]
    ]
    assert generated == [600] * WORDS


def test_live_code_is_not_translated_again():
    _, size, replacements = churn("kept", 2, 600)
    assert size > FIRST_CACHE_MIB and replacements == 0


@pytest.mark.full
def test_more_code_than_the_largest_cache_holds():
    _, size, replacements = churn("rewritten", 4, 10_000)
    assert size == FIRST_CACHE_MIB and replacements * size > 1024
