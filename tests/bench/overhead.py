"""The sections that judge what tracing adds to a run, beside heaptrack, DHAT and LeakSanitizer.

Each ratio is one of medians. On one processor, where the target, the supervisor and the command
take turns, every target is half as loose again.
"""

import contextlib
import os
import shutil
from statistics import geometric_mean, median

import harness
import held_out
import workloads
from compare import compare
from measure import WORK, Failure, by_round, figure, print_row, print_target
from measure import report_failure, spread
from workloads import Workload

RIVALS = {"breakpoint-only": "heaptrack", "watch": "dhat"}
COLUMNS = [name for pair in RIVALS.items() for name in pair]
SANITIZERS = ["lsan", "lsan-whole"]
ONE_PROCESSOR_SLACK = 1.5
# Noise can bring a small added time to zero, which would decide a geometric mean by itself.
LEAST_SHARE = 0.02


def ratio(results, numerator, denominator):
    return by_round(lambda a, b: a / b, results[numerator].seconds, results[denominator].seconds)


def added(results, name):
    return by_round(lambda a, b: a - b, results[name].seconds, results["untraced"].seconds)


def added_ratio(results, numerator, denominator):
    return by_round(lambda a, b: a / b, added(results, numerator), added(results, denominator))


def seconds(row, name):
    return median(row[name].seconds)


def added_seconds(row, name):
    return seconds(row, name) - seconds(row, "untraced")


def having(table, *names):
    return {name: row for name, row in table.items() if set(names) <= set(row)}


def print_each_and_mean(title, values, bound, each, mean):
    for name, value in values.items():
        print_target(f"{name}, {title}", [value], "x", **{bound: each})
    if values:
        overall = geometric_mean(values.values())
        print_target(f"geometric mean of {len(values)}, {title}", [overall], "x", **{bound: mean})


def print_time_targets(table, slack):
    shares = {
        name: max(
            added_seconds(row, "breakpoint-only") / added_seconds(row, "heaptrack"), LEAST_SHARE
        )
        for name, row in having(table, "breakpoint-only", "heaptrack").items()
    }
    print_each_and_mean("time added, of heaptrack's", shares, "at_most", 0.22 * slack, 0.1 * slack)
    gains = {
        name: seconds(row, "dhat") / seconds(row, "watch")
        for name, row in having(table, "watch", "dhat").items()
    }
    print_each_and_mean("faster than DHAT", gains, "at_least", 8 / slack, 18 / slack)
    if churn := having(table, "breakpoint-only").get("churn"):
        pairs = int(workloads.catalog()["churn"].argv[1])
        cost = added_seconds(churn, "breakpoint-only") * 1e9 / pairs
        print_target("churn, added to each malloc and free", [cost], " ns", at_most=35 * slack)
    for peer in SANITIZERS:
        for name, row in having(table, "breakpoint-only", peer).items():
            share = seconds(row, "breakpoint-only") / seconds(row, peer)
            print_target(f"{name}, time, of {peer}'s", [share], "x", at_most=slack)


def print_memory(table):
    print("\n  Peak memory of all processes together, in MiB.")
    for name, row in table.items():
        print_row(name, *(figure(each.memory or 0) for each in row.values()))
    for mode, peer in RIVALS.items():
        for name, row in having(table, mode, peer).items():
            if row[mode].memory and row[peer].memory:
                share = row[mode].memory / row[peer].memory
                print_target(f"{name}, memory of {mode}, of {peer}'s", [share], "x", at_most=1)


def chosen(options, catalog):
    """The installed workloads that --workloads leaves in."""
    for name, workload in catalog.items():
        if name not in options.workloads:
            continue
        if shutil.which(workload.argv[0]) or (WORK / workload.argv[0]).exists():
            yield workload
        else:
            print_row(name, f"skipped: {workload.argv[0]} is not installed")


