"""--fail-on: each condition holds, passes, or says that it cannot be judged."""

import pytest

from harness import PROGRAMS, assert_refused, build, converse, read_line, trace, tracer

OWN_STATUS = 3  # Of chosen_leaks.c.


def gate(conditions, *arguments):
    return tracer("--breakpoint-only", "--fail-on", conditions, *arguments)


def record(path, *command):
    tracer("--breakpoint-only", "--record", path, *command)
    return path


@pytest.mark.parametrize(
    "conditions, counts, status, reason",
    [
        ("leak", (0, 0), OWN_STATUS, None),
        ("leak", (0, 1), 23, "lost 24 B"),
        ("misuse, peak=1M", (1, 1), OWN_STATUS, None),
        ("peak=2024", (2, 1), OWN_STATUS, None),
        ("misuse,peak=2023", (2, 1), 23, "which is 1 B too much"),
        ("peak=1k,peak=1G", (2, 1), 23, "too much"),
        ("peak=0", (0, 1), 23, "peaked at 24 B"),
    ],
)
def test_conditions(conditions, counts, status, reason):
    result = gate(conditions, build("chosen_leaks.c"), *counts)
    assert result.status == status
    assert reason in result.stderr.splitlines()[-1] if reason else "failed on" not in result.stderr


def test_leak_exit_code_sets_the_status_and_adds_no_condition():
    command = ["--leak-exit-code", 9, build("chosen_leaks.c"), 1, 1]
    assert gate("peak=1k", *command).status == OWN_STATUS
    assert gate("peak=1k", "--fail-on", "leak", *command).status == 9


@pytest.mark.parametrize("what", ["double-free", "interior-free", "mismatched-free"])
def test_misuse(what, tmp_path):
    path = record(tmp_path / "trace", build("misuse.cc"), what)
    result = tracer("--read", path, "--fail-on", "misuse")
    assert result.status == 23
    assert f"misused the heap: {what}" in result.stderr


def test_correct_calls_are_no_misuse():
    assert gate("misuse", build("misuse.cc"), "none").status == 0


def test_what_is_all_freed_has_not_grown():
    assert gate("growth", build("chosen_leaks.c"), 0, 0).status == OWN_STATUS


def test_a_wrapper_that_soon_execs_has_not_grown():
    script = f"for i in {{1..20000}}; do a[i]=x; done; exec {build('chosen_leaks.c')} 0 0"
    assert gate("growth", "bash", "-c", script).status == OWN_STATUS


def test_growth():
    with converse(build("steady_service.c")) as service:
        read_line(service.stdout)
        result = gate("growth", "--attach", service.pid, "--duration", "1s")
    assert result.status == 23
    assert "failed on 'growth': steady_service" in result.stderr


@pytest.mark.parametrize("flags", [[], ["-s"]], ids=["symbols", "stripped"])
def test_new_leak(flags, tmp_path):
    base = record(tmp_path / "base", build("chosen_leaks.c", *flags), 2, 1)
    moved = tmp_path / "chosen_leaks.c"
    moved.write_text("int added(int n) { return n; }\n\n" + (PROGRAMS / moved.name).read_text())
    rebuilt = build(moved, *flags, "-O1")
    statuses = {(2, 1): OWN_STATUS, (1, 0): OWN_STATUS, (2, 2): 23, (0, 2): 23}
    if flags:  # Without symbols, only the sum can be compared.
        statuses[0, 2] = OWN_STATUS
    for counts, status in statuses.items():
        assert gate("new-leak", "--base", base, rebuilt, *counts).status == status, counts


@pytest.mark.parametrize("counts, words", [((0, 1), "in all, -976 B"), ((0, 50), "in all, +200 B")])
def test_a_mended_leak_hides_no_new_one_from_the_verdict(counts, words, tmp_path):
    program = build("chosen_leaks.c")
    verdict = trace("--base", record(tmp_path / "base", program, 1, 0), program, *counts).report[
        "verdict"
    ]
    assert verdict["tone"] == "bad"
    assert f"newly lost in +{counts[1]} block" in verdict["text"] and words in verdict["text"]


def test_new_leak_needs_a_checked_base_only_if_something_is_lost(tmp_path):
    base = record(tmp_path / "base", build("chosen_leaks.c", "-static", "-s"), 1, 1)
    assert gate("new-leak", "--base", base, build("chosen_leaks.c"), 0, 0).status == OWN_STATUS
    result = gate("new-leak", "--base", base, build("chosen_leaks.c"), 1, 1)
    assert_refused(result, "cannot judge 'new-leak'", "in the base")


@pytest.mark.parametrize("condition", ["leak", "misuse", "growth", "peak=1G"])
def test_a_blind_run_passes_nothing(condition):
    result = gate(condition, build("chosen_leaks.c", "-static", "-s"), 0, 0)
    assert_refused(result, f"cannot judge '{condition.partition('=')[0]}'", "chosen_leaks")


def test_a_fault_counts_for_more_than_a_doubt():
    blind, seen = build("chosen_leaks.c", "-static", "-s"), build("chosen_leaks.c")
    result = gate("misuse,leak", "sh", "-c", f"{blind} 0 0; {seen} 1 0; {seen} 1 0; true")
    assert result.status == 23
    assert "lost 1000 B (and 1 more process)" in result.stderr.replace(",", "")


def test_a_trace_that_is_cut_short_passes_nothing(tmp_path):
    path = record(tmp_path / "trace", build("chosen_leaks.c"), 0, 0)
    path.write_bytes(path.read_bytes()[:-30])
    assert tracer("--read", path, "--fail-on", "misuse").status == 125


@pytest.mark.parametrize(
    "conditions, words",
    [
        ("leaks", "'leaks' is not one of"),
        ("leak,", "'' is not one of"),
        ("peak", "peak=SIZE"),
        ("peak=lots", "not a size"),
        ("new-leak", "needs --base"),
    ],
)
def test_bad_conditions(conditions, words):
    assert_refused(gate(conditions, "true"), words)
