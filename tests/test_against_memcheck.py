"""Debian's programs lose what memcheck says that they lose, and make no wrong access."""

import re
import shlex

import pytest

from harness import ROOT, run, trace

pytestmark = pytest.mark.full

INPUTS = {
    "words": "".join(f"word{i * 7919 % 503} {i}\n" for i in range(2000)),
    "others": "".join(f"word{i * 7919 % 499} {i}\n" for i in range(1900)),
    "small.c": "int f(int x) { return x > 1 ? x * f(x - 1) : 1; }\n",
    "small.s": ".globl f\nf: lea 1(%rdi), %eax\nret\n",
    "small.y": "%token N\n%left '+'\n%%\ne: e '+' e | N;\n",
    "small.xml": "<a>" + "<b c='d'>e</b>" * 50 + "</a>",
    "small.tcl": "for {set i 0} {$i < 200} {incr i} {set a($i) [string repeat x $i]}\n",
    "small.cmake": 'foreach(i RANGE 20)\nlist(APPEND l "${i}")\nendforeach()\n',
    "small.m4": "define(`f', `ifelse($1, 0, 1, `eval($1 * f(decr($1)))')')f(9)\n",
    "small.mk": "A := $(sort $(wildcard *))\nall: $(A)\n\t$(info $(words $^))\n",
}

COMMANDS = [
    "apt-cache --version",
    "as small.s -o other.o",
    "bash -c 'declare -A a; for i in {1..99}; do a[$i]=${i}x; done; f() { local b=$1; }; f 1'",
    "bc -l /dev/null",
    "bison small.y",
    "cmake -P small.cmake",
    f"curl -s file://{ROOT}/README.md",
    "diff words others",
    "dpkg-query -W libc6",
    "file small.o words",
    "find . -name '*.c' -printf '%p %u\\n'",
    "gawk '{ n[$1] += $2 } END { for (k in n) print k, n[k] }' words",
    "git diff --no-index --stat words others",
    "grep -cE 'd(1|2)+ [0-9]*5$' words",
    "jq -n '[range(300) | {a: tostring}] | group_by(.a | length) | length'",
    "ld -shared small.o -o small.so",
    "ls -l",
    "m4 small.m4",
    "make -f small.mk",
    "objdump -dr small.o",
    "openssl dgst -sha256 words",
    "perl -ne '$n{$1}++ if /^(\\w+)/; END { print scalar keys %n }' words",
    "ps -o pid,user,comm -p 1",
    "python3 -S -B -c 'import json; json.dumps(list(range(999)))'",
    "readelf -aW small.o",
    "sed -E 's/([a-z]+)([0-9]+)/\\2\\1/' words",
    "sort -k2,2n words",
    "sqlite3 :memory: 'create table t(a); insert into t values (1); select * from t'",
    "tar cf archive.tar words others",
    "tclsh small.tcl",
    "xmllint --xpath 'count(//b)' small.xml",
    "xz -kf -T1 -1 words",
]
ENVIRONMENT = {
    "PATH": "/usr/bin",
    "LC_ALL": "C.UTF-8",
    "MAKEFLAGS": "",
    "PERL_HASH_SEED": "0",
    "PYTHONHASHSEED": "0",
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("inputs")
    for name, text in INPUTS.items():
        (path / name).write_text(text)
    assert run(["gcc", "-g", "-c", "-fPIC", "small.c"], cwd=path).status == 0
    return path


def memchecks_losses(command, **options):
    """The C library is not asked to free its blocks at exit, which it does only for Valgrind."""
    flags = ["--undef-value-errors=no", "--run-libc-freeres=no", "--run-cxx-freeres=no"]
    log = run(["valgrind", *flags, *command], **options).stderr.replace(",", "")
    assert "HEAP SUMMARY" in log
    found = [re.search(rf"{word} lost: (\d+) bytes", log) for word in ["definitely", "indirectly"]]
    return [int(each[1]) if each else 0 for each in found]


@pytest.mark.parametrize("line", COMMANDS, ids=[line.split()[0] for line in COMMANDS])
def test_losses_are_memchecks(line, directory):
    command, options = shlex.split(line), {"cwd": directory, "env": ENVIRONMENT}
    expected = memchecks_losses(command, **options)
    for mode in "watch", "breakpoint-only":
        leaks = trace(*command, mode=mode, **options).report.processes[0]["leaks"]
        found = [leaks[kind]["bytes"] for kind in ["lost", "indirect"]]
        print(f"{command[0]}: memcheck {expected}, {mode} {found}")
        assert found == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("line", COMMANDS, ids=[line.split()[0] for line in COMMANDS])
def test_no_wrong_access_is_found(line, directory):
    command, options = shlex.split(line), {"cwd": directory, "env": ENVIRONMENT}
    result = trace(*command, mode="check-accesses", **options)
    assert result.status == run(command, **options).status
    for process in result.report.processes:
        assert (process["misuses"], process.notes) == ([], [])
