"""Where outputs go, what they may not overwrite, and what happens when they cannot be written."""

import json
import os
import pty
import shutil
import socket

import pytest
from harness import TESTS, assert_refused, build, parse_reports, tracer

STORED = TESTS / "data/version-1.trace"
OUTPUTS = ["--output=", "--log=", "--record="]


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_pid_and_host_are_expanded(tmp_path):
    result = tracer("-o", "%h-%p-100%%.json", "--record", "%p.trace", "sh", "-c", "echo $$")
    pid = int(result.stdout)
    report = tmp_path / f"{socket.gethostname()}-{pid}-100%.json"
    assert set(tmp_path.iterdir()) == {report, tmp_path / f"{pid}.trace"}
    assert json.loads(report.read_text())["processes"][0]["pid"] == pid


@pytest.mark.parametrize("option", OUTPUTS)
@pytest.mark.parametrize("path", ["missing/file", "missing/%p", "%p/file", "."])
def test_bad_path_fails_before_the_program_starts(option, path):
    assert_refused(tracer(option + path, "touch", "ran"), f" to {path}: ")
    assert os.listdir() == []


def test_pid_in_a_directory_name_is_explained():
    assert_refused(tracer("-o", "run-%p/report", "true"), "only the last component may hold %p")


@pytest.mark.parametrize("option", OUTPUTS)
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_program_is_never_overwritten(option, link, tmp_path):
    script = tmp_path / "script"
    script.write_text("#!/bin/sh\n")
    script.chmod(0o755)
    link(script, "alias")
    result = tracer(option + "alias", "script", env={"PATH": str(tmp_path)})
    assert_refused(result, "it is the traced program")
    assert script.read_text() == "#!/bin/sh\n"


@pytest.mark.parametrize(
    "original, arguments, role",
    [
        (STORED, "--read input", "a trace being read"),
        (STORED, "--base input true", "the base trace"),
        (os.devnull, "--suppressions input true", "a suppression file"),
        (STORED, "cat input", "an argument of the traced program"),
        (shutil.which("true"), "true", "a program or library"),
    ],
)
def test_input_is_never_overwritten(original, arguments, role, tmp_path):
    with open(original, "rb") as source:
        content = source.read()
    (tmp_path / "input").write_bytes(content)
    assert_refused(tracer("-o", "./input", *arguments.split()), f"it is {role}")
    assert (tmp_path / "input").read_bytes() == content


@pytest.mark.parametrize(
    "arguments", ["-o a --record ./a", "-o link --log=a", "-o %p --record %p", "-o - --record -"]
)
def test_outputs_do_not_overwrite_each_other(arguments):
    os.symlink("a", "link")
    assert_refused(tracer(*arguments.split(), "true"), "to ")
    assert os.listdir() == ["link"]


@pytest.mark.parametrize("subject", [["./missing"], ["--read", __file__]])
def test_run_that_cannot_start_changes_no_file(subject, tmp_path):
    (tmp_path / "old").write_text("precious")
    assert tracer("--record", "old", "-o", "new", "--log=%p", *subject).status in (125, 127)
    assert os.listdir() == ["old"]
    assert (tmp_path / "old").read_text() == "precious"


def test_longer_old_file_is_replaced(tmp_path):
    (tmp_path / "report.json").write_text("x" * 1_000_000)
    assert tracer("--read", STORED, "-o", "report.json").status == 0
    assert len(parse_reports((tmp_path / "report.json").read_text())) == 1


def test_path_to_stdout_shares_it_with_the_program(tmp_path):
    (tmp_path / "out").write_text("before\n")
    with open("out", "a") as out:
        tracer("-o", "/dev/stdout", "--format", "json", "echo", "during", stdout=out)
    assert (tmp_path / "out").read_text().startswith("before\nduring\n{")


def test_program_inherits_no_output():
    result = tracer("-o", "a", "--log=b", "--record", "c", "ls", "/proc/self/fd")
    assert result.stdout.split() == ["0", "1", "2", "3"]  # The last is the listing's own.


def test_directory_must_be_empty(tmp_path):
    arguments = ["--read", STORED, "--format", "ctf", "-o", "ctf"]
    assert tracer(*arguments).status == 0
    assert_refused(tracer(*arguments), "not empty")


def test_binary_data_stays_off_a_terminal():
    master, terminal = pty.openpty()
    result = tracer("--read", STORED, "--format", "pprof", stdout=terminal)
    os.close(terminal)
    os.close(master)
    assert_refused(result, "a terminal")


@pytest.mark.parametrize("option", OUTPUTS)
@pytest.mark.parametrize("live", [True, False])
def test_full_disk(option, live):
    subject = [build("call_mix.c")] if live else ["--read", STORED]
    assert_refused(tracer(option + "/dev/full", *subject), "/dev/full: No space left on device")


@pytest.mark.parametrize("subject", [["true"], ["--read", STORED]])
def test_closed_pipe(subject):
    reading, writing = os.pipe()
    os.close(reading)
    result = tracer("-o", "-", *subject, stdout=writing)
    os.close(writing)
    assert_refused(result, "standard output: Broken pipe")
