"""Measures ptrace-mtrace beside its peers. Run it on an otherwise idle machine.

Times are those of whole commands, given as the median and the range over the rounds. The exit
status is 1 if an output or a count was wrong; a missed target is only marked. `make bench` takes
these options in BENCH_FLAGS.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))

import growth  # noqa: E402
import harness  # noqa: E402
import held_out  # noqa: E402
import overhead  # noqa: E402
import workloads  # noqa: E402
from checking import section_check_accesses  # noqa: E402
from compare import compare  # noqa: E402
from measure import WORK, Failure, figure, peak_memory, run  # noqa: E402
from measure import print_row, print_target, report_failure, spread  # noqa: E402
from overhead import RIVALS, added, added_ratio  # noqa: E402
from pause import PHASES, longest_pauses  # noqa: E402
from tools import TOOLS  # noqa: E402
from workloads import Workload  # noqa: E402

HERE = Path(__file__).resolve().parent
FORMATS = ["text", "json", "html", "pprof", "folded", "ctf", "heaptrack", "mtrace"]
SCALES = {
    "events": (2_000_000, 20_000_000),
    "blocks": (1_000_000, 10_000_000),
    "stacks": (100_000, 1_000_000),
    "threads": (50, 500),
    "untouched-MiB": (1, 10_240),
}


def section_traps(options):
    """Time added to each malloc and free by traps alone."""
    pairs = 20_000 // options.shrink
    results = compare(Workload("churn", ["./churn", str(pairs)]), ["no-agent", "ltrace"], options)
    for name in list(results)[1:]:
        print_row(name, spread([each * 1e6 / pairs for each in added(results, name)], " us"))
    if "no-agent" in results and "ltrace" in results:
        gain = added_ratio(results, "ltrace", "no-agent")
        print_target("no-agent, faster than ltrace", gain, "x", at_least=3)


def timed(options, *arguments, env=None):
    """The tracer's time with these arguments."""
    seconds = []
    for _ in range(options.repeats):
        shutil.rmtree(WORK / "output", ignore_errors=True)
        (WORK / "output").unlink(missing_ok=True)
        seconds.append(run([harness.TRACER, "-o", "output", *arguments], env).seconds)
    return spread(seconds, " s")


