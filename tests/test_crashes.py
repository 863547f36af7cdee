"""A crash is reported with its signal, thread, address, stack and block."""

import re
import signal

import pytest
from harness import build, line_of, trace, tracer

LARGE = 1 << 20


def crash_of(how, mode, *options):
    result = trace(*options, build("crashes.c"), how, mode=mode)
    process = result.process
    crash = process["crash"]
    assert result.status == 128 + crash["signal"] and process["end"] == {"signal": crash["signal"]}
    crash["frames"] = [process.frames[index] for index in crash["stack"]]
    crash["functions"] = [frame["function"] for frame in crash["frames"]]
    return result, crash


@pytest.mark.parametrize(
    "how, number, address, innermost",
    [
        ("null_store", signal.SIGSEGV, "0x18", True),
        ("null_call", signal.SIGSEGV, "0x0", True),
        ("wild_load", signal.SIGSEGV, "0xdeadbeefdeadbe08", True),
        ("in_library", signal.SIGSEGV, "0x0", False),
        ("reraises", signal.SIGSEGV, "0x18", False),
        ("aborts", signal.SIGABRT, None, False),
        ("divides", signal.SIGFPE, ..., True),
        ("illegal", signal.SIGILL, ..., True),
    ],
)
def test_signal_address_and_stack(how, number, address, innermost, mode):
    result, crash = crash_of(how, mode)
    assert (crash["signal"], crash["tid"], crash["block"]) == (number, result.process["pid"], None)
    if address is ...:  # That of the instruction.
        assert crash["address"][-3:] == crash["frames"][0]["offset"][-3:]
    else:
        assert crash["address"] == address
    functions = crash["functions"]
    assert functions[functions.index(how) + 1] == "main"
    assert (functions[0] == how) == innermost
    assert result.report["verdict"]["text"].startswith("Crashed in ")


@pytest.mark.parametrize(
    "how, size, offset, freed",
    [
        ("after_free", LARGE, 200000, True),
        ("overrun", LARGE - 24, LARGE - 16, False),
        ("read_only", LARGE, 5000, False),
    ],
)
def test_block_at_the_address(how, size, offset, freed, mode):
    result, crash = crash_of(how, mode)
    block = crash["block"]
    assert (block["size"], block["offset"], block["freed"]) == (size, offset, freed)
    assert result.process.sites[block["site"]].functions[:2] == ["allocate", how]
    if result.stdout:
        assert int(crash["address"], 16) == int(result.stdout, 16) + offset


def test_crash_in_a_thread(mode, tmp_path):
    result, crash = crash_of("in_thread", mode, "--record", tmp_path / "run")
    assert crash["tid"] == int(result.stdout) != result.process["pid"]
    assert crash["functions"][:2] == ["null_store", "worker"]
    assert crash["frames"][0]["line"] == line_of("null store", "crashes.c")
    merged = trace("--read", tmp_path / "run", "--read", tmp_path / "run").report
    for process in merged.processes:
        assert process["crash"]["tid"] == crash["tid"]
        assert [process.frames[index] for index in process["crash"]["stack"]] == crash["frames"]
    assert "in thread worker" in tracer("--read", tmp_path / "run").stdout


def test_stack_overflow(mode):
    result, crash = crash_of("recurses", mode)
    assert set(crash["functions"]) == {"recurses"}
    assert "a stack overflow" in result.report["verdict"]["text"]


@pytest.mark.parametrize("how", ["survives", "terminated"])
def test_other_endings_are_no_crash(how, mode):
    assert trace(build("crashes.c"), how, mode=mode).process["crash"] is None


def test_text_leads_with_the_crash():
    text = tracer(build("crashes.c"), "after_free").stderr
    verdict = r"verdict +Crashed in after_free: SIGSEGV at 0x\w+, 195 KiB inside a freed block"
    assert re.search(verdict, text)
    stacks = r"after_free crashes.c.*freed by free\s+release .*allocated by malloc\s+allocate "
    assert re.search(stacks, text, re.S)


def test_comparison_keeps_the_crash(tmp_path):
    trace("--record", tmp_path / "base", build("crashes.c"), "survives")
    _, crash = crash_of("after_free", "watch", "--base", tmp_path / "base")
    assert crash["functions"][0] == "after_free" and crash["block"]["freed"]
