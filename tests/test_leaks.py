"""The leak check, suppressions and --leak-exit-code on real programs."""

import functools
import re
import signal
import subprocess

import pytest

import harness
from harness import build, trace, tracer
from leaking import ALLOCATORS, KINDS, kinds_in, last_process, launched, shell, trace_under

# For each function of leak_kinds.c, the bytes of each kind that it leaves.
EXPECTED = {
    "lose_list": {"lost": 100, "indirect": 230},
    "lose_cycle": {"lost": 200, "indirect": 200},
    "keep_interior": {"possible": 610},
    "keep_list": {"reachable": 1230},
    "lose_in_freed_block": {"lost": 500},
    "lose_in_dead_frame": {"lost": 600},
    "lose_copy": {"lost": 7},
    "lose_last": {"lost": 40008},
    "lose_in_thread": {"lost": 1610},
    "keep_in_thread": {"reachable": 900},
}


@functools.cache
def memcheck(program, *options):
    """Valgrind's totals of lost and indirectly lost blocks."""
    log = harness.run(["valgrind", "--leak-check=full", *options, program]).stderr.replace(",", "")
    totals = {}
    for kind, word in [("lost", "definitely"), ("indirect", "indirectly")]:
        size, blocks = re.search(rf"{word} lost: (\d+) bytes in (\d+) blocks", log).groups()
        totals[kind] = {"blocks": int(blocks), "bytes": int(size)}
    return totals


def lost_totals(process):
    return {kind: process["leaks"][kind] for kind in ["lost", "indirect"]}


@pytest.mark.parametrize("source", ["leak_kinds.c", "leak_kinds.cc"])
def test_totals_equal_memchecks(source, mode):
    program = build(source)
    process = trace(program, mode=mode).process
    assert lost_totals(process) == memcheck(program)
    assert process["misuses"] == []
    assert process["coverage"]["unknown_frees"] == 0
    assert sum(process["leaks"][kind]["bytes"] for kind in KINDS) == process["totals"]["live_bytes"]


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_every_kind_under_every_allocator(allocator, mode):
    process = trace_under(allocator, "leak_kinds.c", mode)
    assert {function: kinds_in(process, function) for function in EXPECTED} == EXPECTED
    assert process["misuses"] == []
    # Nothing of the runtime's is blamed.
    ours = [site for function in [*EXPECTED, "resize"] for site in process.sites_in(function)]
    for kind in ["lost", "indirect", "possible"]:
        assert process["leaks"][kind]["bytes"] == sum(each["leaks"][kind]["bytes"] for each in ours)


@pytest.mark.parametrize("allocator", [name for name in ALLOCATORS if "malloc" in name])
def test_blocks_on_round_addresses(allocator, mode):
    process = trace_under(allocator, "round_addresses.c", mode)
    assert kinds_in(process, "lose") == {"lost": 300}
    assert kinds_in(process, "keep") == {"reachable": 200}


@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_only_links_are_cleared(flags, mode):
    assert trace(build("recycled_block.c", *flags), mode=mode).status == 0


@pytest.mark.parametrize(
    "scenario", ["detached", "unjoined", "no-guard", "own-stack", "main-exits", "coroutine"]
)
def test_thread_stacks(scenario, mode):
    process = trace(build("thread_roots.c"), scenario, mode=mode).process
    assert kinds_in(process, "lose") == {"lost": 100}
    assert kinds_in(process, "keep") == {"reachable": 200}


def test_stripped_jemalloc_that_starts_itself(mode, tmp_path):
    """Without libstdc++, no call of malloc comes before the library's constructor."""
    library = tmp_path / "libjemalloc.so.2"
    shell(f"gcc -shared -s -umalloc -Wl,-soname,{library.name} -l:libjemalloc_pic.a -lm", tmp_path)
    (tmp_path / "a.out").rename(library)
    process = last_process(launched([build("leak_kinds.c")], mode, {"LD_PRELOAD": library}))
    assert {function: kinds_in(process, function) for function in EXPECTED} == EXPECTED


def test_a_leak_names_its_thread(mode):
    process = trace(build("leak_kinds.c"), mode=mode).process
    for site in process.sites_in("lose_in_thread"):
        (thread,) = site["threads"]
        assert (thread["name"], thread["leaked_blocks"]) == ("loser", 1)
        assert thread["tid"] != process["pid"]


def test_interior_pointers_of_cxx_and_bad_alloc(mode):
    program = build("leak_kinds.cc")
    result = trace(program, "throw", mode=mode)
    assert result.stdout == "caught\ndone\n"
    assert lost_totals(result.process) == memcheck(program)
    assert result.process["leaks"]["possible"]["blocks"] == 0
    assert result.process["coverage"]["unknown_frees"] == 0


def test_no_pointer_falls_between_the_parts_of_a_large_check():
    process = trace(build("large_graph.c"), mode="breakpoint-only").process
    assert kinds_in(process, "keep_at_page_ends") == {"reachable": 8 * 20000}
    assert kinds_in(process, "keep_list") == {"reachable": 8 * 150000}
    assert kinds_in(process, "lose_list") == {"lost": 8, "indirect": 8 * 149999}


