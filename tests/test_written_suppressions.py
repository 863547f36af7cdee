"""--write-suppressions: we and Valgrind read the entries back, also after a rebuild."""

import pytest

from harness import PROGRAMS, assert_refused, build, run, trace, tracer

SOURCE = "known_faults.cc"
GATE = ["--breakpoint-only", "--fail-on", "leak,misuse"]


def accept(program, path):
    assert tracer(*GATE, "--write-suppressions", path, program).status == 23
    return ["--suppressions", path]


def test_entries_accept_the_run_and_nothing_else(tmp_path):
    program = build(SOURCE)
    accepted = accept(program, tmp_path / "all.supp")
    assert tracer(*GATE, *accepted, program).status == 0
    for extra, name in [
        ("callee", "leak in copy_new_name"),
        ("caller", "leak in checked_malloc"),
        ("misuse", "mismatched-free in mismatch_again"),
    ]:
        path = tmp_path / f"{extra}.supp"
        assert tracer(*GATE, *accepted, "--write-suppressions", path, program, extra).status == 23
        assert path.read_text().count("{\n") == 1
        assert f"   {name}\n" in path.read_text()


@pytest.mark.parametrize("extra", ["malloc", "strdup"])
def test_a_leak_from_a_tail_call_accepts_no_other(extra, tmp_path):
    program = build("tail_leak.c")
    accepted = accept(program, tmp_path / "all.supp")
    assert tracer(*GATE, *accepted, program).status == 0
    assert tracer(*GATE, *accepted, program, extra).status == 23


@pytest.mark.parametrize("before, after", [("-O2", "-O0"), ("-O0", "-O2")])
def test_entries_survive_a_rebuild(before, after, tmp_path):
    accepted = accept(build(SOURCE, before), tmp_path / "all.supp")
    moved = tmp_path / "moved.cc"
    moved.write_text("int added() { return 1; }\n" + (PROGRAMS / SOURCE).read_text())
    result = tracer(*GATE, *accepted, build(moved, after))
    assert result.status == 0, result.stderr


def test_a_trace_gives_the_same_file_in_every_mode(mode, tmp_path):
    live, read, recorded = (tmp_path / name for name in ["live", "read", "trace"])
    trace("--record", recorded, "--write-suppressions", live, build(SOURCE), mode=mode)
    tracer("--read", recorded, "--write-suppressions", read)
    assert "mismatched-free in mismatch\n" in live.read_text()
    assert live.read_text() == read.read_text()


@pytest.mark.parametrize("flags", ["-O2", "-O0", "-s"])
def test_valgrind_reads_them(flags, tmp_path):
    # Valgrind 3.22 and later also check the size that a delete is given, which we do not.
    program, path = build(SOURCE, flags, "-fno-sized-deallocation"), tmp_path / "all.supp"
    assert tracer(*GATE, *accept(program, path), program).status == 0
    valgrind = ["valgrind", "-q", "--leak-check=full", "--error-exitcode=9", "--num-callers=30"]
    result = run([*valgrind, f"--suppressions={path}", program])
    assert result.status == 0, result.stderr + path.read_text()


@pytest.mark.full
def test_entries_survive_new_rust_hashes(tmp_path):
    def compile_as(name):
        options = ["-g", "-O", "-C", f"metadata={name}", "-o", tmp_path / name]
        assert run(["rustc", *options, PROGRAMS / "rust_leak.rs"]).status == 0
        return tmp_path / name

    accepted = accept(compile_as("first"), tmp_path / "all.supp")
    assert tracer(*GATE, *accepted, compile_as("second")).status == 0


def test_the_entries_that_are_read_are_not_overwritten(tmp_path):
    path = tmp_path / "all.supp"
    path.write_text("leak:kept\n")
    result = tracer("--suppressions", path, "--write-suppressions", path, "true")
    assert_refused(result, "a suppression file")
    assert path.read_text() == "leak:kept\n"


@pytest.mark.parametrize("options", [[], ["--no-leak-check"]])
def test_the_file_says_if_it_is_incomplete(options):
    result = tracer(*options, "--write-suppressions", "-", build(SOURCE))
    assert ("entries may be missing" in result.stdout) == bool(options)
