"""Hunts races: disturbs the stress programs at random moments, several at a time, for a while.

A race that strikes once in a thousand runs escapes the tests, but not this. The exit status is 1
if a program was harmed or anything hung.
"""

import argparse
import collections
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from harness import MODES, STRESS_SOURCES, TRACER, build, run, start

PATIENCE = 30  # Seconds.


def command(*options):
    return [TRACER, *MODES[random.choice(list(MODES))], "-o", os.devnull, *options]


def milliseconds():
    return f"{random.choice([1, 3, 10, 30, 100])}ms"


def launched(program):
    return run(command(program), timeout=PATIENCE).stdout


def interrupted_by_reports(program):
    return run(command("--interval", milliseconds(), program), timeout=PATIENCE).stdout


def attached_again_and_again(program):
    deadline = time.monotonic() + PATIENCE
    with tempfile.TemporaryFile("w+") as output, start([program], stdout=output) as target:
        while target.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(program, PATIENCE)
            attach = command("--duration", milliseconds(), "--attach", str(target.pid))
            with start(attach, stderr=subprocess.DEVNULL) as tracer:
                if random.random() < 0.2:
                    time.sleep(0.05 * random.random())
                    tracer.kill()
                tracer.wait(PATIENCE)
        output.seek(0)
        return output.read()


def soak(programs, deadline):
    outcomes = collections.Counter()
    while time.monotonic() < deadline:
        program = random.choice(programs)
        disturb = random.choice([launched, interrupted_by_reports, attached_again_and_again])
        try:
            output = disturb(program)
        except subprocess.TimeoutExpired:
            output = "hung"
        is_ok = output == f"ok {program.name}\n"
        outcomes["unharmed" if is_ok else f"{program.name}, {disturb.__name__}: {output!r}"] += 1
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float)
    parser.add_argument("names", nargs="*", help="of programs in tests/stress; by default, all")
    options = parser.parse_args()
    names = options.names
    built = [build(each) for each in STRESS_SOURCES if not names or each.stem in names]
    programs = [program for program in built if run([program]).status == 0]
    deadline = time.monotonic() + options.seconds
    workers = 2 * os.cpu_count()
    with ThreadPoolExecutor(workers) as pool:
        parts = pool.map(soak, [programs] * workers, [deadline] * workers)
        outcomes = sum(parts, collections.Counter())
    for outcome, count in outcomes.most_common():
        print(f"{count:6} {outcome}")
    return int(list(outcomes) != ["unharmed"])


if __name__ == "__main__":
    sys.exit(main())
