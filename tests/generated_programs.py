"""Compares reports with the ledgers of tests/programs/generated, a program for each seed."""

import collections
import functools
import json

from disturbances import check_process, leaked_blocks
from harness import build
from stress_programs import PASSING_REFUSALS

STEPS = 30
STEPS_UNDER_KILLS = 400
COUNTS = ["allocations", "frees", "bytes_allocated"]
LEAKING_SITES = {"site_lost": "lost", "site_indirect": "indirect"}


@functools.cache
def executable():
    names = ["site_first_plugin", "site_second_plugin"]
    plugins = ",".join(f'"{build("generated/plugin.c", f"-DNAME={name}")}"' for name in names)
    return build("generated/generated.cc", f"-DPLUGINS={plugins}")


def ledgered_sites(process):
    """The sites that the process itself has called from, by their function."""
    sites = collections.defaultdict(list)
    for site in process.sites:
        if (site.functions[0] or "").startswith("site_") and not site["inherited"]:
            sites[site.functions[0]].append(site)
    return sites


def total(sites, field):
    return sum(site["totals"][field] for site in sites)


class GeneratedProgram:
    """One run of it, as a subject for disturbances.py."""

    def __init__(self, seed, steps=STEPS):
        self.argv, self.env = [executable(), str(seed), str(steps)], {}
        self.ledgers = []

    def __str__(self):
        return "generated " + " ".join(self.argv[1:])

    def check_output(self, text):
        assert "FAIL" not in text, text[text.find("FAIL") :].partition("\n")[0]
        self.ledgers = [json.loads(line) for line in text.splitlines()]
        assert self.ledgers and self.ledgers[-1]["is_last"], "it did not reach its end"

    def check_refusal(self, message):
        assert any(cause in message for cause in PASSING_REFUSALS), message

    def check_part(self, report, mode):
        for process in report.processes:
            check_process(process, mode)
            ledgers = [each for each in self.ledgers if each["pid"] == process["pid"]]
            for name, sites in ledgered_sites(process).items():
                for field in COUNTS:
                    most = max(ledger["sites"][name][field] for ledger in ledgers)
                    assert total(sites, field) <= most, (name, field)
            for site in process.sites:
                if site.functions[0] not in LEAKING_SITES:
                    assert not leaked_blocks(process, site), (site.functions, site["leaks"])

    def check_whole(self, report, mode):
        self.check_part(report, mode)
        # The sort is stable, so the programs that one process ran stay in their order.
        processes, ledgers = (
            sorted(each, key=lambda process: process["pid"])
            for each in (report.processes, self.ledgers)
        )
        found, expected = ([(p["pid"], p["end"]) for p in each] for each in (processes, ledgers))
        assert found == expected, (found, expected)
        for process, ledger in zip(processes, ledgers):
            sites = ledgered_sites(process)
            check_counts(process, sites, ledger)
            check_threads(sites, ledger)
            if "exec" not in ledger["end"]:
                check_leaks(process, sites, ledger)


def check_counts(process, sites, ledger):
    for name, expected in ledger["sites"].items():
        for field in COUNTS + ["stores"] * (process["mode"] == "watch"):
            found = total(sites[name], field)
            assert found == expected[field], (name, field, found, expected[field])
        if process["mode"] == "watch":
            # The ledger's loads have 8 bytes. libc's vectors may stray in from a string nearby.
            strays = total(sites[name], "loads") - expected["loads"]
            stray_bytes = total(sites[name], "bytes_loaded") - 8 * expected["loads"]
            assert 0 <= 16 * strays <= stray_bytes <= 64 * strays, (name, strays, stray_bytes)
    coverage = process["coverage"]
    assert coverage["failed_calls"] == ledger["failed_calls"], coverage
    assert coverage["truncated_stacks"] == 0, coverage
    # libc frees inherited blocks of its own too.
    assert coverage["unknown_frees"] >= ledger["inherited_frees"], coverage
    assert coverage["unknown_frees"] == 0 or process["origin"] != "exec", coverage


def check_threads(sites, ledger):
    found, expected = collections.Counter(), collections.Counter()
    for site in sum(sites.values(), []):
        assert {"main", "run_thread(void*)"} & set(site.functions), site.functions
        for thread in site["threads"]:
            found[thread["tid"]] += thread["allocations"]
    for tid, allocations in ledger["threads"]:
        expected[tid] += allocations
    assert found == expected, (found, expected)


def check_leaks(process, sites, ledger):
    assert process["leaks"], "it was not checked for leaks"
    for name, kind in LEAKING_SITES.items():
        found = sum(site["leaks"][kind]["blocks"] for site in sites[name])
        expected = ledger["sites"][name]["allocations"]
        assert found == expected, (kind, process["origin"], process["end"], found, expected)
