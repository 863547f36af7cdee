"""Runs commands for their time and their memory, and prints figures with their spread."""

import contextlib
import itertools
import os
import re
import select
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import harness

WORK = harness.BUILD / "bench"


class Failure(Exception):
    """A command failed or gave a wrong answer, so its time means nothing."""


@dataclass
class Run:
    seconds: float
    stdout: bytes
    stderr: str
    memory: float  # The peak of all its processes together, in MiB, if that was sampled.


def proportional_size(pid):
    """In MiB. Pages that processes share are divided among them."""
    with contextlib.suppress(OSError):
        if found := re.search(r"^Pss: *(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M):
            return int(found[1]) / 1024
    return 0


def await_end(process, sample_interval):
    """Returns the greatest of the samples of memory, of which an interval of None takes none."""
    peak = 0
    with open(os.pidfd_open(process.pid)) as end:
        while not select.select([end], [], [], sample_interval)[0]:
            peak = max(peak, sum(map(proportional_size, harness.session_members(process.pid))))
    return peak


def run(argv, env=None, client=None, sample_interval=None):
    """Runs a whole command in the work directory, with its output going to files.

    `client(process)` runs beside a server, ends it, and returns bytes that count as its output.
    """
    argv = list(map(str, argv))
    with open(WORK / "stdout", "w+b") as stdout, open(WORK / "stderr", "w+b") as stderr:
        began = time.perf_counter()
        with (
            ThreadPoolExecutor() as threads,
            harness.start(argv, env, cwd=WORK, stdout=stdout, stderr=stderr) as process,
        ):
            answers = client and threads.submit(client, process)
            memory = await_end(process, sample_interval)
            seconds = time.perf_counter() - began
            process.wait()
        stdout.seek(0)
        stderr.seek(0)
        result = Run(seconds, stdout.read(), stderr.read().decode(errors="replace"), memory)
    if process.returncode != 0:
        raise Failure(f"{' '.join(argv)}: status {process.returncode}: {result.stderr[-500:]}")
    if answers:
        result.stdout += answers.result()
    return result


def peak_memory(argv, env=None, client=None):
    """The peak of all the command's processes together, in MiB, sampled in a run of its own."""
    return run(argv, env, client, sample_interval=0.002).memory


def by_round(function, *series):
    """Applies `function` to the times of each round. A series may have fewer rounds."""
    rounds = max(map(len, series))
    return list(itertools.islice(map(function, *map(itertools.cycle, series)), rounds))


def figure(value):
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def spread(values, unit=""):
    """The median, then the range."""
    text = figure(statistics.median(values)) + unit
    return f"{text} ({figure(min(values))}-{figure(max(values))})" if len(values) > 1 else text


def print_row(name, *cells):
    print(f"  {name:<22}" + "".join(f"{cell:<22} " for cell in cells).rstrip(), flush=True)


def print_target(name, values, unit, at_least=None, at_most=None):
    median = statistics.median(values)
    if at_least is not None:
        goal, met = f"at least {at_least:.3g}{unit}", median >= at_least
    else:
        goal, met = f"at most {figure(at_most)}{unit}", median <= at_most
    print(f"  {'met' if met else 'MISSED':<8}{name}: {spread(values, unit)}; {goal}", flush=True)


def report_failure(options, failure):
    print(f"  FAILED  {failure}", flush=True)
    options.failed = True
