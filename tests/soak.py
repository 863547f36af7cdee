"""Hunts races: runs self-checking programs in random modes and ways, several at a time.

A race that strikes once in a thousand runs escapes the tests, but not this. The exit status is 1
if a program was harmed, a report was wrong or anything hung.
"""

import argparse
import collections
import functools
import itertools
import multiprocessing
import os
import random
import sys
import time
import traceback

from disturbances import AGENT_MODES, DISTURBANCES, KILLS, PLACEMENTS
from generated_programs import STEPS_UNDER_KILLS, GeneratedProgram, executable
from harness import MODES, STRESS_SOURCES, run
from stress_programs import StressProgram, build_stress

KINDS = ["generated", "kills", "stress"]
PLACEMENT_WEIGHTS = [12, 7, 1]  # Busy processes slow down the other runs too.


def choose(name):
    """A subject, a way to run it and a mode."""
    seed = random.randrange(1 << 32)
    if name == "kills":
        subject = GeneratedProgram(seed, STEPS_UNDER_KILLS)
        return subject, random.choice(KILLS), random.choice([*AGENT_MODES, "layout"])
    # Most races are at the births and deaths of threads and processes, so short runs find as many.
    steps = random.choice([6, 12, 24])
    subject = GeneratedProgram(seed, steps) if name == "generated" else StressProgram(name)
    return subject, random.choice(DISTURBANCES), random.choice(list(MODES))


def run_one(names):
    """Returns what to count it as."""
    kind = random.choice(list(names))
    subject, disturbance, mode = choose(random.choice(names[kind]))
    (placement,) = random.choices(PLACEMENTS, PLACEMENT_WEIGHTS)
    try:
        with placement():
            came_too_late = disturbance(subject, mode) is False
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        case = f"{subject}, {mode}, {disturbance.__name__}, {placement.__name__}"
        print(f"{case}: {place.name}:{place.lineno}: {error!r:.600}", flush=True)
        return f"{kind}: FAILED"
    return f"{kind}: came too late" if came_too_late else f"{kind}: passed"


def soak(names, deadline, runs):
    random.seed()
    outcomes = collections.Counter()
    while time.monotonic() < deadline and outcomes.total() < runs:
        outcomes[run_one(names)] += 1
    return outcomes


def resolve(wanted):
    """From each kind of run to what it chooses among."""
    names = {kind: [kind] for kind in wanted if kind in KINDS}
    sources = [each for each in STRESS_SOURCES if "stress" in wanted or each.stem in wanted]
    if sources:
        names["stress"] = [each for each in sources if run([build_stress(each)]).status == 0]
    executable()
    return names


def main():
    known = [*KINDS, *(source.stem for source in STRESS_SOURCES)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float)
    parser.add_argument("names", nargs="*", help=f"{KINDS}, or programs of tests/stress")
    parser.add_argument("--runs", type=int, default=sys.maxsize, help="stop after so many")
    parser.add_argument("--jobs", type=int, default=2 * len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    for name in itertools.filterfalse(known.__contains__, options.names):
        parser.error(f"no program or kind of run is called {name}")
    work = functools.partial(
        soak, resolve(options.names or KINDS), time.monotonic() + options.seconds
    )
    shares = [(options.runs + job) // options.jobs for job in range(options.jobs)]
    with multiprocessing.Pool(options.jobs) as pool:
        outcomes = sum(pool.map(work, shares, chunksize=1), collections.Counter())
    for outcome, count in sorted(outcomes.items()):
        print(f"{count:6} {outcome}")
    return int(any("FAILED" in outcome for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
