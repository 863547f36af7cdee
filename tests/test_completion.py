"""The completions, in real shells."""

import os
import pty
import re
import shlex
from subprocess import PIPE

import pytest
from harness import ROOT, read_line, run, start

COMPLETIONS = ROOT / "docs/completion"

# The line editor has the terminal, and its widgets answer on stdout.
ZSHRC = f"""
    fpath=({shlex.quote(str(COMPLETIONS))} $fpath)
    autoload compinit && compinit -u -D
    ready() {{ print ready }}
    show() {{ print -r -- "$BUFFER" }}
    zle -N zle-line-init ready
    zle -N accept-line show
"""


@pytest.mark.parametrize(
    "line, offer",
    [
        ("--for", {"--force", "--format"}),
        ("--format h", {"html", "heaptrack"}),
        ("--format=j", {"json"}),
        ("--depth 4 --allocator=malloc=grab --no-f", {"--no-follow"}),
        ("--log --top 3 sha256su", {"sha256sum"}),
        ("-- sha256su", {"sha256sum"}),
    ],
)
def test_bash_completion(line, offer):
    line = f"ptrace-mtrace {line}"
    words = re.findall(r"[^ =]+|=", line)
    script = f"""
        source /usr/share/bash-completion/bash_completion
        source {shlex.quote(str(COMPLETIONS / "ptrace-mtrace.bash"))}
        COMP_LINE='{line}' COMP_POINT={len(line)}
        COMP_WORDS=({" ".join(words)}) COMP_CWORD={len(words) - 1}
        _ptrace_mtrace
        echo "${{COMPREPLY[@]}}"
    """
    assert set(run(["bash", "-c", script]).stdout.split()) == offer


@pytest.mark.parametrize(
    "line, completed",
    [
        ("--brea", "--breakpoint-only "),
        ("--form", "--format="),
        ("--format=j", "--format=json "),
        ("--metric lost-", "--metric lost-blocks "),
        ("--allocator cal", "--allocator calloc="),
        ("--read old", "--read older.trace "),
        ("--log=old", "--log=older.trace "),
        ("--breakpoint-only --no-f", "--breakpoint-only --no-follow "),
        ("--log --top 3 sha256su", "--log --top 3 sha256sum "),
        ("-- sha256su", "-- sha256sum "),
        ("cat old", "cat older.trace "),
        ("ls --almost", "ls --almost-all "),
        ("-o x ls --hum", "-o x ls --human-readable "),
    ],
)
def test_zsh_completion(line, completed, tmp_path):
    (tmp_path / ".zshrc").write_text(ZSHRC)
    (tmp_path / "older.trace").touch()
    environment = {"ZDOTDIR": str(tmp_path), "TERM": "xterm"}
    master, terminal = pty.openpty()
    streams = {"stdin": terminal, "stdout": PIPE, "stderr": terminal}
    with open(master), open(terminal):
        with start(["zsh", "--no-globalrcs", "-i"], environment, cwd=tmp_path, **streams) as zsh:
            assert read_line(zsh.stdout) == "ready"
            os.write(master, f"ptrace-mtrace {line}\t\r".encode())
            assert read_line(zsh.stdout) == f"ptrace-mtrace {completed}"