def slowdowns(options, catalog, columns, **how):
    """Prints a row for each workload, and returns the rows by name. `how` goes to compare()."""
    table = {}
    print_row("", "untraced", *(name for name in columns if name in options.tools))
    for workload in chosen(options, catalog):
        names = [name for name in columns if workload.relinked or name not in SANITIZERS]
        try:
            row = table[workload.name] = compare(workload, names, options, **how)
        except Failure as failure:
            report_failure(options, failure)
            continue
        cells = [spread(ratio(row, name, "untraced"), "x") for name in list(row)[1:]]
        print_row(workload.name, spread(row["untraced"].seconds, " s"), *cells)
    return table


def judge(options, catalog, columns):
    table = slowdowns(options, catalog, columns, with_memory=options.memory, is_thrifty=True)
    print()
    print_time_targets(table, slack=1)
    if options.memory:
        print_memory(table)


@contextlib.contextmanager
def one_processor():
    """Every process that is started meanwhile shares one processor, a server's client too."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(allowed)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def section_workloads(options):
    """Slowdown against the untraced run. lsan-whole has whole stacks, and lsan frame pointers."""
    judge(options, options.catalog, [*COLUMNS, *SANITIZERS])


def section_held_out(options):
    """The same for programs that the tracer was never tuned to."""
    judge(options, options.held_out, COLUMNS)


def section_one_processor(options):
    """Both sets on one processor. Valgrind uses no more, so an earlier run of DHAT serves."""
    with one_processor():
        for catalog in options.catalog, options.held_out:
            table = slowdowns(options, catalog, COLUMNS, is_thrifty=True, is_counted=False)
            print()
            print_time_targets(table, ONE_PROCESSOR_SLACK)
            print()


def judge_long_runs(options, slack):
    for catalog in workloads.catalog(is_long=True), held_out.catalog(is_long=True):
        table = slowdowns(options, catalog, ["watch"], rounds=1, is_warm=True, is_counted=False)
        factors = [
            seconds(row, "watch") / seconds(row, "untraced")
            for row in having(table, "watch").values()
        ]
        if factors:
            title = f"geometric mean of {len(factors)}, of untraced"
            print_target(title, [geometric_mean(factors)], "x", at_most=3 * slack)
        print()


def section_long(options):
    """The default mode on both sets, with inputs that take a second or more. Each runs once."""
    judge_long_runs(options, slack=1)


def section_long_one_processor(options):
    """The long runs on one processor."""
    with one_processor():
        judge_long_runs(options, ONE_PROCESSOR_SLACK)


def section_large_blocks(options):
    """The time of a malloc and free of a block of which two bytes are touched."""
    program = harness.build(harness.TESTS / "bench/large_blocks.c")
    modes = [mode for mode in RIVALS if mode in options.tools]
    pairs = 300_000 // options.shrink
    costs = {}
    print_row("", "untraced", *modes)
    for size in 800_000, 8_000_000:
        few, many = (
            compare(Workload("large", [program, size, count]), modes, options, is_counted=False)
            for count in (1, pairs + 1)
        )
        cost = {
            name: (min(many[name].seconds) - min(few[name].seconds)) * 1e9 / pairs for name in many
        }
        costs[size] = cost
        print_row(f"{size} bytes", *(f"{figure(each)} ns" for each in cost.values()))
    for mode in modes:
        growth = costs[8_000_000][mode] / costs[800_000][mode]
        print_target(f"{mode}, a block ten times as large", [growth], "x", at_most=2)


def section_layout(options):
    """--layout against the default mode."""
    for workload in chosen(options, options.catalog):
        row = compare(
            workload, ["watch", "layout"], options, with_memory=options.memory, is_counted=False
        )
        print_target(f"{workload.name}, time", ratio(row, "layout", "watch"), "x", at_most=2)
        if options.memory:
            print_row(f"{workload.name}, MiB", *(figure(each.memory or 0) for each in row.values()))
