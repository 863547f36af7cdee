"""Programs and surroundings in which tracing could crash, hang or slow a correct target."""

from harness import build, trace


def assert_clean(process, allocations, function):
    """Traced to the end, with this many allocations under `function`, and nothing to report."""
    assert sum(site["totals"]["allocations"] for site in process.sites_in(function)) == allocations
    assert (process.notes, process["misuses"]) == ([], [])
    assert process["leaks"]["lost"]["blocks"] == 0


def test_new_threads_on_the_stacks_of_joined_ones(mode):
    items = 5 if mode == "no-agent" else 1000
    result = trace(build("short_threads.c"), items, mode=mode)
    assert (result.stdout, result.status) == ("ok short_threads\n", 0)
    assert_clean(result.process, 400 * (items + 1), "produce")
