"""Fixtures and the closing summary line."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402
from browser import browser, show  # noqa: E402, F401

SUMMARY = pytest.StashKey[str]()


@pytest.fixture(scope="session")
def sanitizer_logs():
    """Where a sanitizer build writes its reports: the supervisor has no stderr to write to."""
    with tempfile.TemporaryDirectory() as directory:
        os.chown(directory, harness.UNPRIVILEGED.get("user", -1), -1)
        os.environ["ASAN_OPTIONS"] = f"log_path={directory}/report:print_suppressions=0"
        os.environ["UBSAN_OPTIONS"] = f"log_path={directory}/report:print_stacktrace=1"
        yield Path(directory)


@pytest.fixture(autouse=True)
def fail_on_sanitizer_report(sanitizer_logs):
    yield
    reports = ""
    for log in sanitizer_logs.iterdir():
        reports += log.read_text(errors="replace")
        log.unlink()
    if reports:
        pytest.fail(reports, pytrace=False)


@pytest.fixture(params=harness.MODES)
def mode(request):
    """Each tracing mode, by its name in the JSON report."""
    return request.param


@pytest.fixture
def publish():
    """A function that copies a program to where harness.UNPRIVILEGED commands can run it."""
    with tempfile.TemporaryDirectory() as directory:
        os.chown(directory, harness.UNPRIVILEGED.get("user", -1), -1)
        yield lambda program: Path(shutil.copy(program, directory))


@pytest.fixture
def echo32():
    program = harness.build("echo32.S")
    try:
        harness.run([program])
    except OSError:
        pytest.skip("the kernel runs no 32-bit programs")
    return program


def pytest_configure():
    # A background job or nohup starts with these ignored, and every target would inherit that.
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


def pytest_terminal_summary(terminalreporter, config):
    def count(*outcomes):
        return sum(len(terminalreporter.stats.get(outcome, [])) for outcome in outcomes)

    config.stash[SUMMARY] = f"{count('passed')} passed, {count('failed', 'error')} failed"


def pytest_unconfigure(config):
    if SUMMARY in config.stash:
        print(config.stash[SUMMARY])
