"""Who holds the reachable blocks, and what hangs from the lost ones."""

import re
import shutil
import socket
import subprocess

import pytest

import harness
from harness import ROOT, build, trace, tracer
from leaking import ALLOCATORS, shell
from redis_server import Redis

HOARDER = ROOT / "examples/hoarder.cc"


def holders_program(*flags):
    library = build("leaks/holders.c", "-DLIBRARY", "-shared", "-fPIC")
    return build("leaks/holders.c", library, *flags)


def holders_of(process, site):
    """Each holder as its root, kind, the functions on the way, and its bytes."""

    def function(index):
        return None if index is None else process.sites[index].functions[0]

    return [
        (each["root"], each["kind"], [function(index) for index in each["via"]], each["bytes"])
        for each in site["held_by"]
    ]


def test_every_kind_of_root_is_named(mode, tmp_path):
    result = trace("--record", tmp_path / "trace", holders_program(), mode=mode)
    process = result.process
    for function, root, kind, size in [
        ("from_registry", "registry", "global", 32),
        ("from_thread_local", "scratch", "tls", 400),
        ("from_library", "library_cache", "tls", 700),
        ("from_stack", "thread worker in from_stack", "stack", 500),
        ("from_mapping", "anonymous mappings", "mapping", 600),
    ]:
        assert holders_of(process, process.site(function)) == [(root, kind, [], size)]
    value = next(
        site for site in process.sites if site.functions[:2] == ["make_value", "from_registry"]
    )
    via = ["from_registry", "make_node"]
    assert holders_of(process, value) == [("registry", "global", via, 40000)]
    assert trace("--read", tmp_path / "trace").report == result.report


def test_retained_bytes_leave_out_what_is_shared():
    process = trace(holders_program()).process
    roots = {root["name"]: root for root in process["roots"]}
    assert process["roots"][0]["name"] == "registry"
    assert roots["registry"]["retained_bytes"] == 32 + 40 * 1016
    (sharer,) = [roots[name] for name in ["left", "right"] if name in roots]
    assert (sharer["retained_bytes"], sharer["held_bytes"]) == (0, 1300)
    for site in process.sites:
        assert sum(each["bytes"] for each in site["held_by"]) == site["leaks"]["reachable"]["bytes"]


def test_paths_lead_through_the_programs_own_mappings(tmp_path):
    program = build("leaks/own_arena.c")
    report = tmp_path / "report.json"
    tracer("--breakpoint-only", "--record", tmp_path / "trace", "-o", report, program)
    process = harness.parse_reports(report.read_text())[-1].process
    mapped = {root["name"]: root["mapped_bytes"] for root in process["roots"]}
    assert (mapped["journal"], mapped["settings"]) == (12 << 20, 1 << 20)
    holders = holders_of(process, process.site("fill_arena"))
    assert holders == [("journal", "global", [None], 12 * 1024 * 16)]
    text = tracer("--read", tmp_path / "trace").stdout
    assert "mapped outside malloc, held by journal, mapped by fill_arena" in text


def test_a_stripped_program_is_named_as_far_as_its_symbols_go(tmp_path):
    program = holders_program("-rdynamic")
    shutil.copy(program, tmp_path / "app")
    shell("strip app", tmp_path)
    symbols = harness.run(["nm", program]).stdout
    offsets = [int(each, 16) for each in re.findall(r"(\w+) b (?:left|right)$", symbols, re.M)]
    names = {root["name"] for root in trace(tmp_path / "app").process["roots"]}
    assert {"registry", f"app+{min(offsets):#x}"} <= names


def test_indirect_leaks_stand_under_what_holds_them():
    program = build("leaks/structures.c")
    process = trace(program).process

    def hanging_from(function):
        (site,) = [site for site in process.sites if site.functions[1] == function]
        return site["lost_cycles"], [
            (process.sites[each["site"]].functions[1], each["in_cycle"], each["bytes"])
            for each in site["holds_lost"]
            if process.sites[each["site"]].functions[1] != "make_common"
        ]

    children = [("make_child", False, 10000), ("make_grandchild", False, 300)]
    assert hanging_from("vendor_table") == (0, children)
    ring = [("make_ring_node", True, 400), ("make_tail", False, 9)]
    assert hanging_from("make_ring_node") == (1, ring)
    assert hanging_from("make_plain") == (0, [])
    text = tracer(program).stderr
    assert "(a cycle)" in text
    assert re.search(r"holding 12.7 KiB in 13 blocks from make \S+ ← make_child", text)


@pytest.mark.parametrize(
    "allocator, mode",
    [*(("glibc", mode) for mode in harness.MODES), ("glibc-static", "watch")]
    + [(name, "breakpoint-only") for name in ["jemalloc", "tcmalloc", "mimalloc"]],
)
def test_growth_is_traced_to_its_variable_through_older_blocks(allocator, mode, tmp_path):
    _, flags, library = ALLOCATORS[allocator]
    environment = library and {"LD_PRELOAD": library}
    recorded = tmp_path / "trace"
    with harness.start([build(HOARDER, *flags)], environment, stdout=subprocess.PIPE) as service:
        assert harness.read_line(service.stdout) == "ready"
        options = ["--attach", service.pid, "--duration", "1s", "--record", recorded]
        process = trace(*options, mode=mode).process
    bodies = max(process.sites, key=lambda site: site["totals"]["live_bytes"])
    hoard = next(each for each in bodies["held_by"] if each["root"] == "g_tracer")
    assert [index is None for index in hoard["via"]] == [True, False]
    assert {each["root"] for each in bodies["held_by"]} >= {"g_tracer", "g_cache"}
    assert process["paths_are_guessed"] == (library is not None)
    assert process["leaks"]["lost"]["blocks"] == 0
    # A slow machine may not get past filling the cache.
    if hoard["blocks"] > 128 and bodies["growth_bytes_per_second"]:
        text = tracer("--read", recorded).stdout
        assert re.search(r"verdict +Grows by .*/s, held by g_tracer", text)
        assert "No leaks" not in text


