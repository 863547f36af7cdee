"""The supervisor's work grows in step with the libraries and code pages that a program adds."""

import os
import re
import shutil

import pytest

from harness import build, trace

KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
pytestmark = pytest.mark.skipif(KERNEL < (6, 11), reason="the kernel has no PROCMAP_QUERY")


def bytes_read(mode, kind, count, *directory):
    # Counters are read by the clock, so there must be none for the figure to be free of time.
    options = ["--min-size=1000000000"] * (mode == "watch")
    result = trace(*options, build("many_mappings.c"), kind, count, *directory, mode=mode)
    sites = [site for site in result.process.sites if site["totals"]["bytes_allocated"] == 4321]
    assert len(sites) == count and all(site.functions[1] == "main" for site in sites)
    if directory:
        assert (
            len({site.frames[0]["module"] for site in sites if "plugin" in site.functions}) == count
        )
    return int(result.stdout)


@pytest.mark.parametrize("kind", ["pages", "libraries"])
def test_reading_is_linear(kind, mode, tmp_path):
    directory = [tmp_path] if kind == "libraries" else []
    library = build("plugin_forward.c")
    for number in range(220 if directory else 0):
        shutil.copy(library, tmp_path / f"{number}.so")
    few, more, most = (bytes_read(mode, kind, count, *directory) for count in (20, 120, 220))
    # The listing of mappings varies a little from run to run.
    assert most - more < 1.2 * (more - few) + 100_000
