"""Runs tools on a workload in alternation, and checks their outputs and counts."""

import json
from dataclasses import asdict, dataclass, field

from measure import WORK, Failure, peak_memory, run
from tools import TOOLS

PEER_RESULTS = WORK / "peers.json"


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
        if TOOLS[name].count and not TOOLS[name].is_peer:
            if abs(result.allocations - expected) > tolerance:
                raise Failure(
                    f"{workload.name}: {name} counted {result.allocations} allocations,"
                    f" {peer} {expected}"
                )


def compare(workload, names, options, rounds=None, with_memory=False, dhat_every=1):
    """Returns a Result for the untraced run and for each tool that the options leave in."""
    tools = [TOOLS["untraced"], *(TOOLS[name] for name in names if name in options.tools)]
    saved = json.loads(PEER_RESULTS.read_text()) if PEER_RESULTS.exists() else {}
    results = {tool.name: Result() for tool in tools}
    keys = {tool.name: repr(tool.command(workload)) for tool in tools if tool.is_peer}
    for name, key in keys.items():
        if options.reuse_peers and key in saved:
            results[name] = Result(**saved[key])
            tools.remove(TOOLS[name])

    expected = run(workload.argv, workload.env).stdout  # This also warms the page cache.
    for number in range(rounds or options.repeats):
        for tool in tools:
            if tool.name == "dhat" and number % dhat_every:
                continue
            result = results[tool.name]
            timed = run(tool.command(workload), workload.env)
            check_output(workload, tool, timed.stdout, expected)
            result.seconds.append(timed.seconds)
            if tool.count and result.allocations is None:
                result.allocations = tool.count(workload, timed)
    for tool in tools if with_memory else []:
        results[tool.name].memory = peak_memory(tool.command(workload), workload.env)

    saved.update({key: asdict(results[name]) for name, key in keys.items()})
    PEER_RESULTS.write_text(json.dumps(saved))
    check_counts(workload, results)
    return results
