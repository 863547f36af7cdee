"""--only-program, and the parent of each process."""

import os
import shutil

import pytest

from harness import MODES, PROGRAMS, STRESS_SOURCES, assert_refused, build, run, trace, tracer

GATE = ["--breakpoint-only", "--fail-on", "leak,misuse"]


def names(report):
    return [os.path.basename(process["command"][0]) for process in report.processes]


def test_only_the_match_is_traced_however_deep(mode):
    script = f"ls / | wc -l >&2; (sh -c 'exec env {build('chosen_leaks.c')} 1 0'); exit 5"
    result = trace("--only-program", "chosen_*", "sh", "-c", script, mode=mode)
    assert (result.status, names(result.report)) == (5, ["chosen_leaks"])
    assert result.process["leaks"]["lost"]["bytes"] == 1000


@pytest.mark.parametrize(
    "glob, matches",
    [
        ("real", True),
        ("alias", True),
        ("bin/*", True),
        ("./bin/real", True),
        ("*/bin/r?al", True),
        ("rea", False),
        ("*bin*", False),
        ("*.sh", False),
    ],
)
def test_names_and_paths(glob, matches, tmp_path):
    (tmp_path / "bin").mkdir()
    shutil.copy(build("chosen_leaks.c"), tmp_path / "bin/real")
    (tmp_path / "alias").symlink_to("bin/real")
    (tmp_path / "test.sh").write_text("#!/bin/sh\ncd /; $OLDPWD/alias 1 0\n")
    (tmp_path / "test.sh").chmod(0o755)
    result = tracer(*GATE, "--only-program", glob, "./test.sh", cwd=tmp_path)
    if matches:
        assert result.status == 23
    else:
        assert_refused(result, "no process matched --only-program")


@pytest.mark.parametrize("start, glob", [("link", "bin/*"), ("a [b]", "bin/*"), ("", "link/bin/*")])
def test_a_path_may_lead_through_links_and_brackets(start, glob, tmp_path):
    (tmp_path / "a [b]/bin").mkdir(parents=True)
    (tmp_path / "link").symlink_to("a [b]")
    program = shutil.copy(build("chosen_leaks.c"), tmp_path / "a [b]/bin")
    where = {"cwd": tmp_path / start, "env": {"PWD": str(tmp_path / start)}}
    assert tracer(*GATE, "--only-program", glob, program, 1, 0, **where).status == 23


def test_a_match_that_runs_another_program_is_followed_through_it():
    program = build("chosen_leaks.c")
    options = ["--only-program", "timeout", "--only-program", program]
    report = trace(*options, "timeout", "100", "env", program, 0, 1).report
    assert (names(report)[0], names(report)[-1]) == ("timeout", "chosen_leaks")
    assert "env" not in names(report)


def test_the_others_have_nothing_of_ours_in_them():
    def mapped(maps):
        return sorted(line.split()[1:2] + line.split()[5:] for line in maps.splitlines())

    command = ["cat", "/proc/self/maps"]
    result = tracer("--only-program", "other", *command)
    assert (result.status, mapped(result.stdout)) == (0, mapped(run(command).stdout))


PASSED_OVER = ["fork_threaded", "process_exec_from_thread", "spawn_family", "wait_ignored_signals"]
PASSED_OVER += ["stop_continue", "own_sigtrap", "signal_realtime_order"]


@pytest.mark.parametrize("name", PASSED_OVER)
def test_the_others_are_not_disturbed(name):
    program = build(next(source for source in STRESS_SOURCES if source.stem == name))
    alone, result = run([program]), tracer("--only-program", "other", "--interval", "5ms", program)
    assert (result.status, result.stdout) == (alone.status, alone.stdout)


def test_parents(mode, tmp_path):
    script = "/bin/true; (/bin/echo; exit); exec /bin/false"
    tracer("--record", tmp_path / "trace", *MODES[mode], "sh", "-c", script)
    report = trace("--read", tmp_path / "trace").report
    by_name = dict(zip(names(report), report.processes))
    first = report.processes[0]
    subshell = next(
        each for each in report.processes if each["pid"] == by_name["echo"]["parent_pid"]
    )
    assert first["parent_pid"] is None and by_name["false"]["parent_pid"] is None
    assert by_name["true"]["parent_pid"] == subshell["parent_pid"] == first["pid"]


SUITE = """
cmake_minimum_required(VERSION 3.13)
project(suite C)
enable_testing()
add_executable(test_list ${SOURCE})
add_test(NAME direct COMMAND test_list 0 0)
set_tests_properties(direct PROPERTIES WILL_FAIL TRUE)
add_test(NAME archive COMMAND tar cf suite.tar CMakeCache.txt)
add_test(NAME scripted COMMAND perl -e "exit(system('./test_list', 0, $ENV{LOSE}) != 3 << 8)")
"""


@pytest.mark.full
def test_a_ctest_suite_that_runs_perl_and_tar(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(SUITE.replace("$ENV", "\\$ENV"))
    configure = ["cmake", "-B", "build", f"-DSOURCE={PROGRAMS / 'chosen_leaks.c'}"]
    for command in [configure, ["cmake", "--build", "build"]]:
        assert run(command, cwd=tmp_path).status == 0

    def gate(lose, *options):
        ctest = ["ctest", "--test-dir", "build", "-j3"]
        result = tracer(*GATE, *options, *ctest, cwd=tmp_path, env={"LOSE": lose})
        assert "100% tests passed" in result.stdout
        return result

    assert gate("0").status == 23
    assert gate("0", "--only-program", "build/*").status == 0
    failed = gate("1", "--only-program", "test_*")
    assert failed.status == 23 and "failed on 'leak': test_list" in failed.stderr
