"""One leaking program gives one answer, whatever its build, its allocator and the mode."""

import shutil

import pytest

import harness
from harness import PROGRAMS, build
from leaking import (
    SOURCE,
    attached,
    check_counts,
    check_portable_leak,
    drop_section_headers,
    last_process,
    launched,
    shell,
    source_stack,
)

each_runner = pytest.mark.parametrize("runner", [launched, attached])

BUILDS = {
    "pie": ["gcc"],
    "unoptimised": ["gcc", "-O0"],
    "non-pie": ["gcc", "-fno-pie", "-no-pie"],
    "static": ["gcc", "-static"],
    "static-pie": ["gcc", "-static-pie"],
    "no-plt": ["gcc", "-fno-plt"],
    "lto": ["gcc", "-flto"],
    "cet": ["gcc", "-fcf-protection=full", "-Wl,-z,ibtplt"],
    "clang-lld": ["clang", "-fuse-ld=lld"],
    "musl": ["musl-gcc"],
    "musl-static": ["musl-gcc", "-static"],
    "debug-frame": ["gcc", "-fno-asynchronous-unwind-tables"],
    "own-allocator": ["gcc", PROGRAMS / "bump_malloc.c"],
}

# The library, and its own names for malloc and free.
ALLOCATORS = {
    "jemalloc": ("libjemalloc.so.2", "mallocx", "dallocx"),
    "tcmalloc": ("libtcmalloc_minimal.so.4", "tc_malloc", "tc_free"),
    "mimalloc": ("libmimalloc.so", "mi_malloc", "mi_free"),
}


@each_runner
@pytest.mark.parametrize("name", BUILDS)
def test_build(name, runner, mode):
    compiler, *flags = BUILDS[name]
    check_portable_leak(runner([build(SOURCE, *flags, cc=compiler)], mode), mode, runner)


@each_runner
@pytest.mark.parametrize("how", ["linked", "preloaded"])
@pytest.mark.parametrize("name", ALLOCATORS)
def test_allocator(name, how, runner, mode):
    library = ALLOCATORS[name][0]
    if how == "linked":
        result = runner([build(SOURCE, f"-l:{library}")], mode)
    else:
        result = runner([build(SOURCE)], mode, {"LD_PRELOAD": library})
    check_portable_leak(result, mode, runner)
    assert any(name in each for each in last_process(result)["coverage"]["allocators"])


@each_runner
@pytest.mark.parametrize("name", ALLOCATORS)
def test_own_entry_points(name, runner, mode):
    library, *functions = ALLOCATORS[name]
    result = runner([build("named_allocator.c"), *functions], mode, {"LD_PRELOAD": library})
    check_counts(last_process(result).site("leak_one"), 2, 1, 200, True, runner)


@pytest.mark.parametrize("library", [None, *(each[0] for each in ALLOCATORS.values())])
def test_allocators_links_hide_few_leaks(library, mode):
    """Links that a block's owner could have written itself must still count, so a few do."""
    result = launched([build("scattered_leaks.c")], mode, library and {"LD_PRELOAD": library})
    leaked = int(result.stdout)
    assert 0.9 * leaked <= last_process(result)["leaks"]["lost"]["blocks"] <= leaked


def test_unknown_allocator_tables_are_named(tmp_path):
    shutil.copy(build(SOURCE, "-l:libjemalloc_pic.a", "-lm", "-lstdc++"), tmp_path / "program")
    assert launched([tmp_path / "program"], "watch").process.notes == []
    shell("strip program", tmp_path)
    (note,) = launched([tmp_path / "program"], "watch").process.notes
    assert "may hide some leaks" in note


@each_runner
def test_libc_without_section_headers(runner, mode, tmp_path):
    shell('cp "$(gcc -print-file-name=libc.so.6)" .', tmp_path)
    drop_section_headers(tmp_path / "libc.so.6")
    result = runner([build(SOURCE)], mode, {"LD_LIBRARY_PATH": str(tmp_path)})
    check_portable_leak(result, mode, runner)
    assert str(tmp_path / "libc.so.6") in [frame["module"] for frame in result.report["frames"]]


