"""Dependencies point one way: the way of the table in docs/architecture.md."""

import re

from harness import ROOT

TABLE = re.findall(r"^\| `(\S+?)(?:\.c)?` \|", (ROOT / "docs/architecture.md").read_text(), re.M)


def layer(path):
    return next((rank for rank, prefix in enumerate(TABLE) if path.startswith(prefix)), None)


def test_includes_lead_only_to_earlier_layers():
    sources = [
        path for top in ["disasm", "unwind", "tracer"] for path in ROOT.glob(f"{top}/**/*.[ch]")
    ]
    wrong = []
    for source in sources:
        name = str(source.relative_to(ROOT))
        assert layer(name) is not None, f"{name} has no row"
        for header in re.findall(r'^#include "(.*)"', source.read_text(), re.M):
            if layer(header) > layer(name):
                wrong.append((name, header))
    assert sources and wrong == []
