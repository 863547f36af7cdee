"""--layout counts each field exactly, names it, and finds the lines that threads contend for."""

import json
from collections import Counter

import pytest

from harness import ROOT, TESTS, assert_refused, build, converse, line_of, parse_reports, run
from harness import trace, tracer
from test_counts import CPU_FEATURES, random_program
from test_docs import code_blocks, run_examples

TURNS = 20000  # In sharing.c.
BUILDS = [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O0"), ("clang", "-O2")]


def fields_of(site):
    return {field["offset"]: (field["loads"], field["stores"]) for field in site["fields"]}


def names_of(site):
    return {field["offset"]: field["name"] for field in site["fields"]}


def step(*command):
    """The loads and stores that single-stepping finds at each offset of the program's arena."""
    stepped = run([build("oracle.c"), *command])
    assert stepped.status == 0, stepped.stdout
    offsets = json.loads(stepped.stdout.splitlines()[-1])["offsets"]
    assert offsets
    return offsets


def fold(offsets, stride):
    loads, stores = Counter(), Counter()
    for offset, offset_loads, offset_stores in offsets:
        key = offset % stride if stride else offset
        loads[key] += offset_loads
        stores[key] += offset_stores
    return {key: (loads[key], stores[key]) for key in loads}


def check_fields(*command):
    site = trace("--layout", *command).process.site("make_arena")
    expected = fold(step(*command), site["stride"])
    assert len(expected) > 1 or site["stride"]
    counted, outside = fields_of(site), site["outside_fields"]
    # Only in a block that is no array, the offsets beyond its first two pages are not told apart.
    exact = {key: counts for key, counts in expected.items() if site["stride"] or key < 8192}
    assert counted == exact
    for index, kind in enumerate(["loads", "stores"]):
        total = sum(counts[index] for counts in expected.values())
        assert sum(counts[index] for counts in counted.values()) + outside[kind] == total


@pytest.mark.parametrize(
    "group, feature",
    [(group, "sse2") for group in "integer string bits libc".split()]
    + [("gather_avx2", "avx2"), ("avx512", "avx512bw")],
)
def test_fields_equal_single_stepping(group, feature):
    if feature not in CPU_FEATURES:
        pytest.skip(f"the processor lacks {feature}")
    check_fields(build("access_mix.c"), group)


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 10))]
)
def test_random_code(seed, tmp_path):
    program = random_program(seed, tmp_path)
    check_fields(program, "1")

    # Signals arrive at every point of the probes, with and without the log, and change nothing.
    calm = trace("--layout", program, 2000)
    assert calm.stdout == run([program, "2000"]).stdout
    for environment in {}, {"IDLE_THREAD": "1"}:
        stormy = trace("--layout", program, 2000, "storm", env=environment)
        assert stormy.stdout == calm.stdout
        sites = [each.process.site("make_arena") for each in (calm, stormy)]
        assert fields_of(sites[0]) == fields_of(sites[1])
        assert sites[0]["totals"] == sites[1]["totals"]


@pytest.mark.parametrize("group", ["integer", "string", "libc"])
def test_lines_equal_single_stepping(group):
    command = [build("access_mix.c"), group, "beside_writer"]
    offsets = step(*command)
    result = trace("--layout", *command)
    arena, process = int(result.stderr.split()[0], 16), result.process
    lines = {int(line["address"], 16) - arena: line for line in process["shared_lines"]}
    compared = 0
    for start in {offset - offset % 64 for offset, _, _ in offsets}:
        rows = [row for row in offsets if 0 <= row[0] - start < 64]
        loads, stores = (sum(row[column] for row in rows) for column in (1, 2))
        if stores >= 128 and loads + stores >= 256 and start in range(4096, 6 * 4096):
            (own,) = [each for each in lines[start]["threads"] if each["tid"] == process["pid"]]
            assert (own["loads"], own["stores"]) == (loads, stores), start
            assert own["offsets"] == [row[0] - start for row in rows]
            compared += 1
    assert compared


