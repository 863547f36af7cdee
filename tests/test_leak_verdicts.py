"""Programs in which a leak is easily hidden, or a live block easily called lost."""

import pytest

import harness
from harness import build, trace
from leaking import ALLOCATORS, attached, kinds_in, last_process, launched, trace_under

NOTHING = {"blocks": 0, "bytes": 0}
WITHOUT_HEADERS = ["jemalloc", "tcmalloc", "mimalloc"]
COMMON = ["glibc", "glibc-static", *WITHOUT_HEADERS, "jemalloc-static", "tcmalloc-static"]


def assert_only_lost(process, blocks, size):
    leaks = process["leaks"]
    assert leaks["lost"] == {"blocks": blocks, "bytes": size}
    assert (leaks["indirect"], leaks["possible"], process["misuses"]) == (NOTHING, NOTHING, [])


def preloaded(allocator, program, mode):
    library = ALLOCATORS[allocator][2]
    return last_process(launched([program], mode, library and {"LD_PRELOAD": library}))


@pytest.mark.parametrize("allocator", ["glibc", *WITHOUT_HEADERS])
def test_pointers_in_a_recycled_block(allocator, mode):
    assert_only_lost(preloaded(allocator, build("leaks/recycled.cc"), mode), 1000, 100000)


@pytest.mark.parametrize("allocator", COMMON)
def test_leaks_from_a_much_used_heap(allocator, mode):
    compiler, flags, library = ALLOCATORS[allocator]
    program = build("scattered_leaks.c", *flags, cc=compiler)
    result = launched([program], mode, library and {"LD_PRELOAD": library})
    assert int(result.stdout) == 734
    assert 0.99 * 734 <= last_process(result)["leaks"]["lost"]["blocks"] <= 734


@pytest.mark.parametrize("allocator", WITHOUT_HEADERS)
def test_the_end_of_a_vector_holds_nothing(allocator, mode):
    process = preloaded(allocator, build("leaks/end_pointer.cc"), mode)
    assert kinds_in(process, "lose()") == {"lost": 64000}
    assert process["leaks"]["lost"] == {"blocks": 1000, "bytes": 64000}


@pytest.mark.parametrize("flags, kind", [(["-O0"], "lost"), (["-g0"], "possible")])
def test_the_end_of_a_vector_in_other_builds(flags, kind):
    program = build("leaks/end_pointer.cc", *flags)
    process = preloaded("jemalloc", program, "breakpoint-only")
    assert kinds_in(process, "lose()") == {kind: 64000}


@pytest.mark.parametrize(
    "scenario, losses",
    [
        ("keep", [0]),
        ("free", [123]),
        ("threaded", [123]),
        ("drop", [40]),
        ("orphan", [40]),
        ("grandchild", [0, 40]),
    ],
)
def test_a_forked_childs_leaks(scenario, losses, mode, tmp_path):
    result = trace("--record", tmp_path / "trace", build("leaks/forks.c"), scenario, mode=mode)
    parent, *children = result.report.processes
    assert_only_lost(parent, 2, 1000)
    for child, size in zip(children, losses, strict=True):
        assert_only_lost(child, int(size > 0), size)
    if losses[-1] == 40:
        site = children[-1].site("set_up")
        assert (site["inherited"], site["totals"]["allocations"]) == (True, 0)
    assert trace("--read", tmp_path / "trace").report == result.report


def test_what_a_parent_with_a_pool_passes_on_is_a_root():
    result = trace("--allocator", "malloc=pool_take", build("leaks/forks.c"), "pool")
    parent, child = result.report.processes
    assert parent.sites_in("main") and kinds_in(child, "run_child") == {"reachable": 123}


@pytest.mark.parametrize("flags", [[], ["-static"]])
@pytest.mark.parametrize("way", ["exit", "_exit", "quick_exit", "abort", "assert", "raise", "errx"])
def test_every_way_out_leaves_its_frames_out(way, flags, mode):
    process = trace(build("leaks/stale_stack.c", *flags), way, mode=mode).process
    assert_only_lost(process, 1, 77)


@pytest.mark.parametrize("allocator", COMMON)
def test_pointers_in_usable_slack(allocator, mode):
    assert_only_lost(trace_under(allocator, "leaks/usable_size.c", mode), 30, 210)


@pytest.mark.parametrize("place", ["frame", "block"])
@pytest.mark.parametrize("way, lost", [("signal", 100), ("coroutine", 0)])
def test_exit_on_another_stack(way, lost, place, mode):
    result = trace(build("leaks/other_stacks.c"), way, place, mode=mode)
    assert result.status == 0
    assert_only_lost(result.process, int(lost > 0), lost)


@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_roots_in_odd_places(flags, mode, tmp_path):
    result = trace(build("leaks/odd_roots.c", *flags), tmp_path / "shared", mode=mode)
    assert result.status == 0
    assert_only_lost(result.process, 1, 100)


@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_a_finished_thread_holds_only_an_awaited_result(flags, mode):
    assert_only_lost(trace(build("leaks/finished_threads.c", *flags), mode=mode).process, 3, 666)


def test_older_blocks_hold_until_they_are_freed(mode):
    process = last_process(attached([build("leaks/older_blocks.c")], mode))
    assert kinds_in(process, "keep_on_stack") == {"reachable": 200}
    assert kinds_in(process, "keep_in_older") == {"reachable": 300}
    assert kinds_in(process, "lose_with_older") == {"lost": 100}


def test_blocks_held_from_inside_by_a_rule(mode):
    process = trace(build("leaks/held_inside.c"), mode=mode).process
    for function in ["keep_after_header", "keep_by_link", "keep_sds"]:
        assert list(kinds_in(process, function)) == ["reachable"], function
    assert kinds_in(process, "scatter") == {"possible": 2000}


# What is left of structures.c's leaks when one function is suppressed.
@pytest.mark.parametrize(
    "function, lost, indirect",
    [
        ("vendor_table", 104 + 200 + 7, 3 * 1030 + 409),
        ("own_table", 96 + 200 + 7, 10 * 1030 + 409),
        ("make_child", 96 + 104 + 200 + 7, 50 + 409),
        ("make_ring_node", 96 + 104 + 7, 13 * 1030 + 50),
    ],
)
def test_a_suppression_covers_what_hangs_from_its_blocks(function, lost, indirect, tmp_path):
    path, recorded = tmp_path / "one.supp", tmp_path / "trace"
    path.write_text(f"leak:{function}\n")
    program = build("leaks/structures.c")
    live = trace("--suppressions", path, "--record", recorded, program).process["leaks"]
    assert (live["lost"]["bytes"], live["indirect"]["bytes"]) == (lost, indirect)
    assert trace("--suppressions", path, "--read", recorded).process["leaks"] == live

    sanitized = build("leaks/structures.c", "-fsanitize=leak", "-fno-omit-frame-pointer")
    # Stale pointers on the stack would hide some of the leaks from it.
    options = f"suppressions={path}:use_stacks=0:use_registers=0"
    log = harness.run([sanitized], env={"LSAN_OPTIONS": options}).stderr
    assert f"SUMMARY: LeakSanitizer: {lost + indirect} byte(s)" in log


@pytest.mark.full
def test_threads_that_are_killed_at_a_breakpoint_lose_nothing():
    """About one child in a hundred dies so, which takes several runs to meet."""
    for _ in range(4):
        report = trace(build("leaks/killed_in_malloc.c"), mode="no-agent").report
        assert len(report.processes) == 151
        assert not any(process["leaks"]["lost"]["blocks"] for process in report.processes)
