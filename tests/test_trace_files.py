"""--record and --read, merging, and --base."""

import gzip
import json
import shutil
import signal
import subprocess

import pytest
from harness import (
    MODES,
    TESTS,
    TRACER,
    build,
    parse_reports,
    read_line,
    run,
    start,
    trace,
    tracer,
    wait_until,
)

STORED = TESTS / "data/version-1.trace"
UNCOUNTED = STORED.read_bytes()[:1000]  # It ends before any counters were read.
# Each lies beside the JSON that commit 046e5e0, which recorded it, gives for it.
RELEASED = [
    TESTS / f"data/version-1/{name}.trace"
    for name in ["attached", "fatal_free", "misuse", "pool", "processes", "threads"]
]
WORKLOADS = TESTS / "workloads"


def read(*arguments):
    """As trace(), which would add a tracing option in any other mode."""
    return trace("--read", *arguments, mode="watch")


def test_read_gives_the_live_reports_without_the_binary(mode, tmp_path):
    program = shutil.copy(build("call_mix.c"), tmp_path / "program")
    live = trace("--record", tmp_path / "run", program, mode=mode)
    program.unlink()
    assert live.report.processes[0].site("lose")["leaks"]["lost"] == {"blocks": 1, "bytes": 505}
    assert read(tmp_path / "run").reports == live.reports


@pytest.mark.parametrize("name", ["text", "html", "pprof", "folded", "heaptrack", "mtrace"])
def test_every_format_is_the_same_from_the_trace(name, tmp_path):
    def outputs(prefix):
        return ["--format", name, "-o", tmp_path / prefix, f"--log={tmp_path / prefix}.log"]

    assert tracer(*outputs("live"), "--record", tmp_path / "run", build("call_mix.c")).status == 0
    assert tracer(*outputs("read"), "--read", tmp_path / "run").status == 0
    assert (tmp_path / "read").read_bytes() == (tmp_path / "live").read_bytes()
    assert (tmp_path / "read.log").read_bytes() == (tmp_path / "live.log").read_bytes()


def test_libc_functions_that_only_a_debug_file_names_read_back_alike(tmp_path):
    source = tmp_path / "clock.c"
    source.write_text("#include <time.h>\nint main(void) { return !gmtime(&(time_t){ 0 }); }\n")
    subprocess.run(["cc", "-g", source, "-o", tmp_path / "clock"], check=True)
    live = trace("--record", tmp_path / "run", tmp_path / "clock", mode="breakpoint-only")
    assert live.report.processes[0].sites_in("tzset_internal")
    assert read(tmp_path / "run").reports == live.reports


def test_stored_version_1_still_opens():
    parent, child = read(STORED).report.processes
    site = parent.site("lose")
    assert site["leaks"]["lost"] == {"blocks": 1, "bytes": 505}
    assert site["totals"]["stores"] == 1
    assert site.functions[:2] == ["lose", "work"]
    assert site.frames[0]["file"].endswith("call_mix.c")
    assert child["totals"]["bytes_allocated"] == 606
    assert (parent["end"], parent.notes) == ({"exit_code": 0}, [])
    assert "calloc(3, 101)" in tracer("--read", STORED, "--log").stdout