def test_inherited_blocks_are_roots(mode):
    parent, child = trace(build("forked_holder.c"), mode=mode).report.processes
    assert parent["leaks"]["lost"]["blocks"] == 0
    assert kinds_in(child, "keep") == {"reachable": 100}
    assert kinds_in(child, "lose") == {"lost": 200}
    assert (child["coverage"]["unknown_frees"], child["misuses"]) == (1, [])


def test_pool_with_chunks_of_its_own(mode):
    options = ["--allocator", "malloc=arena_take", "--allocator", "free=arena_give"]
    process = trace(*options, build("arena.c"), mode=mode).process
    assert kinds_in(process, "discard_arena") == {}
    assert kinds_in(process, "lose_object") == {"lost": 48}
    assert kinds_in(process, "keep_object") == {"reachable": 64}
    assert (process["totals"]["allocations"], process["coverage"]["unknown_frees"]) == (4, 0)


def test_growth_after_attach(mode):
    with harness.start([build("growing_service.c")], stdout=subprocess.PIPE) as service:
        assert harness.read_line(service.stdout) == "ready"
        process = trace("--attach", service.pid, "--duration", "1s", mode=mode).process
    growth = {
        name: process.site(name)["growth_bytes_per_second"]
        for name in ["grow_cache", "drip", "renew_pool"]
    }
    assert growth["grow_cache"] > growth["drip"] > growth["renew_pool"] == 0
    assert list(kinds_in(process, "grow_cache")) == ["reachable"]
    assert "lost" in kinds_in(process, "drip")
    assert process["misuses"] == []


def test_a_busy_process_has_no_false_leaks(mode):
    with harness.start([build("busy_holder.c")], stdout=subprocess.PIPE) as service:
        assert harness.read_line(service.stdout) == "ready"
        options = ["--interval", "10ms", "--duration", "500ms"]
        result = trace("--attach", service.pid, *options, mode=mode)
    assert result.process["totals"]["allocations"] > 0
    for report in result.reports:
        assert (report.process["leaks"]["lost"]["blocks"], report.process["misuses"]) == (0, [])


def test_fragmentation(mode):
    process = trace(build("fragmented.c"), mode=mode).process
    assert process.site("pin")["pinned_pages"] >= 590
    assert process["memory"]["resident_bytes"] > 100 * process["totals"]["live_bytes"]


@pytest.mark.parametrize(
    "kind, call, allocation, first_free, status",
    [
        ("double-free", "release_again", "allocate", "release", 128 + signal.SIGABRT),
        ("interior-free", "release", "allocate", None, 128 + signal.SIGABRT),
        ("mismatched-free", "release", "construct", None, 0),
    ],
)
def test_misuse(kind, call, allocation, first_free, status, mode):
    result = trace(build("misuse.cc"), kind, mode=mode)
    (misuse,) = result.process["misuses"]

    def functions(role):
        return harness.Site(misuse[role], result.report["frames"]).functions

    assert (result.status, misuse["kind"], misuse["count"]) == (status, kind, 1)
    assert functions("allocation")[:2] == [allocation, "main"]
    assert functions("call")[0] == call
    assert misuse["fatal"] == bool(status)
    if misuse["fatal"]:
        assert functions("call")[1] == "main"
    if first_free:
        assert functions("first_free")[0] == first_free


@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_thread_exit_is_no_misuse(flags, mode):
    process = trace(build("misuse.cc", *flags), "none", mode=mode).process
    assert (process["misuses"], process["coverage"]["unknown_frees"]) == ([], 0)


@pytest.mark.parametrize("source", ["leak_kinds.c", "leak_kinds.cc"])
def test_valgrinds_own_suppressions(source, tmp_path):
    program = build(source)
    command = ["valgrind", "-q", "--leak-check=full", "--show-leak-kinds=definite,indirect"]
    generated = harness.run([*command, "--gen-suppressions=all", program]).stderr
    path = tmp_path / "generated.supp"
    path.write_text("\n".join(re.findall(r"^{$.*?^}$", generated, re.MULTILINE | re.DOTALL)))
    result = trace("--suppressions", path, "--leak-exit-code", 9, program)
    total = sum(amount["bytes"] for amount in memcheck(program).values())
    assert (result.status, result.process["leaks"]["suppressed"]["bytes"]) == (0, total)


def test_leak_exit_code_follows_suppressions(tmp_path):
    program = build("leak_kinds.c")
    path = tmp_path / "lsan.supp"
    path.write_bytes(b"\xef\xbb\xbf# Known.\r\n  leak:^lose_\r\n")
    result = trace("--suppressions", path, "--leak-exit-code", 9, program)
    assert (result.status, result.process["leaks"]["lost"]) == (9, {"blocks": 1, "bytes": 700})
    other = tmp_path / "more.supp"
    other.write_text("leak:resize\n")
    result = tracer("--suppressions", path, "--suppressions", other, "--leak-exit-code", 9, program)
    assert result.status == 0
    assert "43.1 KiB suppressed in 12 blocks" in result.stderr


def test_malformed_suppressions_stop_the_launch(tmp_path):
    path = tmp_path / "bad.supp"
    path.write_text("leak:fine\n\nleek:typo\n")
    result = tracer("--suppressions", path, "echo", "ran")
    assert (result.status, result.stdout) == (125, "")
    assert f"{path}:3:" in result.stderr