def timed_attach(options, blocks):
    """Attach, check for leaks, report and detach."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    argv = [harness.build(HERE / "scale.c"), "blocks", str(blocks)]
    with harness.start(argv, {"AWAIT_TRACER": "1"}, **pipes) as target:
        harness.read_line(target.stdout)
        return timed(options, "--duration", "1ms", "--attach", target.pid)


def idle_cost():
    """The processor time that a second of waiting adds."""

    def processor_time(seconds):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        run([harness.TRACER, "sleep", seconds])
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return f"{(processor_time(2) - processor_time(0)) / 2:.1%} of a core"


def section_interfaces(options):
    """The other interfaces, on a small and a large input."""
    python = options.catalog["python"]
    sizes = {"small": 100, "large": 35_000 // options.shrink}
    print_row("", *(f"python {size}" for size in sizes.values()))

    def on_python(title, *arguments):
        cells = []
        for name, size in sizes.items():
            words = [each.format(name) for each in arguments]
            cells.append(timed(options, *words, *python.argv[:-1], size, env=python.env))
        print_row(title, *cells)

    on_python("report only")
    on_python("--log", "--log=log")
    on_python("--record", "--record", "{}.trace")
    print_row("trace size", *(f"{(WORK / f'{name}.trace').stat().st_size} B" for name in sizes))
    for form in FORMATS:
        cells = [timed(options, "--format", form, "--read", f"{name}.trace") for name in sizes]
        print_row(f"--read as {form}", *cells)
    cells = [timed(options, "--base", f"{name}.trace", "--read", f"{name}.trace") for name in sizes]
    print_row("--base", *cells)

    counts = [1000, 10_000_000 // options.shrink]
    scale = harness.build(HERE / "scale.c")
    print_row("", *(f"{count} blocks" for count in counts))
    print_row("--attach", *(timed_attach(options, count) for count in counts))
    print_row(
        "leak check", *(timed(options, "--breakpoint-only", scale, "blocks", n) for n in counts)
    )

    templates = harness.build(HERE / "many_sites.cc", "-std=c++17")
    run(["strip", "-o", "many_sites-stripped", templates])
    print_row("", "stripped", "with DWARF")
    programs = ["./many_sites-stripped", templates]
    print_row("C++ symbols", *(timed(options, "--breakpoint-only", each) for each in programs))
    print_row("idle target", idle_cost())


def section_scale(options):
    """Time and peak memory as one dimension grows."""
    program = harness.build(HERE / "scale.c")
    tools = [TOOLS["untraced"], *(TOOLS[mode] for mode in RIVALS if mode in options.tools)]
    print_row("", *(tool.name for tool in tools))
    for case, counts in SCALES.items():
        for count in (max(1, each // options.shrink) for each in counts):
            commands = [tool.command(Workload(case, [program, case, count])) for tool in tools]
            print_row(
                f"{count} {case}",
                *(f"{figure(run(c).seconds)} s, {figure(peak_memory(c))} MiB" for c in commands),
            )


def section_pause(options):
    """The longest wait for an answer from redis-server under load, in each phase of an attach."""
    modes = [mode for mode in harness.MODES if mode in options.tools]
    variants = {mode: harness.MODES[mode] for mode in modes}
    for mode in modes:
        variants[f"{mode}, no check"] = [*harness.MODES[mode], "--no-leak-check"]
    print_row("", *PHASES)
    for keys in 10_000, 1_000_000 // options.shrink, 11_500_000 // options.shrink:
        resident, untraced, traced = longest_pauses(keys, variants.values(), options.repeats)
        print_row(f"{figure(resident)} MiB untraced", *[spread(untraced, " ms")] * len(PHASES))
        for name, phases in zip(variants, traced):
            print_row(name, *(spread(each, " ms") for each in phases))


SECTIONS = {
    "workloads": overhead.section_workloads,
    "held-out": overhead.section_held_out,
    "one-processor": overhead.section_one_processor,
    "long": overhead.section_long,
    "long-one-processor": overhead.section_long_one_processor,
    "large-blocks": overhead.section_large_blocks,
    "layout": overhead.section_layout,
    "check-accesses": section_check_accesses,
    "startup": growth.section_startup,
    "growth": growth.section_growth,
    "traps": section_traps,
    "interfaces": section_interfaces,
    "scale": section_scale,
    "pause": section_pause,
}


def parse_options(catalog, unseen):
    parser = argparse.ArgumentParser(description=__doc__)
    choosable = {"sections": SECTIONS, "workloads": catalog | unseen, "tools": list(TOOLS)[1:]}
    for name, choices in choosable.items():
        parser.add_argument(
            f"--{name}",
            nargs="+",
            choices=choices,
            default=list(choices),
            metavar="NAME",
            help=f"any of {', '.join(choices)} (default: all)",
        )
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="rounds (default: 3)")
    parser.add_argument("--no-peers", action="store_true", help="measure only ptrace-mtrace")
    parser.add_argument(
        "--reuse-peers", action="store_true", help="take the peers' figures from the last run"
    )
    parser.add_argument(
        "--no-memory", dest="memory", action="store_false", help="skip the workloads' memory runs"
    )
    parser.add_argument(
        "--shrink",
        type=int,
        default=1,
        metavar="N",
        help="divide the inputs of large-blocks, traps, interfaces, growth and scale by N",
    )
    options = argparse.Namespace(catalog=catalog, held_out=unseen, failed=False)
    parser.parse_args(namespace=options)
    if options.repeats < 1 or options.shrink < 1:
        parser.error("--repeats and --shrink must be at least 1")
    if options.no_peers:
        options.tools = [name for name in options.tools if not TOOLS[name].is_peer]
    return options


def main():
    workloads.prepare()
    options = parse_options(workloads.catalog(), held_out.catalog())
    for name in options.sections:
        print(f"\n{SECTIONS[name].__doc__}", flush=True)
        began = time.monotonic()
        try:
            SECTIONS[name](options)
        except (Failure, FileNotFoundError) as failure:
            report_failure(options, failure)
        print(f"  The section took {time.monotonic() - began:.0f} s.")
    return options.failed


if __name__ == "__main__":
    sys.exit(main())