@each_runner
def test_script(runner, mode, tmp_path):
    shutil.copy(build(SOURCE), tmp_path / "interpreter")
    script = tmp_path / "script"
    script.write_text(f"#!{tmp_path}/interpreter\n")
    script.chmod(0o755)
    check_portable_leak(runner([script], mode), mode, runner)


@each_runner
def test_started_through_the_loader(runner, mode):
    result = runner(["/lib64/ld-linux-x86-64.so.2", build(SOURCE)], mode)
    check_portable_leak(result, mode, runner)


@each_runner
def test_second_libc(runner, mode):
    result = runner(
        [build("plugin_host.c"), "dlmopen", build("plugin_named.c"), "plugin_leak"], mode
    )
    site = result.process.site("plugin_leak")
    assert site.functions[:2] == ["plugin_leak", "main"]
    check_counts(site, 1, 1, 100, True, runner)


@each_runner
def test_pool(runner, mode):
    options = ["--allocator", "malloc=pool_take", "--allocator", "free=pool_give"]
    process = runner([build("pool_leak.c")], mode, options=options).process
    sites = {site["allocator"]: site for site in process.sites_in("main")}
    check_counts(sites["malloc"], 1, 1, 4096, False, runner)
    assert sites["pool_take"]["totals"]["allocations"] == 3
    assert sites["pool_take"]["totals"]["live_bytes"] == 96
    assert sites["pool_take"]["leaks"]["lost"] == {"blocks": 1, "bytes": 48}


@pytest.fixture(scope="module")
def rust_program(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rust")
    shutil.copy(PROGRAMS / "rust_leak.rs", directory)
    shell("rustc -g -O rust_leak.rs", directory)
    return directory / "rust_leak"


@pytest.mark.full
@each_runner
def test_rust(rust_program, runner, mode):
    process = runner([rust_program], mode).process
    (site,) = process.sites_in("rust_leak::leak_nodes")
    check_counts(site, 3, 3, 120, True, runner)
    innermost = ("rust_leak::leak_nodes", harness.line_of("leak_nodes", "rust_leak.rs"))
    assert source_stack(site, "rust_leak.rs")[0] == innermost
    assert process["coverage"]["truncated_stacks"] == 0


def test_hooked_allocators_are_named(mode):
    coverage = launched([build(SOURCE)], mode).process["coverage"]
    assert {"libc.so.6:malloc", "libc.so.6:calloc", "libc.so.6:free"} <= set(coverage["allocators"])
    assert coverage["notes"] == []


def check_no_all_clear(program, mode):
    process = harness.trace(program, mode=mode).report.processes[0]
    assert process.notes
    assert process["leaks"] is None
    result = harness.tracer(*harness.MODES[mode], "--leak-exit-code", 9, program)
    assert "no leaks" not in result.stderr.lower()
    assert result.status == 125
    return process


def test_stripped_static_program_gets_no_all_clear(mode):
    process = check_no_all_clear(build(SOURCE, "-static", "-s"), mode)
    assert process["coverage"]["allocators"] == []


def test_sanitizer_build_gets_no_all_clear(mode, monkeypatch):
    monkeypatch.delenv("ASAN_OPTIONS")  # The target's report of its leaks is no fault of ours.
    process = check_no_all_clear(build(SOURCE, "-fsanitize=address"), mode)
    assert "sanitizer" in " ".join(process.notes).lower()


@pytest.mark.full
def test_go_program_gets_no_all_clear(mode, tmp_path):
    shutil.copy(PROGRAMS / "go_heap.go", tmp_path)
    shell("go build go_heap.go", tmp_path)
    assert check_no_all_clear(tmp_path / "go_heap", mode)["coverage"]["allocators"] == []
