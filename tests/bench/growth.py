"""The benchmark's sections on start-up, and on how time grows with a program's libraries, pages of
code and children."""

import contextlib
import operator
import shutil

import harness
from compare import compare
from measure import WORK, by_round, print_row, print_target, spread
from overhead import COLUMNS, RIVALS, one_processor, ratio
from workloads import Workload

LOOP = "i=0; while [ $i -lt 500 ]; do /bin/true; i=$((i + 1)); done"
ONE_PROCESSOR_ALLOWANCE = 1.5
# The greater count of each kind of many_things.c.
COUNTS = {"libraries": 1600, "pages": 4000, "reloads": 2000, "children": 1000, "programs": 200}
# Ten times as many may cost this many times as much.
TENFOLD_LIMIT = 13


def print_startup_targets(options, suffix, allowance):
    limits = [
        (Workload("a shell loop", ["sh", "-c", LOOP]), {"breakpoint-only": 4, "watch": 10}),
        (options.catalog["cc1"], {"watch": 7}),
    ]
    for workload, by_mode in limits:
        results = compare(workload, by_mode, options, 3 * options.repeats, is_counted=False)
        for mode in by_mode.keys() & results.keys():
            slowdown = ratio(results, mode, "untraced")
            title = f"{workload.name}, {mode}{suffix}"
            print_target(title, slowdown, "x", at_most=by_mode[mode] * allowance)


def section_startup(options):
    """Start-up: /bin/true, a shell loop of it, and a short compile."""
    results = compare(Workload("true", ["/bin/true"]), COLUMNS, options, 5 * options.repeats)
    for name, result in results.items():
        print_row(name, spread([seconds * 1000 for seconds in result.seconds], " ms"))
    for mode, peer in RIVALS.items():
        if mode in results and peer in results:
            print_target(f"{mode}, faster than {peer}", ratio(results, peer, mode), "x", at_least=2)
    print_startup_targets(options, "", 1)
    with one_processor():
        print_startup_targets(options, ", one processor", ONE_PROCESSOR_ALLOWANCE)


def make_libraries():
    directory = WORK / "libraries"
    directory.mkdir(exist_ok=True)
    library = harness.build("plugin_forward.c")
    for number in range(COUNTS["libraries"]):
        shutil.copy(library, directory / f"{number}.so")
    return directory


def print_growth(options, command, kind, suffix):
    most = max(10, COUNTS[kind] // options.shrink)
    few, many = (
        compare(Workload(kind, command(kind, count)), RIVALS, options, is_counted=False)
        for count in (most // 10, most)
    )
    for mode in filter(many.__contains__, RIVALS):
        growth = by_round(operator.truediv, many[mode].seconds, few[mode].seconds)
        slowdown = spread(ratio(many, mode, "untraced"), "x")
        title = f"{most} {kind}, {mode}{suffix}, {slowdown} of untraced, against a tenth as many"
        print_target(title, growth, "x", at_most=TENFOLD_LIMIT)


def section_growth(options):
    """What ten times as many libraries, pages of code, reloads and live children cost."""
    program, directory = harness.build("many_things.c"), make_libraries()
    for suffix, processors in ("", contextlib.nullcontext), (", one processor", one_processor):
        with processors():
            for kind in COUNTS:
                print_growth(options, lambda *words: [program, *words, directory], kind, suffix)
