"""The target is not trusted. Nonsense in its memory or its files may crash it, never the tracer."""

import random
import struct
from subprocess import DEVNULL

import pytest

from harness import TESTS, build, trace

full = pytest.mark.full

ODD_NUMBERS = [
    0,
    1,
    2**15,
    2**31,
    2**32 - 1,
    2**47,
    2**63 - 1,
    2**63,
    2**64 - 4096,
    2**64 - 1,
]

# The parts that tests/programs/scribbler.c knows, by the modes that have them.
AGENT_PARTS = "bells requests positions mailbox rings".split()
AGENT_PARTS += "agent jumps thread recorder memo tables".split()
WATCH_PARTS = "directory cells counters accessors".split()
PARTS = [("breakpoint-only", part) for part in AGENT_PARTS]
PARTS += [("watch", part) for part in AGENT_PARTS + WATCH_PARTS]


@pytest.fixture(autouse=True)
def allow_disagreement(monkeypatch):
    """libunwind is right to overrule an agent whose unwind rules were overwritten."""
    monkeypatch.setattr("harness.DISAGREEMENT", "no note has these words")


def seeds(quick, total):
    return [quick, *(pytest.param(seed, marks=full) for seed in range(total) if seed != quick)]


def scribble(mode, part, seed, count, *options):
    """The first process of the final report. The program may hang, and outlive the command."""
    arguments = ["--duration=2s", *options, build("scribbler.c"), part, seed, count]
    result = trace(*arguments, mode=mode, stdout=DEVNULL, stderr=DEVNULL)
    assert result.status != 125
    assert result.report.processes[0]["end"] != {"running": True}
    return result.report.processes[0]


@pytest.mark.parametrize("seed", seeds(2, 4))
@pytest.mark.parametrize("mode, part", PARTS)
def test_nonsense_in_memory(mode, part, seed):
    scribble(mode, part, seed, 4**seed, *["--interval=3ms"] * (seed % 2))


@pytest.mark.parametrize("part", ["positions", "agent", "thread", "tables"])
@pytest.mark.parametrize("mode", ["watch", "breakpoint-only"])
def test_unmapped_memory(mode, part):
    scribble(mode, part, 0, 0)


def test_overwritten_records_are_noted():
    process = scribble("breakpoint-only", "rings", 0, 500)
    assert any("overwrote" in note for note in process.notes)


@full
@pytest.mark.parametrize("mode", ["watch", "breakpoint-only"])
def test_detach_gives_up_on_a_stuck_agent(mode):
    process = scribble(mode, "lock", 0, 1)
    assert process["end"] == {"detached": True}
    assert any("stuck" in note for note in process.notes)


@pytest.mark.parametrize("seed", seeds(1, 10))
def test_forged_stacks(mode, seed):
    result = trace(build(TESTS / "stress/stack_forged.c"), seed, mode=mode)
    assert result.stdout == "ok stack_forged\n"
    sites = result.process.sites_in("allocate_below")
    assert sum(site["totals"]["allocations"] for site in sites) == 100


def damage(intact, chance):
    """A copy of an ELF file with nonsense in its headers or in one section, but not in its code."""
    programs, sections = struct.unpack_from("<QQ", intact, 32)
    program_count, _, section_count = struct.unpack_from("<HHH", intact, 56)
    tables = [(16, 48), (programs, 56 * program_count), (sections, 64 * section_count)]
    contents = []
    for index in range(1, section_count):
        flags, _, offset, size = struct.unpack_from("<QQQQ", intact, sections + 64 * index + 8)
        if size >= 8 and not flags & 4:  # SHF_EXECINSTR
            contents.append((offset, size))

    damaged = bytearray(intact)
    start, size = chance.choice(chance.choice([tables, contents, contents]))
    for _ in range(chance.choice([1, 2, 4, 16])):
        width = chance.choice([1, 1, 2, 4, 8, 8])
        at = start + chance.randrange(size // width) * width
        old = int.from_bytes(damaged[at : at + width], "little")
        nearby = old + chance.randint(-40, 40)
        new = chance.choice([chance.getrandbits(64), chance.choice(ODD_NUMBERS), nearby])
        damaged[at : at + width] = (new % 256**width).to_bytes(width, "little")
    return damaged


@pytest.mark.parametrize("seed", seeds(1, 10))
def test_damaged_libraries(mode, seed, tmp_path):
    intact, chance = build("self_contained.c"), random.Random(f"{mode} {seed}")
    paths = [tmp_path / f"damaged{number}.so" for number in range(40)]
    for path in paths:
        path.write_bytes(damage(intact.read_bytes(), chance))
    result = trace(build("library_mapper.c"), intact, *paths, mode=mode)
    assert result.status == 7, result.stderr
    _, with_intact, *with_damaged = result.report.processes
    assert "valloc" in [site["allocator"] for site in with_intact.sites_in("descend")]
    assert len(with_damaged) == len(paths)
