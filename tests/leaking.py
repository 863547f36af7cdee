"""Traces the leaking programs, launched or attached, and knows what portable_leak.c must show."""

import struct
import subprocess
import tempfile
from pathlib import Path

import harness

SOURCE = "portable_leak.c"
KINDS = ["lost", "indirect", "possible", "reachable"]

# The comments on the lines of each stack; allocations; live blocks; live bytes; lost or not.
SITES = [
    (["make_node", "leak_nodes", "main: leak_nodes"], 3, 3, 120, True),
    (["compare", "sort_letters", "main: sort_letters"], 1, 1, 300, True),
    (["keep_block", "main: keep_block"], 1, 1, 77, False),
    (["free_block", "main: free_block"], 1, 0, 0, False),
]


def launched(argv, mode, env=None, options=()):
    """Returns the result of tracing `argv`. Only the program gets `env`."""
    assignments = [f"{name}={value}" for name, value in (env or {}).items()]
    prefix = ["env", *assignments] if assignments else []
    result = harness.trace(*options, *prefix, *argv, mode=mode)
    assert result.status == 0, result.stderr
    return result


def attached(argv, mode, env=None, options=(), prepare=lambda pid: pid):
    """As launched(), for a program that calls await_tracer().

    `prepare` runs just before the attach, and returns the process to attach to.
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    env = {**(env or {}), "AWAIT_TRACER": "1"}
    with tempfile.TemporaryDirectory() as directory, harness.start(argv, env, **pipes) as target:
        assert harness.read_line(target.stdout) == "ready"
        output = Path(directory, "report.json")
        command = [harness.TRACER, *harness.MODES[mode], *options, "-o", output]
        command += ["--interval", "20ms", "--attach", str(prepare(target.pid))]
        with harness.start(command) as tracer:
            # The first report shows that the allocator is hooked.
            harness.wait_until(
                lambda: tracer.poll() is not None or (output.exists() and output.stat().st_size)
            )
            stdout, _ = target.communicate(timeout=harness.TIMEOUT)
            assert (target.returncode, tracer.wait(harness.TIMEOUT)) == (0, 0)
        return harness.Result(0, stdout.decode(), "", harness.parse_reports(output.read_text()))


def last_process(result):
    """The program itself, after any `env` or shell that started it."""
    return result.report.processes[-1]


def source_stack(site, source=SOURCE):
    """The function and line of each frame that is in `source`."""
    frames = [frame for frame in site.frames if (frame.get("file") or "").endswith(source)]
    return [(frame["function"], frame["line"]) for frame in frames]


def check_counts(site, allocations, blocks, size, lost, runner):
    totals = site["totals"]
    assert (totals["allocations"], totals["live_blocks"]) == (allocations, blocks)
    assert totals["live_bytes"] == size
    if not lost:
        assert site["leaks"]["lost"] == {"blocks": 0, "bytes": 0}
    elif runner is launched:  # After an attach, the allocator's older memory is a root.
        assert site["leaks"]["lost"] == {"blocks": blocks, "bytes": size}


def check_portable_leak(result, mode, runner):
    process = last_process(result)
    assert process["mode"] == mode
    assert process["coverage"]["truncated_stacks"] == 0
    for comments, *counts in SITES:
        site = process.site(comments[0])
        stack = [(each.split(":")[0], harness.line_of(each, SOURCE)) for each in comments]
        assert source_stack(site) == stack
        check_counts(site, *counts, runner)
    assert [frame["inlined"] for frame in process.site("make_node").frames[:2]] == [True, False]
    assert len([site for site in process.sites if source_stack(site)]) == len(SITES)


def shell(script, directory):
    result = harness.run(["sh", "-ec", script], cwd=directory)
    assert result.status == 0, result.stderr


def drop_section_headers(path):
    with open(path, "r+b") as file:
        for position, layout in [(0x28, "<Q"), (0x3C, "<I")]:  # e_shoff; e_shnum and e_shstrndx
            file.seek(position)
            file.write(struct.pack(layout, 0))


def kinds_in(process, function):
    sites = process.sites_in(function)
    sums = {kind: sum(site["leaks"][kind]["bytes"] for site in sites) for kind in KINDS}
    return {kind: size for kind, size in sums.items() if size}


# The compiler, its flags, and the library to preload.
ALLOCATORS = {
    "glibc": ("gcc", [], None),
    "glibc-static": ("gcc", ["-static"], None),
    "musl": ("musl-gcc", [], None),
    "musl-static": ("musl-gcc", ["-static"], None),
    "jemalloc": ("gcc", [], "libjemalloc.so.2"),
    "jemalloc-static": ("gcc", ["-l:libjemalloc.a", "-lm"], None),
    "tcmalloc": ("gcc", [], "libtcmalloc_minimal.so.4"),
    "tcmalloc-static": ("gcc", ["-l:libtcmalloc_minimal.a", "-lstdc++", "-lm"], None),
    "mimalloc": ("gcc", [], "libmimalloc.so"),
    "own": ("gcc", [harness.PROGRAMS / "bump_malloc.c"], None),
}


def trace_under(allocator, source, mode):
    compiler, flags, library = ALLOCATORS[allocator]
    program = harness.build(source, *flags, cc=compiler)
    return last_process(launched([program], mode, library and {"LD_PRELOAD": library}))
