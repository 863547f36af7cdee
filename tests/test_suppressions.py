"""Suppressions that a program carries, those of misuse, and those that match nothing."""

import pytest

from harness import build, run, trace, tracer

EMBEDDED = "embedded_suppressions.c"


def split(process):
    """The bytes that are lost, and those that are suppressed."""
    return process["leaks"]["lost"]["bytes"], process["leaks"]["suppressed"]["bytes"]


def test_embedded_suppressions_are_kept_in_the_trace(mode, tmp_path):
    program = tmp_path / "program"
    program.hardlink_to(build(EMBEDDED))
    assert split(trace("--record", tmp_path / "trace", program, mode=mode).process) == (7, 99)
    program.unlink()
    assert split(trace("--read", tmp_path / "trace").process) == (7, 99)


@pytest.mark.parametrize(
    "flags",
    [
        "-O0 -fstack-protector-all -fcf-protection",
        "-O2 -fstack-protector-all",
        "-static",
        "-fvisibility=hidden",
        "-fno-pie -no-pie -DFORM=2",
        "-s -rdynamic -DFORM=1",
        "-O0 -DFORM=2",
        "-O0 -DFORM=3",
    ],
)
def test_embedded_suppressions_as_compilers_return_them(flags):
    assert split(trace(build(EMBEDDED, *flags.split()), mode="breakpoint-only").process) == (7, 99)


@pytest.mark.parametrize("form", [1, 2])
def test_embedded_suppressions_of_a_library(form, tmp_path):
    library = build(EMBEDDED, "-shared", "-fPIC", f"-DFORM={form}")
    (tmp_path / "empty.c").write_text("// main() comes from the library.\n")
    assert split(trace(build(tmp_path / "empty.c", library)).process) == (7, 99)


def test_leak_sanitizer_agrees():
    assert "7 byte(s) leaked in 1 allocation" in run([build(EMBEDDED, "-fsanitize=leak")]).stderr


@pytest.mark.parametrize(
    "form, lost, words",
    [(4, 106, "computes its"), (6, 106, "computes its"), (5, 7, ":2: expected leak:PATTERN")],
)
def test_embedded_suppressions_that_cannot_be_read_get_a_note(form, lost, words):
    process = trace(build(EMBEDDED, f"-DFORM={form}")).process
    assert split(process)[0] == lost
    assert [note for note in process.notes if words in note and "__lsan_default" in note]


def test_embedded_suppressions_stay_with_their_program(tmp_path):
    plain = build(EMBEDDED, "-D__lsan_default_suppressions=unrelated")
    report = trace("sh", "-c", f"{build(EMBEDDED)}; {plain}; true").report
    programs = [each for each in report.processes if each.sites_in("vendor_init")]
    assert [split(process) for process in programs] == [(7, 99), (106, 0)]


def valgrind_entry(*lines):
    return "\n".join(["{", "name", *lines, "}"])


@pytest.mark.parametrize(
    "what, text, suppressed",
    [
        ("mismatched-free", "misuse:^release$", True),
        ("mismatched-free", "misuse:construct", True),
        ("mismatched-free", "alloc_dealloc_mismatch:construct", True),
        ("mismatched-free", "leak:*", False),
        ("mismatched-free", valgrind_entry("Memcheck:Free", "fun:free", "fun:release"), True),
        ("mismatched-free", valgrind_entry("Memcheck:Free", "...", "fun:construct"), False),
        ("double-free", "alloc_dealloc_mismatch:*", False),
        ("double-free", valgrind_entry("Memcheck:Free", "fun:free", "fun:release"), False),
        ("double-free", valgrind_entry("Memcheck:Free", "...", "fun:release_again"), True),
    ],
)
def test_misuse(what, text, suppressed, tmp_path):
    path = tmp_path / "accepted"
    path.write_text(text)
    result = trace("--suppressions", path, "--fail-on", "misuse", build("misuse.cc"), what)
    assert (result.status == 23) != suppressed
    assert (len(result.process["misuses"]), result.process["suppressed_misuses"]) == (
        (0, 1) if suppressed else (1, 0)
    )
    assert ("1 wrong call suppressed" in result.report["verdict"]["text"]) == suppressed


@pytest.mark.parametrize("compared", [False, True])
def test_unused_entries_are_listed(compared, tmp_path):
    path, recorded = tmp_path / "accepted", tmp_path / "trace"
    stale = valgrind_entry("Memcheck:Leak", "fun:malloc", "fun:gone")
    path.write_text(f"leak:first\nleak: mended # long ago\nrace:other\nleak:^fir\n{stale}\n")
    tracer("--record", recorded, build("chosen_leaks.c"), 1, 1)
    options = ["--read", recorded, "--suppressions", path, *["--base", recorded] * compared]
    assert trace(*options).report["unused_suppressions"] == [
        {"file": str(path), "line": 2, "name": "leak: mended"},
        {"file": str(path), "line": 5, "name": "name"},
    ]
    listed = "Unused suppressions: leak: mended (accepted:2), name (accepted:5)."
    assert listed in tracer(*options).stdout


def test_entries_for_leaks_are_not_called_unused_without_a_check(tmp_path):
    path = tmp_path / "accepted"
    path.write_text("leak:first\n")
    result = trace("--suppressions", path, build("chosen_leaks.c", "-static", "-s"), 1, 1)
    assert result.report["unused_suppressions"] == []
