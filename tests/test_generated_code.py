"""Frames in code that a JIT compiler generated get their names from the process's perf map."""

import os
import sys
from pathlib import Path

import pytest

from harness import build, run, trace


def trace_with_map(*arguments, **options):
    """Traces a program whose map is removed afterwards, and returns its last process."""
    process = trace(*arguments, **options).report.processes[-1]
    Path(f"/tmp/perf-{process['pid']}.map").unlink()
    return process


def allocations_in(process, function):
    return [site["totals"]["allocations"] for site in process.sites_in(function)]


def test_all_copies_of_a_function_are_one_frame(mode):
    process = trace_with_map(build("small_jit.c"), mode=mode)
    site = process.site("grow")
    assert (site["totals"]["allocations"], site.functions[1]) == (3, "main")
    assert (site.frames[0]["file"], site.frames[0]["line"]) == ("/my app/main.js", 12)
    assert process.site("Table.load").frames[0]["file"] == "/app/table.py"


def test_map_that_is_written_last(mode, tmp_path):
    record = tmp_path / "run.trace"
    live = trace_with_map("--record", record, build("small_jit.c"), "late", mode=mode)
    for process in live, trace("--read", record).process:
        assert sum(allocations_in(process, "grow")) == 3
        assert allocations_in(process, "Table.load") == [1]


def test_watch_and_accessors_use_the_names():
    process = trace_with_map("--watch", "grow", build("small_jit.c"))
    accessors = [
        (process.frames[each["frame"]]["function"], each["instruction"])
        for each in process["accessors"]
    ]
    assert accessors == [("grow", "mov byte ptr [rax], 1")] * 3


@pytest.mark.parametrize(
    "spoil", ["true", "touch -d yesterday", "chown 1"], ids=["good", "stale", "foreign"]
)
def test_only_the_map_of_this_process_counts(spoil):
    if "chown" in spoil and os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    script = f'map=/tmp/perf-$$.map; echo 0 7fffffffffff all >$map; {spoil} $map; exec "$0" "$1"'
    program = [build("small_jit.c", "-DUNNAMED"), "late"]
    process = trace_with_map("sh", "-c", script, *program, mode="breakpoint-only")
    assert allocations_in(process, "all") == ([4] if spoil == "true" else [])


@pytest.mark.full
def test_node(tmp_path):
    script = tmp_path / "main.js"
    script.write_text(
        "function makeBuffer() { return new ArrayBuffer(5000); }\n"
        "for (let i = 0; i < 20000; i++) makeBuffer();\n"
    )
    flags = ["--perf-basic-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining"]
    process = trace_with_map("node", *flags, script, mode="breakpoint-only", cwd=tmp_path)
    frames = {
        (frame["offset"], frame["file"], frame["line"])
        for site in process.sites
        for frame in site.frames
        if frame["function"] == "makeBuffer"
    }
    assert [frame[1:] for frame in frames] == [(str(script), 1)]
    assert sum(allocations_in(process, "makeBuffer")) >= 20000


@pytest.mark.full
def test_java(tmp_path):
    (tmp_path / "Main.java").write_text(
        "public class Main {"
        "  static void reserve() { java.nio.ByteBuffer.allocateDirect(100); }"
        "  public static void main(String[] a) { for (int i = 0; i < 20000; i++) reserve(); } }"
    )
    assert run(["javac", "Main.java"], cwd=tmp_path).status == 0
    flags = "+UnlockDiagnosticVMOptions +DumpPerfMapAtExit +PreserveFramePointer -Inline".split()
    command = ["java", "-Xbatch", *(f"-XX:{flag}" for flag in flags), "Main"]
    process = trace_with_map(*command, mode="breakpoint-only", cwd=tmp_path)
    assert sum(allocations_in(process, "void Main.reserve()")) > 10000


@pytest.mark.skipif(sys.version_info < (3, 12), reason="this Python has no perf map")
def test_python(tmp_path):
    script = tmp_path / "main.py"
    script.write_text(
        "def inner(): return bytearray(123456)\ndef outer(): return inner()\nkept = outer()\n"
    )
    process = trace_with_map(sys.executable, "-Xperf", script, mode="breakpoint-only")
    (site,) = [site for site in process.sites if site["totals"]["bytes_allocated"] == 123457]
    own = [frame["function"] for frame in site.frames if frame["file"] == str(script)]
    assert own == ["inner", "outer", "<module>"] and not site["truncated"]
