"""libunwind checks the agent's stacks, and capstone disassembles the program's accesses."""

import json
import re
import shutil

import pytest

from harness import DISAGREEMENT, MODES, TESTS, build, run, trace, tracer


@pytest.mark.parametrize("mode", ["watch", "breakpoint-only"])
def test_libunwind_overrules_the_agent(mode, tmp_path):
    # The harness would fail this report, as it fails any other with such a note.
    tracer(*MODES[mode], "-o", tmp_path / "report.json", build("mended_cfi.c"))
    report = json.loads((tmp_path / "report.json").read_text())
    (process,) = report["processes"]
    (site,) = process["sites"]
    functions = [report["frames"][index]["function"] for index in site["stack"]]
    assert functions[:3] == ["allocate", "misdescribed", "main"] and functions[-1] == "_start"
    assert site["totals"]["allocations"] == 100
    (note,) = process["coverage"]["notes"]
    assert DISAGREEMENT in note and report["frames"][site["stack"][1]]["offset"] in note


def test_instructions_are_those_of_objdump(tmp_path):
    program = build(TESTS / "workloads/stest.c")
    listing = run(["objdump", "-d", "-Mintel", "--no-show-raw-insn", program]).stdout
    expected = dict(re.findall(r"^ +([0-9a-f]+):\t(.*)$", listing, re.M))

    def words(text):
        tokens = re.findall(r"\w+", text.lower().replace("*1+", "+").replace("*1]", "]"))
        return [int(token, 0) if token[0].isdigit() else token for token in tokens]

    live = trace("--record", tmp_path / "run.trace", program, 1).process
    for process in live, trace("--read", tmp_path / "run.trace").process:
        assert all(accessor["instruction"] for accessor in process["accessors"])
        own = [
            (frame["offset"].removeprefix("0x"), accessor["instruction"])
            for accessor in process["accessors"]
            if (frame := process.frames[accessor["frame"]])["module"] == str(program)
        ]
        assert len(own) >= 3
        for offset, text in own:
            assert words(text) == words(expected[offset])


def test_instruction_is_shown_only_without_a_line(tmp_path):
    program = shutil.copy(build(TESTS / "workloads/stest.c", "-O0"), tmp_path)
    shown = re.compile(r"main.*: mov .*dword ptr \[")
    assert not shown.search(tracer(program, 1).stderr)
    assert run(["strip", "--strip-debug", program]).status == 0
    assert shown.search(tracer(program, 1).stderr)


def test_version_1_trace_has_no_instructions():
    report = trace("--read", TESTS / "data/version-1.trace").report
    found = {each["instruction"] for p in report.processes for each in p["accessors"] or []}
    assert found == {None}
