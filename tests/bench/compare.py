"""Runs tools on a workload in alternation, and checks their outputs and counts."""

import json
import time
from dataclasses import asdict, dataclass, field

from measure import WORK, Failure, peak_memory, run
from tools import TOOLS

PEER_RESULTS = WORK / "peers.json"
# The results of the slow peers since this program started, by command.
slow_results = {}


@dataclass
class Result:
    seconds: list = field(default_factory=list)
    allocations: int = None
    memory: float = None


def check_output(workload, tool, actual, expected):
    """heaptrack adds lines of its own around the program's."""
    if workload.varies:
        actual, expected = set(actual.splitlines()), set(expected.splitlines())
        is_inside = expected <= actual
    else:
        is_inside = expected in actual
    if not (is_inside if tool.is_peer else actual == expected):
        raise Failure(f"{workload.name} printed something else under {tool.name}")


def check_counts(workload, results):
    """Ours must be near the count of the most exact peer that ran."""
    peer = next((name for name in ("dhat", "ltrace", "heaptrack") if name in results), None)
    if not peer:
        return
    expected = results[peer].allocations
    tolerance = 10 + expected * (0.1 if workload.varies else 0.01)
    for name, result in results.items():
        if result.allocations is not None and not TOOLS[name].is_peer:
            if abs(result.allocations - expected) > tolerance:
                raise Failure(
                    f"{workload.name}: {name} counted {result.allocations} allocations,"
                    f" {peer} {expected}"
                )


def time_once(workload, tool, result, expected, sample_interval=None):
    timed = run(tool.command(workload), workload.env, workload.client, sample_interval)
    check_output(workload, tool, timed.stdout, timed.stdout if expected is None else expected)
    result.seconds.append(timed.seconds)
    if tool.is_peer and tool.count and result.allocations is None:
        result.allocations = tool.count(workload, timed)
    return timed


def slow_result(workload, tool, expected):
    key = repr(tool.command(workload))
    if key not in slow_results:
        result = Result()
        result.memory = time_once(workload, tool, result, expected, sample_interval=0.05).memory
        slow_results[key] = result
    return slow_results[key]


def each_round(least, is_thrifty):
    """Short runs are the noisiest, so cheap rounds go on, to thrice as many or 2 s for each."""
    deadline = time.monotonic() + 2 * least
    for number in range(3 * least if is_thrifty else least):
        if number < least or time.monotonic() < deadline:
            yield number


def compare(
    workload,
    names,
    options,
    rounds=None,
    with_memory=False,
    is_thrifty=False,
    is_counted=True,
    is_warm=False,
):
    """Returns a Result for the untraced run and for each tool that the options leave in.

    A thrifty comparison runs the slow peers once, and gives short workloads more rounds. One that
    is counted runs our modes once more, for their counts. A warm one needs no first run for the
    page cache.
    """
    tools = [TOOLS["untraced"], *(TOOLS[name] for name in names if name in options.tools)]
    saved = json.loads(PEER_RESULTS.read_text()) if PEER_RESULTS.exists() else {}
    results = {tool.name: Result() for tool in tools}
    keys = {tool.name: repr(tool.command(workload)) for tool in tools if tool.is_peer}
    expected = None if is_warm else run(workload.argv, workload.env, workload.client).stdout
    for name, key in keys.items():
        if options.reuse_peers and key in saved:
            results[name] = Result(**saved[key])
            tools.remove(TOOLS[name])
        elif is_thrifty and TOOLS[name].is_slow:
            results[name] = slow_result(workload, TOOLS[name], expected)
            tools.remove(TOOLS[name])

    for _ in each_round(rounds or options.repeats, is_thrifty):
        for tool in tools:
            output = time_once(workload, tool, results[tool.name], expected).stdout
            expected = output if expected is None else expected
    for tool in tools:
        result = results[tool.name]
        if is_counted and tool.count and not tool.is_peer:
            result.allocations = tool.count(workload, None)
        if with_memory:
            result.memory = peak_memory(tool.command(workload), workload.env, workload.client)

    saved.update({key: asdict(results[name]) for name, key in keys.items()})
    PEER_RESULTS.write_text(json.dumps(saved))
    check_counts(workload, results)
    return results