@pytest.mark.parametrize("compiler, level", BUILDS)
def test_members_in_c(compiler, level):
    process = trace("--layout", build("fields.c", level, cc=compiler)).process
    for maker, count in ("make_many", 5000), ("make_few", 10):
        site, steps = process.site(maker), 7 * count
        assert (site["stride"], site["type"]) == (80, "particle")
        assert fields_of(site) == {
            4: (steps, steps),
            8: (steps, 0),
            10: (0, steps),
            12: (steps // 2, 0),
            16: (steps // 2, 0),
            40: (0, steps),
        }
        assert (
            list(names_of(site).values()) == "position.y flag age history history written".split()
        )
    nodes = process.site("make_node")
    assert (nodes["stride"], names_of(nodes)) == (None, {0: "next", 8: "value"})
    assert fields_of(nodes) == {0: (700, 100), 8: (700, 100)}

    buffer = process.site("make_buffer")
    assert (buffer["stride"], names_of(buffer)[0], names_of(buffer)[8]) == (None, "length", "text")
    stores = sum(field["stores"] for field in buffer["fields"])
    assert stores + buffer["outside_fields"]["stores"] == buffer["totals"]["stores"] == 200000


@pytest.mark.parametrize("compiler, level", BUILDS)
def test_members_in_cxx(compiler, level):
    program = build("fields.cc", level, cc={"gcc": "g++", "clang": "clang++"}[compiler])
    process = trace("--layout", program).process

    def site_of(function):
        (site,) = [each for each in process.sites if f"{function}()" in each.functions]
        return site

    orders = site_of("use_vector")
    assert (orders["stride"], orders["type"]) == (40, "Order")
    assert [names_of(orders)[offset] for offset in (0, 8, 16)] == ["id", "price", "quantity"]
    assert [fields_of(orders)[offset][0] >= 3000 for offset in (8, 16)] == [True, True]

    shared = site_of("use_shared")
    assert shared["stride"] is None
    assert [names_of(shared)[offset].split(".")[-1] for offset in (24, 32)] == ["balance", "visits"]

    accounts = site_of("use_array")
    assert accounts["stride"] == 24
    assert [names_of(accounts)[offset] for offset in (8, 16)] == ["balance", "visits"]


def test_fields_without_types_have_offsets_and_lines():
    process = trace("--layout", build("fields.c", "-g1")).process
    site = process.site("make_many")
    assert (site["stride"], site["type"]) == (80, None)
    assert names_of(site) == dict.fromkeys([4, 8, 10, 12, 16, 40])
    assert process.frames[site["fields"][0]["frame"]]["line"] == line_of("moves", "fields.c")
    assert process.site("make_node")["stride"] is None


def test_the_table_marks_what_is_unused():
    text = tracer("--layout", "--focus", "make_many", build("fields.c")).stderr
    table = {line.split(" B  ")[-1] for line in text.splitlines() if "·" in line or "█" in line}
    assert {"position.y", "never  (never used)", "written  (only written)"} <= table
    assert "particle[], 80 B each" in text


def test_a_structure_comes_before_a_buffer_that_is_only_copied():
    text = tracer("--layout", build("copied_buffer.c")).stderr
    assert "record[], 48 B each" in text.split("Fields of")[1].splitlines()[1]


def shared_lines(scenario, threads, *prefix):
    result = trace("--layout", *prefix, build("sharing.c"), scenario, threads)
    assert result.status == 0
    return result.report.processes[-1]


@pytest.mark.parametrize("prefix", [[], ["taskset", "-c", "0"]], ids=["all", "one_processor"])
@pytest.mark.parametrize("threads", [2, 8])
def test_packed_padded_and_shared_counters(threads, prefix):
    assert shared_lines("padded", threads, *prefix)["shared_lines"] == []

    for scenario, kind in ("packed", "false"), ("shared", "true"):
        process = shared_lines(scenario, threads, *prefix)
        (line,) = process["shared_lines"]
        assert line["kind"] == kind
        assert [process.sites[index] for index in line["sites"]] == [process.site("make_block")]
        assert len({thread["tid"] for thread in line["threads"]}) == threads
        for index, thread in enumerate(line["threads"]):
            assert thread["offsets"] == [8 * index if kind == "false" else 0]
            assert (thread["loads"], thread["stores"], thread["names"]) == (TURNS, TURNS, ["hits"])


@pytest.mark.parametrize("threads", [2, 8])
@pytest.mark.parametrize("scenario", ["hand_off", "reuse"])
def test_what_only_looks_like_contention(scenario, threads):
    assert shared_lines(scenario, threads)["shared_lines"] == []


@pytest.mark.parametrize("scenario, users", [("neighbours", 2), ("readers", 4)])
def test_other_false_sharing(scenario, users):
    (line,) = shared_lines(scenario, 4)["shared_lines"]
    assert (line["kind"], len(line["threads"])) == ("false", users)


def test_threads_of_different_rounds_do_not_contend():
    assert trace("--layout", build("sharing.c"), "padded", 2, 3).process["shared_lines"] == []
    (line,) = trace("--layout", build("sharing.c"), "packed", 2, 3).process["shared_lines"]
    assert (line["kind"], len(line["threads"])) == ("false", 6)


def test_an_attach_finds_sharing_in_older_memory(tmp_path):
    report = tmp_path / "report.json"
    with converse(build("sharing.c"), "packed", "2", str(10**9)) as program:
        result = tracer("--layout", "-p", program.pid, "--duration", "1s", "-o", report)
        assert (result.status, program.poll()) == (0, None)
    line = parse_reports(report.read_text())[-1].process["shared_lines"][0]
    assert (line["kind"], line["sites"]) == ("false", [])


@pytest.mark.parametrize(
    "name", "fork_threaded threads_handoff timer_registers segv_resume fault_in_string".split()
)
def test_programs_are_not_disturbed(name):
    result = trace("--layout", build(TESTS / f"stress/{name}.c"))
    assert result.status == 0, result.stdout + result.stderr
    for process in result.report.processes:
        for site in process.sites:
            for kind in ["loads", "stores"] if site["fields"] is not None else []:
                counted = sum(field[kind] for field in site["fields"])
                assert counted + site["outside_fields"][kind] == site["totals"][kind]


def test_memory_follows_the_live_heap_and_not_the_churn():
    program = build("threaded_churn.c")
    short, long = (int(tracer("--layout", program, rounds).stdout) for rounds in (3, 60))
    assert long < 1.3 * short


def test_a_trace_keeps_the_layout(tmp_path):
    recorded = tmp_path / "run.trace"
    live = trace("--layout", "--record", recorded, build("sharing.c"), "packed", 2).process
    (read,) = parse_reports(tracer("--read", recorded, "--format", "json").stdout)
    assert read.process["shared_lines"] == live["shared_lines"] != []
    assert read.process["sites"] == live["sites"]
    text = tracer("--read", recorded).stdout
    assert "False sharing at" in text
    assert f"bytes 8-15: hits  count sharing.c:{line_of('counts', 'sharing.c')}" in text


def test_layout_is_narrowed_and_null_where_unmeasured():
    process = trace("--layout", "--watch", "make_few", build("fields.c")).process
    assert process.site("make_few")["fields"] and process.site("make_many")["fields"] is None
    process = trace(build("fields.c")).process
    assert process["shared_lines"] is None and process.site("make_few")["fields"] is None
    assert_refused(tracer("--layout", "--breakpoint-only", "true"), "--layout", "no accesses")


def test_the_recipe_finds_both_faults_and_cures_them(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    before, after = (
        run_examples(script, tmp_path) for script in code_blocks("docs/layout.md", "sh")
    )
    assert before.stdout == after.stdout != ""
    assert "False sharing" in before.stderr and "contend" not in after.stderr
    assert "20 threads, bytes 0-23: first, end, done" in before.stderr
    assert "url  (never used)" in before.stderr
    assert "page[], 128 B each" in before.stderr and "page[], 24 B each" in after.stderr
