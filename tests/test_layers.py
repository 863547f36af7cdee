"""The source keeps its order: dependencies point one way, and a name means one thing."""

import collections
import re

from harness import ROOT

TABLE = re.findall(r"^\| `(\S+?)(?:\.c)?` \|", (ROOT / "docs/architecture.md").read_text(), re.M)
SOURCES = {
    str(path.relative_to(ROOT)): path.read_text()
    for top in ["disasm", "unwind", "tracer"]
    for path in ROOT.glob(f"{top}/**/*.[chS]")
}


def layer(path):
    return next((rank for rank, prefix in enumerate(TABLE) if path.startswith(prefix)), None)


def test_includes_lead_only_to_earlier_rows_of_the_architecture_table():
    wrong = []
    for name, text in SOURCES.items():
        assert layer(name) is not None, f"{name} has no row"
        for header in re.findall(r'^#include "(.*)"', text, re.M):
            if layer(header) > layer(name):
                wrong.append((name, header))
    assert SOURCES and wrong == []


def test_each_type_name_is_defined_once():
    places = collections.defaultdict(list)
    for name, text in SOURCES.items():
        for tag in re.findall(r"\b(?:struct|enum|union) (\w+) \{", text):
            places[tag].append(name)
    assert places and {tag: names for tag, names in places.items() if len(names) > 1} == {}


def test_each_file_name_is_used_once():
    names = collections.Counter(name.rpartition("/")[2] for name in SOURCES)
    assert [name for name, count in names.items() if count > 1] == []


def test_each_file_opens_with_a_comment():
    assert [name for name, text in SOURCES.items() if not text.startswith("//")] == []
