"""Bad frees that are hard to prove, and the stacks that they come with."""

import harness
from harness import build


def functions(result, call):
    return harness.Site(call, result.report["frames"]).functions


def test_first_free_has_its_whole_stack(mode):
    """Other calls have made the same line busy by then."""
    count = 300 if mode == "no-agent" else 30000
    result = harness.trace(build("late_double_free.cc"), count, mode=mode)
    (misuse,) = result.process["misuses"]
    assert (misuse["kind"], result.process.notes) == ("double-free", [])
    expected = ["release", "close_session", "handle_error", "main"]
    assert functions(result, misuse["first_free"])[:4] == expected
    assert functions(result, misuse["call"])[:3] == ["release", "close_session", "main"]


def test_a_double_free_is_not_called_a_gap_in_coverage():
    text = harness.tracer(build("late_double_free.cc"), 1).stderr
    assert "Double free" in text and "not seen allocated" not in text


def test_inlined_operator_new_matches_the_librarys_delete():
    process = harness.trace(build("own_new.cc")).process
    (site,) = process.sites_in("main")
    assert (site["allocator"], site["totals"]["frees"], process["misuses"]) == ("malloc", 1, [])
