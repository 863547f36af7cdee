"""Every function of a known allocator is seen, with the right size, and ends the right blocks."""

import pytest

import harness
from harness import build

# The source, and the flags that link its allocator.
INTERFACES = {
    "mimalloc": ("mimalloc_interface.c", "-lmimalloc"),
    "jemalloc": ("jemalloc_interface.c", "-ljemalloc"),
    "static-jemalloc": ("jemalloc_interface.c", "-l:libjemalloc_pic.a", "-lm", "-lstdc++"),
    "tcmalloc": ("tcmalloc_interface.cc", "-ltcmalloc_minimal"),
    "tbb": ("tbb_interface.cc", "-ltbbmalloc"),
    "tbb-proxy": ("tbb_interface.cc", "-ltbbmalloc", "-Wl,--no-as-needed", "-ltbbmalloc_proxy"),
    "renamed": ("renamed_allocators.c",),
}


def check_clean_run(result, mode):
    process = result.process
    assert result.status == 0, result.stderr
    assert process["mode"] == mode
    assert (process.notes, process["misuses"], process["coverage"]["unknown_frees"]) == ([], [], 0)
    return process


def line_in(site, source):
    frames = [frame for frame in site.frames if (frame.get("file") or "").endswith(source)]
    return frames[0]["line"] if frames else None


@pytest.mark.parametrize("name", INTERFACES)
def test_interface(name, mode):
    """The program prints the line and size of each block that it loses."""
    source, *flags = INTERFACES[name]
    result = harness.trace(build(f"allocators/{source}", *flags), mode=mode)
    process = check_clean_run(result, mode)
    expected = [tuple(map(int, line.split())) for line in result.stdout.splitlines()]
    lost = [site for site in process.sites if site["leaks"]["lost"]["blocks"]]
    found = [(line_in(site, source), site["leaks"]["lost"]["bytes"]) for site in lost]
    assert expected and sorted(found) == sorted(expected)
    assert process["leaks"]["indirect"]["blocks"] == process["leaks"]["possible"]["blocks"] == 0


def test_arenas_end_their_blocks_in_a_trace_file_too(tmp_path):
    program = build("allocators/jemalloc_interface.c", "-ljemalloc")
    live = harness.trace("--record", tmp_path / "trace", program).process
    for site in live.sites_in("fill"):
        assert site["totals"]["live_blocks"] == 0
    assert sum(site["totals"]["frees"] for site in live.sites_in("fill")) == 3 * 52
    assert harness.trace("--read", tmp_path / "trace").process["totals"] == live["totals"]


@pytest.mark.parametrize("setting", ["", "always-malloc"])
def test_glib_slices(setting, mode):
    flags = harness.run(["pkg-config", "--cflags", "--libs", "gobject-2.0"]).stdout.split()
    result = harness.trace(
        build("allocators/slices.c", *flags), mode=mode, env={"G_SLICE": setting}
    )
    process = check_clean_run(result, mode)
    assert process["leaks"]["lost"] == {"blocks": 400, "bytes": 400 * 24}
    assert process["leaks"]["indirect"] == {"blocks": 200, "bytes": 200 * 128}
    listed = [site for site in process.sites_in("churn") if "g_slist_prepend" in site.functions]
    assert [(site["totals"]["frees"], site["totals"]["live_blocks"]) for site in listed] == [
        (600, 0)
    ]


@pytest.mark.parametrize("new", ["noinline", "always_inline"])
@pytest.mark.parametrize("delete", ["noinline", "always_inline"])
def test_operator_new_with_a_header(new, delete, mode):
    source = "allocators/header_new.cc"
    program = build(source, f"-DNEW_INLINING={new}", f"-DDELETE_INLINING={delete}", "-w")
    process = check_clean_run(harness.trace(program, mode=mode), mode)
    (live,) = [site for site in process.sites_in("main") if site["totals"]["live_blocks"]]
    assert harness.line_of("leak", source) in [frame["line"] for frame in live.frames]
    assert process["leaks"]["lost"] == {"blocks": 1, "bytes": 1000 if new == "noinline" else 1016}
    assert sum(site["totals"]["allocations"] for site in process.sites_in("main")) == 103


def test_free_that_jumps_to_itself(mode, tmp_path):
    library = build("allocators/new_libc.c", "-shared", "-fPIC", "-w", "-Wl,-soname,libc.so.new")
    (tmp_path / "libc.so.new").symlink_to(library)
    program = build("allocators/sized_frees.c", library)
    process = harness.trace(program, mode=mode, env={"LD_LIBRARY_PATH": str(tmp_path)}).process
    assert (process["totals"]["allocations"], process["totals"]["frees"]) == (4, 4)
    assert [(each["kind"], each["count"]) for each in process["misuses"]] == [("double-free", 1)]


def test_pool_whose_first_block_begins_its_chunk(mode):
    program = build("allocators/bare_pool.c")
    result = harness.trace("--allocator", "malloc=pool_take", program, mode=mode)
    process = check_clean_run(result, mode)
    assert (process["totals"]["allocations"], process["totals"]["live_bytes"]) == (12, 48 + 64)
    assert process["leaks"]["lost"] == {"blocks": 1, "bytes": 64}
