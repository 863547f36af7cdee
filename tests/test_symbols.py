"""Names and lines are found wherever they are kept, and damage costs only names."""

import shutil
from pathlib import Path

import pytest

import harness
from debuginfod_server import Debuginfod
from harness import PROGRAMS, ROOT, build
from leaking import (
    SOURCE,
    attached,
    check_portable_leak,
    drop_section_headers,
    last_process,
    launched,
    shell,
)

SPLIT_OFF = "objcopy --only-keep-debug program program.debug; "
LINK = "objcopy --strip-all --add-gnu-debuglink=program.debug program"


@pytest.fixture
def program(tmp_path):
    """A copy of the leaking program, free to alter."""
    return Path(shutil.copy(build(SOURCE, "-Wl,--build-id"), tmp_path / "program"))


def nodes_site(result):
    """The site of leak_nodes(), found without its name."""
    (site,) = [site for site in last_process(result).sites if site["totals"]["live_bytes"] == 120]
    assert site["leaks"]["lost"] == {"blocks": 3, "bytes": 120}
    assert last_process(result)["coverage"]["truncated_stacks"] == 0
    return site


@pytest.mark.parametrize(
    "script",
    [
        SPLIT_OFF + LINK,
        SPLIT_OFF + LINK + "; mkdir .debug; mv program.debug .debug",
        "objcopy --compress-debug-sections=zlib program",
        "cp program twin; dwz -m shared.debug program twin",
    ],
    ids=["debuglink", "debuglink-directory", "compressed", "dwz"],
)
def test_debug_information_elsewhere(script, program, mode):
    shell(script, program.parent)
    check_portable_leak(launched([program], mode), mode, launched)


def test_debug_file_by_build_id(program, mode):
    frames = launched([program], mode).process.site("compare").frames
    in_libc = [frame for frame in frames if frame["module"].endswith("libc.so.6")]
    assert in_libc and all(frame["function"] and frame["line"] for frame in in_libc)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_split_dwarf(compiler, mode, tmp_path):
    flags = f"-O2 -g -gsplit-dwarf -fno-builtin '-I{ROOT}'"
    shell(f"{compiler} {flags} -c '{PROGRAMS / SOURCE}'; {compiler} *.o; test -f *.dwo", tmp_path)
    check_portable_leak(launched([tmp_path / "a.out"], mode), mode, launched)


def test_exported_names_outlive_a_partial_strip(tmp_path):
    program = Path(shutil.copy(build(SOURCE, "-rdynamic"), tmp_path / "program"))
    shell("objcopy --strip-debug --strip-symbol=main program", tmp_path)
    assert "main" in nodes_site(launched([program], "watch")).functions


def test_mini_debug_info(program, mode):
    shell(
        "objcopy --strip-debug program; objcopy --only-keep-debug program mini; xz mini;"
        "objcopy --strip-all --add-section .gnu_debugdata=mini.xz program",
        program.parent,
    )
    assert nodes_site(launched([program], mode)).functions[:2] == ["leak_nodes", "main"]


def test_no_symbols_gives_module_and_offset(program, mode):
    named = nodes_site(launched([program], mode)).frames[0]
    shell("strip program", program.parent)
    frame = nodes_site(launched([program], mode)).frames[0]
    assert not frame.get("function")
    assert (frame["module"], frame["offset"]) == (str(program), named["offset"])
    assert f"program+{frame['offset']}" in harness.tracer(*harness.MODES[mode], program).stderr


def test_debuginfod_only_when_asked(program, mode, tmp_path):
    with Debuginfod(program) as server:
        unset = {**server.env, "DEBUGINFOD_URLS": ""}
        assert not nodes_site(harness.trace(program, mode=mode, env=unset)).functions[0]
        assert not server.requests and not (tmp_path / "cache").exists()
        check_portable_leak(harness.trace(program, mode=mode, env=server.env), mode, launched)
        assert server.requests


@pytest.mark.parametrize("script", ["rm program", "cp /bin/true other; mv other program"])
def test_deleted_or_replaced_executable(script, program, mode):
    def prepare(pid):
        shell(script, program.parent)
        return pid

    check_portable_leak(attached([program], mode, prepare=prepare), mode, attached)


@pytest.fixture
def contained(program):
    """A command that runs the program from a path that exists only in its own namespaces."""
    unshare = ["unshare", "--user", "--map-root-user", "--mount", "--pid", "--fork"]
    if harness.run([*unshare, "true"]).status != 0:
        pytest.skip("user namespaces are not allowed here")
    inside = program.parent / "inside"
    inside.mkdir()
    script = 'mount -t tmpfs none "$1"; cp "$0" "$1"; exec "$1/program"'
    return [*unshare, "sh", "-ec", script, program, inside]


def test_launch_into_other_namespaces(contained, mode):
    check_portable_leak(launched(contained, mode), mode, launched)


def test_attach_into_other_namespaces(contained, mode):
    def child_of(pid):
        members = harness.session_members(pid)
        return next(each for each in members if int(harness.stat_fields(each)[1]) == pid)

    check_portable_leak(attached(contained, mode, prepare=child_of), mode, attached)


@pytest.mark.parametrize("runner", [launched, attached])
def test_library_loaded_where_another_was(runner, mode):
    sizes = {"first": 111, "other": 222}
    paths = {
        name: build("plugin_named.c", f"-DNAME={name}", f"-DSIZE={size}")
        for name, size in sizes.items()
    }
    arguments = [each for name, path in paths.items() for each in (path, name)]
    result = runner([build("plugin_host.c"), "dlopen", *arguments], mode)
    first_address, other_address = result.stdout.split()
    assert first_address == other_address
    for name, size in sizes.items():
        site = result.process.site(name)
        assert site["totals"]["live_bytes"] == size
        assert site.frames[0]["module"] == str(paths[name].resolve())


@pytest.mark.parametrize("section", [".debug_info", ".debug_abbrev", ".debug_line", ".debug_str"])
def test_damaged_dwarf_keeps_counts_and_symbols(section, program, mode):
    (program.parent / "junk").write_bytes(bytes(range(255, 0, -1)) * 4)
    shell(f"objcopy --update-section {section}=junk program", program.parent)
    assert {"leak_nodes", "main"} <= set(nodes_site(launched([program], mode)).functions)


def test_program_without_section_headers_keeps_its_stacks(program, mode):
    frames = [
        frame for frame in nodes_site(launched([program], mode)).frames if not frame["inlined"]
    ]
    drop_section_headers(program)
    damaged = nodes_site(launched([program], mode)).frames
    assert [each["offset"] for each in damaged if not each["inlined"]] == [
        each["offset"] for each in frames
    ]
