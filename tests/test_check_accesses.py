"""--check-accesses finds the wrong accesses of tests/programs/accesses, and only those."""

import re

import pytest

from harness import PROGRAMS, Site, build, trace

BUG = re.compile(r"^BUG\((\w+), ([\w -]+), (read|write), (-?\d+), (\d+)\)", re.MULTILINE)
SOURCES = ["accesses/bugs.c", "accesses/bugs.cc"]
BUGS = {
    source: {
        name: (kind.replace(" ", ""), access == "write", int(offset), int(size))
        for name, kind, access, offset, size in BUG.findall((PROGRAMS / source).read_text())
    }
    for source in SOURCES
}
LIBRARIES = {"jemalloc": "-ljemalloc", "tcmalloc": "-ltcmalloc_minimal", "mimalloc": "-lmimalloc"}
WITHOUT_AVX512 = "-AVX512F,-AVX512VL,-AVX512BW"
# Each has a compiler, its flags, and the processor features that glibc is to ignore.
SETUPS = {
    "glibc": (None, [], ""),
    "glibc-avx2": (None, [], WITHOUT_AVX512),
    "glibc-sse2": (None, [], f"{WITHOUT_AVX512},-AVX2,-AVX,-SSE4_2,-SSE4_1,-SSSE3"),
    "static-glibc": (None, ["-static"], ""),
    "musl": ("musl-gcc", [], ""),
    "static-musl": ("musl-gcc", ["-static"], ""),
    **{name: (None, ["-Wl,--no-as-needed", flag], "") for name, flag in LIBRARIES.items()},
}


def check(*arguments, **options):
    return trace("--check-accesses", *arguments, **options)


def check_in(setup, source, *arguments):
    compiler, flags, features = SETUPS[setup]
    environment = {"GLIBC_TUNABLES": f"glibc.cpu.hwcaps={features}"} if features else {}
    result = check(build(source, *flags, cc=compiler), *arguments, env=environment)
    assert (result.status, result.stdout) == (0, "ran on\n"), result.stderr
    assert [process.notes for process in result.report.processes if process.notes] == []
    return result


def functions(process, part):
    return [(name or "").removesuffix("()") for name in Site(part, process.frames).functions]


def summary(misuse):
    return misuse["kind"], misuse["access"]["store"], misuse["access"]["offset"], misuse["size"]


def first_in_each_case(process, names):
    found = {}
    for misuse in process["misuses"]:
        (name,) = names & set(functions(process, misuse["access"]))
        assert name in functions(process, misuse["allocation"])
        assert (misuse["kind"] == "use-after-free") == bool(misuse["first_free"])
        found.setdefault(name, summary(misuse))
    return found


@pytest.mark.parametrize(
    "source, setup",
    [
        (each, setup)
        for each in SOURCES
        for setup in SETUPS
        if not (each.endswith(".cc") and "musl" in setup)
    ],
)
def test_every_bug_is_found(source, setup):
    process = check_in(setup, source).process
    assert process["mode"] == "check-accesses"
    assert first_in_each_case(process, BUGS[source].keys()) == BUGS[source]


@pytest.mark.parametrize("setup", SETUPS)
def test_no_false_alarm(setup):
    for process in check_in(setup, "accesses/innocent.c").report.processes:
        assert [
            (summary(each), functions(process, each["access"])) for each in process["misuses"]
        ] == []
        assert process["leaks"]["lost"]["blocks"] == 0
