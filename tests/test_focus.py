"""--focus chooses the sites that a report lists, and --hide moves the blame."""

import re

import pytest

from harness import assert_refused, build, line_of, parse_reports, trace, tracer
from test_right_figures import page_data
from test_text_report import section


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("focus") / "run"
    tracer("--record", path, build("layered.c"))
    return path


def process_of(run, *arguments):
    return parse_reports(tracer("--read", run, "--format=json", *arguments).stdout)[0].process


def place(function, comment):
    return f"{function} layered.c:{line_of(comment, 'layered.c')}"


def test_focus_lists_only_its_sites_in_every_format(run):
    process = process_of(run, "--focus=load_f*")
    assert [site.functions[1] for site in process.sites] == ["load_fonts"]
    assert [page["sites"] for page in process["pages"]] == [[0]]
    peak = next(each for each in process["findings"] if each["kind"] == "peak")
    assert [row["sites"] for row in peak["rows"]] == [[0]]
    text = tracer("--read", run, "--focus=load_f*").stdout
    assert "load_fonts" in text and "load_images" not in text and "1 of 7 (--focus)" in text
    folded = tracer("--read", run, "--focus=load_f*", "--format=folded").stdout
    assert re.fullmatch(r".*;load_fonts;keep_new 10000\n", folded)
    (shown,) = page_data("--read", run, "--focus=load_f*")["processes"]
    assert [site["peak_bytes"] for site in shown["sites"]] == [10000]


@pytest.mark.parametrize("glob", ["layered.c", "programs/*.c", "*/layered.c", "layered", "main"])
def test_focus_matches_files_and_modules(run, glob):
    assert len(process_of(run, "--focus", glob).sites) == len(process_of(run).sites)


def test_focus_hides_no_leak_from_the_verdict_or_the_gate(run):
    result = tracer("--read", run, "--focus=load_*", "--fail-on=leak")
    assert result.status == 23 and "500 B lost" in result.stdout.splitlines()[1]


def test_a_pattern_that_matched_nothing_is_named(run, tmp_path):
    for format in ["text", "json", "html", "folded"]:
        result = tracer("--read", run, "--focus=typo", "--focus=lose", "--format", format)
        assert "--focus 'typo' matched no stack" in result.stdout + result.stderr
        assert "'lose' matched" not in result.stdout + result.stderr
    arguments = ["--watch=typo", "--watch=load_fonts", "--record", tmp_path / "run"]
    live = trace(*arguments, build("layered.c")).process
    assert live.notes == process_of(tmp_path / "run").notes == ["--watch 'typo' matched no stack."]


def test_hide_passes_the_blame_to_the_callers(run):
    rows = section(tracer("--read", run).stdout, "Held at").splitlines()
    assert place("keep_new", "helper") in rows[0]
    assert f"← {place('load_images', 'images')}" in rows[1]
    assert f"← {place('load_fonts', 'fonts')}" in rows[2]
    hidden = tracer("--read", run, "--hide=keep_*").stdout
    rows = section(hidden, "Held at").splitlines()
    assert f"%  {place('load_images', 'images')}" in rows[0]
    assert f"%  {place('load_fonts', 'fonts')}" in rows[1]
    assert process_of(run, "--hide=keep_*")["sites"] == process_of(run)["sites"]


def test_formats_that_cannot_obey_say_so(run):
    assert_refused(tracer("--read", run, "--focus=a", "--format=mtrace"), "--focus", "mtrace")
    assert_refused(tracer("--read", run, "--hide=a", "--format=folded"), "--hide", "folded")


def test_an_unrolled_loop_is_one_row(run):
    assert len(process_of(run).sites_in("lose")) == 5
    leaks = section(tracer("--read", run).stdout, "Leaks").splitlines()
    assert leaks[0].startswith("  1. 500 B lost in 5 blocks") and len(leaks) == 3
    assert leaks[1].strip() == place("lose", "leak")