@pytest.mark.full
def test_redis_with_a_subscriber_that_does_not_read(tmp_path):
    redis = Redis(tmp_path)
    limits = ["--client-output-buffer-limit", "pubsub 0 0 0"]
    publish = ["redis-cli", "-s", redis.socket, "-r", "-1", "-i", "0.002", "publish", "news"]
    with harness.start([*redis.server, *limits]) as server, socket.socket(socket.AF_UNIX) as idle:
        redis.wait_until_ready()
        idle.connect(str(redis.socket))
        idle.sendall(b"subscribe news\r\n")
        with harness.start([*publish, "x" * 20000], stdout=subprocess.DEVNULL):
            harness.wait_until(lambda: re.search(r"oll=[1-9]", redis.ask("client", "list")))
            result = tracer("--breakpoint-only", "--attach", server.pid, "--duration", "3s")
    screen = "\n".join((result.stdout + result.stderr).splitlines()[:24])
    print(screen)
    assert re.search(r"verdict +Grows by .*/s, held by server\b", screen)
    assert "addReplyPubsubMessage" in screen
    assert "possibly" not in screen


@pytest.mark.full
def test_the_page_has_a_tree_by_retained_size(show):
    page = show(holders_program())
    names = page.texts("#holder-tree .name")
    assert [name.split()[0] for name in names[:4]] == [
        "registry",
        "from_registry",
        "make_node",
        "make_value",
    ]
    assert "39.7 KiB" in page.text("#holder-tree .holder")
    assert not any("from_library" in name for name in names)
    next(line for line in page.all("#holder-tree summary") if "library_cache" in line.text).click()
    harness.wait_until(lambda: "from_library" in page.text("#holder-tree"))


def verdict_on_attach(scenario):
    with harness.start([build("leaks/caches.c"), scenario], stdout=subprocess.PIPE) as service:
        assert harness.read_line(service.stdout) == "ready"
        process = trace("--attach", service.pid, "--duration", "2s", mode="breakpoint-only").process
    return process["verdict"]["text"]


@pytest.mark.full
def test_the_root_that_grows_is_named_although_a_cache_holds_more():
    assert re.match(r"Grows by .*/s, held by hoard\b", verdict_on_attach("hoard"))


@pytest.mark.full
def test_a_cache_that_replaces_older_blocks_is_not_said_to_grow():
    assert verdict_on_attach("turnover").startswith("New blocks take the place of older ones")


def reach(edges, starts):
    found, pending = set(starts), list(starts)
    while pending:
        new = set(edges[pending.pop()]) - found
        found |= new
        pending += new
    return found


@pytest.mark.parametrize("seed", range(6))
def test_a_random_graph_against_a_plain_search(seed, tmp_path):
    (tmp_path / "one.supp").write_text("leak:make_0\n")
    options = ["--suppressions", tmp_path / "one.supp"]
    result = trace(*options, build("leaks/random_graph.c"), seed, mode="breakpoint-only")
    starts, *rows = [list(map(int, line.split())) for line in result.stdout.splitlines()]
    makers, sizes, edges = zip(*((maker, size, targets) for maker, size, *targets in rows))

    def weigh(nodes):
        return sum(sizes[node] for node in nodes)

    reached = [reach(edges, [start]) for start in starts]
    retained = {root["name"]: root["retained_bytes"] for root in result.process["roots"]}
    for index, nodes in enumerate(reached):
        others = set().union(*reached[:index], *reached[index + 1 :])
        assert retained.get(f"root_{index}", 0) == weigh(nodes - others)

    lost = set(range(len(rows))).difference(*reached)
    covered = reach(edges, [node for node in lost if makers[node] == 0]) & lost
    leaks = result.process["leaks"]
    assert leaks["suppressed"]["bytes"] == weigh(covered)
    assert leaks["lost"]["bytes"] + leaks["indirect"]["bytes"] == weigh(lost - covered)
    below = {node: reach(edges, edges[node]) for node in lost}
    tops = [n for n in lost - covered if all(m in below[n] for m in lost if n in below[m])]
    cycles = {frozenset(m for m in below[n] & lost if n in below[m]) for n in tops}
    expected = sum(len(cycle) > 1 for cycle in cycles)
    assert sum(site["lost_cycles"] for site in result.process.sites) == expected


@pytest.mark.parametrize("has_entry", [True, False])
def test_a_large_tangle_of_lost_blocks(has_entry):
    arguments = [] if has_entry else ["alone"]
    process = trace(build("leaks/tangle.c"), *arguments, mode="breakpoint-only").process
    leaks = process["leaks"]
    assert (leaks["lost"]["blocks"], leaks["indirect"]["blocks"]) == (1, 100_999 + has_entry)
    leader = process.site("make_entry" if has_entry else "make_member")
    assert leader["leaks"]["lost"]["blocks"] == 1
    assert sum(site["lost_cycles"] for site in process.sites) == (not has_entry)
