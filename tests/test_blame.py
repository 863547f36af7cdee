"""On real work the line to change comes first in its section, and the report fits a screen."""

import fcntl
import os
import pty
import re
import struct
import termios

import pytest

import harness
from harness import PROGRAMS, TESTS, build, line_of, parse_reports, run, tracer
from test_text_report import section


def report_on(*command, **options):
    text = tracer(*command, **options).stderr
    assert len(text.splitlines()) <= 60, text
    return text


def first_row(report, title):
    return section(report, title).splitlines()[0]


def at(comment, source):
    return f" {source}:{line_of(comment, source)}"


def test_libraries_pass_the_blame_to_their_callers():
    report = report_on(build("library_user.cc"))
    rows = section(report, "Held at").splitlines()
    for row, comment in zip(rows, ["zlib", "map", "own"]):
        assert at(comment, "library_user.cc") in row.split("←")[0]
    assert "core::reserve" in rows[2]
    assert re.findall(r"\d\. Mismatched free.*?, (\d+) times", report) == ["3"]


@pytest.mark.full
@pytest.mark.parametrize("cc, flags", [("g++", []), ("clang++", ["-O0"])])
def test_a_library_in_headers(cc, flags):
    report = report_on(build("json_index.cc", *flags, cc=cc))
    for title in ["Held at", "Most allocations", "Most accessed"]:
        assert first_row(report, title).endswith(f"  main{at('parse', 'json_index.cc')}")


@pytest.mark.full
@pytest.mark.parametrize("flags", [["-g"], ["-g", "-O"], []])
def test_rust(flags, tmp_path):
    program = tmp_path / "records"
    assert run(["rustc", *flags, PROGRAMS / "rust_records.rs", "-o", program]).status == 0
    report = report_on(program)
    for title in ["Held at", "Most allocations"]:
        blamed = first_row(report, title).split("←")[0]
        assert "  rust_records::scores" in blamed
        assert not flags or at("scores", "rust_records.rs") in blamed
    assert not re.search(r"::( |$)", report, re.M)


@pytest.mark.full
def test_a_compiler(tmp_path):
    recorded = tmp_path / "run"
    source = TESTS / "workloads/cppmap.cpp"
    compile = ["clang++", "-w", "-O2", "-fintegrated-cc1", "-c", source, "-o", tmp_path / "out.o"]
    report = report_on("--record", recorded, *compile)
    first, *rest = section(report, "Held at").splitlines()
    assert "← clang::" in rest[0] and "← clang::" in rest[1]

    # The row is the sum of all the stacks that its call begins, and it is most of the peak.
    process = parse_reports(tracer("--read", recorded, "--format=json").stdout)[-1].process
    row = next(each for each in process["findings"] if each["kind"] == "peak")["rows"][0]
    blamed = process.frames[row["path"][0]]
    summed = [process.sites[index] for index in row["sites"]]
    assert len(summed) > 100 and all(blamed in site.frames for site in summed)
    held = sum(site["totals"]["peak_bytes"] for site in summed)
    share = round(100 * held / process["totals"]["peak_bytes"])
    assert share > 40 and f" {share}% " in first and row["figures"][0]["value"] == held


@pytest.mark.full
def test_a_ctest_suite(tmp_path):
    names = [f"{kind}_{number}" for number in range(8) for kind in ["leaky", "sound"]]
    option = "--filter=ASuiteWithQuiteALongName.AndALongCase"
    cases = [f"add_test({name} {build('suite_case.c')} {option}.{name})" for name in names]
    (tmp_path / "CTestTestfile.cmake").write_text("\n".join([*cases, "add_test(perl perl -e 1)"]))
    report = report_on("ctest", "-Q", cwd=tmp_path)
    first, _, blamed, where = section(report, "Leaks\\b(?! in)").splitlines()
    assert "lost in 8 blocks" in first and blamed.endswith(at("leak", "suite_case.c"))
    assert re.search(r"leaky_\d \(pid \d+\) and 7 more processes", where)
    commands = re.findall(r"exited with 0 +(.*)", section(report, "Processes"))
    assert len(set(commands)) == len(commands) >= 5
    assert all(re.fullmatch(r"suite_case .*leaky_\d", command) for command in commands[:5])


@pytest.mark.parametrize("options", [[], ["--focus", "vendor_table"]])
def test_indirect_leaks_stand_under_their_holders_among_several_processes(options):
    program = build("leaks/structures.c")

    def held_by_the_table(*command):
        report = report_on("--breakpoint-only", "--top=5", *options, *command)
        first = section(report, "Leaks").split("\n  2. ")[0]
        assert "vendor_table" in first
        return [int(count) for count in re.findall(r"holding .* in (\d+) block", first)]

    alone = held_by_the_table(program)
    assert alone and held_by_the_table("sh", "-c", f"{program}; {program}") == [
        2 * count for count in alone
    ]


def test_no_title_stands_without_rows():
    script = "; ".join(f"{build('suite_case.c')} leaky{number}" for number in range(5))
    for top in [[], ["--top=1"], ["--top=5"]]:
        report = tracer(*top, "sh", "-c", script).stderr
        assert not re.search(r"^\S.*\n(\n|  …|\Z)", report, re.M)


def test_a_function_without_lines_says_so():
    report = tracer(build("layered.c", "-g0")).stderr
    assert "Functions that access the heap most (they have no line information)" in report


def widest_row(report):
    return max(map(len, section(report, "Held at").splitlines()))


def test_rows_fill_the_width(tmp_path):
    names = [f"a_function_with_a_long_name_number_{number}" for number in range(6)]
    calls = zip(names, ["malloc", *names])
    source = tmp_path / "deep.c"
    source.write_text(
        "#include <stdlib.h>\n"
        + "".join(f"void *{name}(int n) {{ return {callee}(n); }}\n" for name, callee in calls)
        + f"int main(void) {{ free({names[-1]}(9)); }}\n"
    )
    program = build(source, "-O0")
    assert widest_row(tracer(program, env={"COLUMNS": ""}).stderr) <= 100
    assert 150 < widest_row(tracer(program, env={"COLUMNS": "200"}).stderr) <= 200

    master, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
    harness.run([harness.TRACER, program], env={"COLUMNS": "", "NO_COLOR": "1"}, stderr=terminal)
    shown = b""
    while b"Hooked" not in shown:
        shown += os.read(master, 4096)
    os.close(terminal)
    os.close(master)
    assert 150 < widest_row(shown.decode(errors="replace").replace("\r", "")) <= 200
