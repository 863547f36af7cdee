"""--check-accesses finds the wrong accesses of tests/programs/accesses, and only those."""

import re
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from disturbances import launched_and_supervisor_killed
from harness import PROGRAMS, Site, assert_refused, build, parse_reports, run, trace, tracer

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
    return trace(*arguments, mode="check-accesses", **options)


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


def lifetimes(case, *flags):
    return [build("accesses/lifetimes.cc", *flags), case]


def memchecks_first_in_each_case(program, names, tmp_path):
    """Its words for a system call's buffer do not say whether that is read or written."""
    log = tmp_path / "memcheck.xml"
    flags = ["--undef-value-errors=no", "--leak-check=no", "--xml=yes", f"--xml-file={log}"]
    assert run(["valgrind", *flags, "--num-callers=30", program]).stdout == "ran on\n"
    found = {}
    for error in ElementTree.parse(log).iter("error"):
        place = re.search(
            r"is (\d+) bytes (\w+) a block of size (\d+) (\w+)'d",
            (error.findtext("auxwhat") or "").replace(",", ""),
        )
        if not place:
            continue
        distance, side, size, state = int(place[1]), place[2], int(place[3]), place[4]
        offset = {"before": -distance, "inside": distance, "after": size + distance}[side]
        kind = "use-after-free" if state == "free" else "underflow" if offset < 0 else "overflow"
        (name,) = names & {each.text.removesuffix("()") for each in error.find("stack").iter("fn")}
        found.setdefault(name, (kind, offset, size))
    return found


@pytest.mark.full
@pytest.mark.parametrize("source", SOURCES)
def test_table_is_memchecks(source, tmp_path):
    """memcheck splits a vector, and its routines may reach the wrong bytes in another order."""
    found = memchecks_first_in_each_case(build(source), BUGS[source].keys(), tmp_path)
    assert found.keys() == BUGS[source].keys()
    for name, (kind, _, offset, size) in BUGS[source].items():
        assert found[name][::2] == (kind, size), name
        assert found[name][1] == offset or name.startswith(("mem", "view", "vector")), name


@pytest.mark.full
@pytest.mark.parametrize("source", SOURCES)
def test_each_bug_alone_is_found(source):
    for name, expected in BUGS[source].items():
        assert first_in_each_case(check_in("glibc", source, name).process, {name}) == {
            name: expected
        }


def test_finding_has_three_stacks_and_threads(tmp_path):
    recorded = tmp_path / "trace"
    process = check("--record", recorded, *lifetimes("three_threads")).process
    (misuse,) = process["misuses"]
    assert (summary(misuse), misuse["count"]) == (("use-after-free", False, 12, 40), 1000)
    assert functions(process, misuse["access"])[:3] == ["touch(char*)", "three_threads", "main"]
    assert functions(process, misuse["first_free"])[:2] == ["drop(char*)", "operator"]
    assert "make" in functions(process, misuse["allocation"])
    freer, maker = misuse["first_free"]["tid"], misuse["allocation"]["tid"]
    assert len({misuse["tid"], freer, maker}) == 3 and misuse["tid"] == process["pid"]

    (again,) = parse_reports(tracer("--read", recorded, "--format", "json").stdout)
    assert again.process["misuses"] == process["misuses"]
    text = tracer("--read", recorded, env={"COLUMNS": "200"}).stdout
    assert "Use after free: read of 1 B, 12 B into a block of 40 B, 1,000 times" in text
    assert f"freed by free in thread lifetimes ({freer})" in text
    assert "a block was used after its free" in text
    assert "not stacks, globals or uninitialised reads" in text
    assert "Use after free" in tracer("--read", recorded, "--format", "html").stdout


def test_inherited_block_has_its_parents_stack():
    parent, child = check(*lifetimes("inherited")).report.processes
    (misuse,) = child["misuses"]
    assert (parent["misuses"], misuse["kind"]) == ([], "use-after-free")
    assert "make" in functions(child, misuse["allocation"])
    assert (misuse["allocation"]["tid"], misuse["tid"]) == (parent["pid"], child["pid"])


def test_program_runs_on_after_bad_frees():
    process = check_in("glibc", "accesses/lifetimes.cc", "bad_frees").process
    assert [each["kind"] for each in process["misuses"]] == ["interior-free", "double-free"]


def test_quarantined_block_holds_nothing():
    process = check(*lifetimes("leak_behind_a_freed_block")).process
    assert process["leaks"]["lost"] == {"blocks": 1, "bytes": 40}


def test_quarantine_is_bounded():
    assert check_in("glibc", "accesses/lifetimes.cc", "much_is_freed").process["misuses"] == []


VALGRINDS_ENTRIES = {
    "{\n a\n Memcheck:Addr1\n fun:_ZL5touchPc\n}": {None},
    "{\n a\n Memcheck:Addr4\n fun:_ZL5touchPc\n}": set(),
    "{\n a\n Memcheck:Addr1\n fun:strlen\n fun:*one_of_each*\n}": {"strlen"},
    "{\n a\n Memcheck:Param\n write(buf)\n ...\n fun:main\n}": {"write"},
    "{\n a\n Memcheck:Free\n ...\n fun:main\n}": set(),
    "misuse:text_of": {"strlen"},
}


@pytest.mark.parametrize("entry", VALGRINDS_ENTRIES)
def test_suppressions_apply(entry, tmp_path):
    (tmp_path / "accepted").write_text(entry)
    result = check("--suppressions", tmp_path / "accepted", *lifetimes("one_of_each"))
    left = {each["access"]["function"] for each in result.process["misuses"]}
    assert {None, "strlen", "write"} - left == VALGRINDS_ENTRIES[entry]


def test_written_suppressions_open_the_gate(tmp_path):
    accepted, gate = tmp_path / "accepted", ["--fail-on", "misuse"]
    result = check(*gate, "--write-suppressions", accepted, *lifetimes("one_of_each"))
    assert result.status == 23 and "use-after-free" in result.stderr
    assert check(*gate, "--suppressions", accepted, *lifetimes("one_of_each", "-O1")).status == 0
    assert check(*gate, "--suppressions", accepted, *lifetimes("three_threads")).status == 23


def test_unknown_allocator_gets_no_all_clear():
    result = check("--fail-on", "misuse", build("portable_leak.c", PROGRAMS / "bump_malloc.c"))
    assert any("were not checked" in note for note in result.process.notes)
    assert_refused(result, "cannot judge", "not checked")


@pytest.mark.parametrize("other", [["--attach", 1], ["--breakpoint-only"], ["--layout"]])
def test_conflicts_are_refused(other):
    assert_refused(tracer("--check-accesses", *other, "true"), "--check-accesses", other[0])


@pytest.mark.parametrize("setup", ["glibc", *LIBRARIES])
def test_padded_blocks_outlive_the_tracer(setup):
    argv = lifetimes("busy", *SETUPS[setup][1])

    def check_output(text):
        assert text == "ran on\n"

    subject = SimpleNamespace(argv=argv, env={}, check_output=check_output)
    for _ in range(3):
        launched_and_supervisor_killed(subject, "check-accesses")
    check_output(check("--duration", "80ms", *argv).stdout)
