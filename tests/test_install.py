"""`make install` and `make deb` give a command that works by itself, for a user who is not root."""

import fcntl
import os
import shutil
import subprocess

import pytest

from harness import BUILD, ROOT, UNPRIVILEGED, build, make, run
from harness import converse, finish, read_line, wait_until

MAN_PAGE = "share/man/man1/ptrace-mtrace.1"
BASH_COMPLETION = "share/bash-completion/completions/ptrace-mtrace"


def files_under(prefix):
    return {str(path.relative_to(prefix)) for path in prefix.rglob("*") if path.is_file()}


def check_command(prefix, publish):
    command = publish(prefix / "bin/ptrace-mtrace")
    program = publish(build(ROOT / "examples/leaky.c"))
    arguments = ["--leak-exit-code=23", "--format=html", program]
    result = run([command, *arguments], cwd=program.parent, **UNPRIVILEGED)
    assert result.status == 23, result.stderr
    assert "find_or_add" in result.stderr


def test_install(tmp_path, publish):
    make("install", f"DESTDIR={tmp_path}/staging area", "PREFIX=/opt/tools")
    prefix = tmp_path / "staging area/opt/tools"
    zsh_completion = "share/zsh/site-functions/_ptrace-mtrace"
    assert files_under(prefix) == {"bin/ptrace-mtrace", MAN_PAGE, BASH_COMPLETION, zsh_completion}
    check_command(prefix, publish)


def test_install_expands_a_tilde(tmp_path):
    make("install", f"HOME={tmp_path}", "PREFIX=~/.local")
    assert (tmp_path / ".local/bin/ptrace-mtrace").exists()


def test_deb(tmp_path, publish):
    make("deb")
    package = max(BUILD.glob("ptrace-mtrace_*_amd64.deb"), key=lambda path: path.stat().st_mtime)
    assert "libcapstone" in run(["dpkg-deb", "--field", package, "Depends"]).stdout
    assert run(["dpkg-deb", "--extract", package, tmp_path]).status == 0
    assert files_under(tmp_path / "usr") >= {f"{MAN_PAGE}.gz", BASH_COMPLETION}
    check_command(tmp_path / "usr", publish)


def test_missing_library_is_named_with_its_packages(tmp_path):
    hidden = {"PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": "", "MAKEFLAGS": ""}
    result = run(["make", f"BUILD={tmp_path}"], cwd=ROOT, env=hidden)
    assert result.status != 0
    assert "libcapstone-dev (Debian), capstone-devel (Fedora) or capstone (Arch)" in result.stderr


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("apt-get"), reason="it needs root's apt")
def test_setup_waits_for_another_apt(tmp_path):
    # This apt has a root of its own, with no sources, so it can install nothing.
    for directory in "var/lib/apt/lists/partial", "var/lib/dpkg", "var/cache/apt", "packages":
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "apt.conf").write_text(f'Dir "{tmp_path}";')
    (tmp_path / "packages/libraries.tsv").touch()
    (tmp_path / "packages/build.txt").write_text("not-a-package\n")
    env = {"APT_CONFIG": str(tmp_path / "apt.conf")}
    with open(tmp_path / "var/lib/apt/lists/lock", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        script = ROOT / "scripts/setup.sh"
        with converse(script, "all", cwd=tmp_path, env=env, stderr=subprocess.PIPE) as setup:
            wait_until(lambda: read_line(setup.stdout).startswith("Waiting"))
            lock.close()
            assert finish(setup) == 1
            assert b"Unable to locate package not-a-package" in setup.stderr.read()
