"""The HTML page shows where the RSS is."""

import pytest
from harness import build, trace

pytestmark = pytest.mark.full


def test_rss_bar_has_the_parts_of_the_json(show, tmp_path):
    recorded = trace("--record", tmp_path / "run", build("rss_parts.c"), mode="breakpoint-only")
    parts = dict(recorded.process["memory"]["rss"])
    total = parts.pop("total")
    page = show("--read", tmp_path / "run")
    whole = page.find(".rss-bar").rect["width"]
    widths = {name: page.find(f".rss-bar .rss-{name}").rect["width"] for name in parts}
    assert widths == pytest.approx({name: whole * parts[name] / total for name in parts}, abs=2)
    assert "Own mappings 24." in page.text("#rss-legend")
    page.click("#finding-tabs button", "Mappings")
    assert page.texts("#finding-table .name")[0] == "map_table"