def assert_holds(actual, expected, where="report"):
    """Everything in `expected` is in `actual`, whose objects may have more fields."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_holds(actual[name], value, f"{where}.{name}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), where
        for index, value in enumerate(expected):
            assert_holds(actual[index], value, f"{where}[{index}]")
    else:
        assert actual == expected, where


def with_stacks_resolved(value, frames):
    """A JSON report whose figures do not depend on the order of its `frames`."""
    if isinstance(value, list):
        return [with_stacks_resolved(each, frames) for each in value]
    if not isinstance(value, dict):
        return value
    resolved = {
        name: with_stacks_resolved(value[name], frames) for name in value.keys() - {"frames"}
    }
    if value.get("stack"):
        resolved["stack"] = [frames[index] for index in value["stack"]]
    if value.get("frame") is not None:
        resolved["frame"] = frames[value["frame"]]
    return resolved


@pytest.mark.parametrize("stored", RELEASED, ids=lambda path: path.stem)
def test_version_1_gives_the_figures_of_its_own_release(stored, tmp_path):
    def resolved(reports):
        return [with_stacks_resolved(each["processes"], each["frames"]) for each in reports]

    assert stored.read_bytes()[8] == 1
    expected = parse_reports(gzip.decompress(stored.with_suffix(".json.gz").read_bytes()).decode())
    reports = read(stored, "--record", tmp_path / "converted").reports
    assert_holds(resolved(reports), resolved(expected))
    assert (tmp_path / "converted").read_bytes()[8] == 2
    assert read(tmp_path / "converted").reports == reports


def test_trace_comes_through_a_pipe():
    result = run(["sh", "-c", 'cat "$1" | "$0" --read - --format json', TRACER, STORED])
    assert json.loads(result.stdout) == read(STORED).report


def test_depth_cuts_the_stacks_of_a_trace():
    site = read(STORED, "--depth", 1).report.processes[0].site("lose")
    assert (site.functions, site["truncated"]) == (["lose"], True)


def service(*arguments):
    return start(
        [TRACER, *MODES["breakpoint-only"], *arguments, build("steady_service.c")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )


def test_interim_reports_are_kept_or_made_anew(tmp_path):
    live, recorded = tmp_path / "live.json", tmp_path / "run"
    with service("--interval", "50ms", "-o", live, "--record", recorded) as command:
        read_line(command.stdout)
        wait_until(lambda: live.read_text().count("\n") >= 3)
        command.stdin.close()
        assert command.wait() == 0
    assert tracer("--read", recorded, "--format", "json").stdout == live.read_text()
    assert len(read(recorded, "--interval", "1h").reports) == 1
    *interim, final = read(recorded, "--interval", "5ms").reports
    counts = [report.process["totals"]["allocations"] for report in interim if report.processes]
    assert len(set(counts)) > 2 and counts == sorted(counts)
    assert final.process["end"] == {"exit_code": 0}


def test_trace_is_readable_while_it_grows_and_after_a_kill(tmp_path):
    recorded = tmp_path / "run"

    def has_the_cache():
        reports = read(recorded).reports
        return reports and reports[-1].process.sites_in("remember_request")

    with service("--record", recorded) as command:
        read_line(command.stdout)
        wait_until(has_the_cache)
        command.send_signal(signal.SIGKILL)
    process = read(recorded).process
    assert process.sites_in("remember_request")
    assert (process["end"], process["leaks"]) == ({"running": True}, None)
    assert any("truncated" in note for note in process.notes)


def test_cut_trace_calls_no_block_untouched(tmp_path):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    assert "never touched" in tracer("--record", whole, build("fragmented.c")).stderr
    cut.write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    report = tracer("--read", cut).stdout
    assert "fragmented.c" in report and "never touched" not in report


def assert_uncounted(process):
    assert process["mode"] == "watch"
    assert (process["pages"], process["accessors"]) == (None, None)
    for totals in [process["totals"], *(site["totals"] for site in process.sites)]:
        counts = [totals[name] for name in ("loads", "stores", "bytes_loaded", "bytes_stored")]
        assert counts == [None] * 4


def test_counters_that_were_never_read_are_null(tmp_path):
    uncounted = tmp_path / "cut"
    uncounted.write_bytes(UNCOUNTED)
    assert_uncounted(read(uncounted).process)
    assert_uncounted(read(STORED, "--base", uncounted).report.processes[0])
    assert_uncounted(read(uncounted, "--base", STORED).report.processes[0])
    refusal = tracer("--read", uncounted, "--format=folded", "--metric=loads")
    assert refusal.status == 125 and "no counts were read" in refusal.stderr


def test_cut_trace_gives_no_all_clear(tmp_path):
    (tmp_path / "accepted").write_text("leak:lose\n")
    (tmp_path / "cut").write_bytes(STORED.read_bytes()[:-1])
    gate = ["--leak-exit-code", 9, "--suppressions", tmp_path / "accepted"]
    assert read(STORED, *gate).status == 0
    assert read(tmp_path / "cut", *gate).status == 125
    export = tracer("--read", tmp_path / "cut", "--format", "folded")
    assert export.status == 0 and "lose 505" in export.stdout and "truncated" in export.stderr


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda data: b"", "it is empty"),
        (lambda data: b'{"format_version": 1}', "not a ptrace-mtrace trace"),
        (lambda data: data[:20], "truncated before its first process"),
        (lambda data: data[:8] + b"\x03" + data[9:], "format version 3 is newer"),
        (lambda data: data[:40] + bytes([data[40] ^ 1]) + data[41:], "fails its checksum"),
        (lambda data: data + data, "more data after its end"),
    ],
)
def test_unreadable_trace(change, message, tmp_path):
    (tmp_path / "bad").write_bytes(change(STORED.read_bytes()))
    result = tracer("--read", tmp_path / "bad")
    assert (result.status, result.stdout) == (125, "")
    assert str(tmp_path / "bad") in result.stderr and message in result.stderr


@pytest.mark.parametrize("threads", [1, 4])
def test_pair_takes_at_most_8_bytes(threads, tmp_path):
    pairs = 200_000
    arguments = ["--record", tmp_path / "run", build(WORKLOADS / "churn.c"), pairs, threads]
    live = trace(*arguments, mode="breakpoint-only")
    assert (tmp_path / "run").stat().st_size <= 8 * pairs
    assert read(tmp_path / "run").report == live.report


def summary(process):
    sites = [(site.frames, site["totals"], site["threads"]) for site in process.sites]
    accessors = [(process.frames[each["frame"]], each["stores"]) for each in process["accessors"]]
    return process["pid"], process["leaks"], process["coverage"], sites, accessors


@pytest.fixture
def older(tmp_path):
    path = tmp_path / "older.trace"
    assert trace("--record", path, build("two_versions.c")).status == 0
    return path


def test_traces_merge_into_one_report_and_one_trace(older, tmp_path):
    merged = read(older, "--read", STORED, "--read", older, "--record", tmp_path / "all").report
    apart = [each for path in (older, STORED, older) for each in read(path).report.processes]
    assert list(map(summary, merged.processes)) == list(map(summary, apart))
    assert read(tmp_path / "all").report == merged


@pytest.mark.parametrize("flags", [[], ["-O0", "-no-pie"]])
def test_base_matches_stacks_across_a_rebuild(flags, older, tmp_path):
    newer = build("two_versions.c", "-DNEWER", *flags)
    live = trace("--base", older, "--record", tmp_path / "newer.trace", newer)
    changes = {site.functions[0]: site["totals"]["live_bytes"] for site in live.process.sites}
    assert changes == {"growing": 500, "shrinking": -30, "added": 33, "removed": -33}
    assert live.process["totals"]["live_bytes"] == 470
    assert live.process.site("growing")["leaks"]["lost"] == {"blocks": 5, "bytes": 500}
    assert live.process.site("growing")["totals"]["stores"] == 5
    assert live.process.site("growing").frames[0]["line"] > 500
    assert read(tmp_path / "newer.trace", "--base", older).report == live.report
    text = tracer("--read", tmp_path / "newer.trace", "--base", older).stdout
    assert "+500 B" in text and "steady" not in text


def test_trace_does_not_differ_from_itself():
    for process in read(STORED, "--base", STORED).report.processes:
        assert set(process["totals"].values()) == {0}
        assert (process.sites, process["accessors"]) == ([], [])
        assert process["memory"]["occupied_pages"] is None


def test_base_compares_only_what_both_runs_measured(older):
    process = trace("--base", older, build("two_versions.c"), mode="breakpoint-only").process
    assert (process.sites, process["totals"]["loads"]) == ([], None)


def test_base_shows_a_process_that_is_gone(older):
    _, gone = read(older, "--base", STORED).report.processes
    assert gone["totals"]["bytes_allocated"] == -606
    assert "Only the base has this process." in gone.notes
