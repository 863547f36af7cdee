"""The programs that are traced: the project's seven workloads, and other people's programs."""

import itertools
import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable

import harness
from measure import WORK, run

SOURCES = harness.TESTS / "workloads"

PERL = 'my %h; $h{"k$_"} = [$_, "v" x ($_ % 50)] for 1..ROWS; print length join ",", sort keys %h'
NODE = """
const rows = Array.from({length: ROWS}, (_, i) => ({id: i, name: "row" + i}));
console.log(JSON.parse(JSON.stringify(rows)).filter(row => /7$/.test(row.name)).length);
"""
FUNCTION = """
long function_NUMBER(long *values, int count)
{
    long sum = 0;
    for (int i = 0; i < count; i++)
        sum += values[i] > NUMBER ? values[i] / (NUMBER + 3) : values[count - i] * i;
    return sum;
}
"""
GIT_HISTORY = """
git init -q history; cd history
for i in $(seq 240); do
    sed -n "$((i % 41))~41!p" ../text.txt >text; git add text
    git -c user.name=bench -c user.email=bench@example.invalid commit -qm "$i"
done
git tag short HEAD~200
"""
# The workloads that are built here, and so can be linked with LeakSanitizer.
RELINKED = {
    "./churn": ["gcc", "-O2", "-g", "-pthread", SOURCES / "churn.c"],
    "./stest": ["gcc", "-O0", "-g", SOURCES / "stest.c"],
    "./cppmap": ["g++", "-std=c++17", "-O2", "-g", SOURCES / "cppmap.cpp"],
}
# The arguments with which those of workloads.sh take a second or more.
LONG_ARGUMENTS = {
    "churn": ["30000000", "1"],
    "churn-mt": ["30000000", "4"],
    "sqlite": ["-batch", ":memory:", *[".open :memory:", ".read work.sql"] * 5],
    "python": ["-S", "-B", "work.py", "170000"],
    "cppmap": ["2600000"],
    "xz": ["-6", "-T1", "-c", *["text.txt"] * 8],
    "stest": ["80000"],
}


@dataclass
class Workload:
    name: str
    argv: list
    env: dict = field(default_factory=dict)
    # Threads or timers decide the order of its output and how often it allocates.
    varies: bool = False
    client: Callable = None  # What loads a server; see run().
    relinked: str = None  # The program, linked with LeakSanitizer.


def parse(line):
    name, command = line.split("\t")
    words = shlex.split(command)
    assignments = list(itertools.takewhile(lambda word: "=" in word, words))
    argv = words[len(assignments) :]
    environment = dict(each.split("=", 1) for each in assignments)
    relinked = f"{argv[0]}-lsan" if argv[0] in RELINKED else None
    return Workload(name, argv, environment, relinked=relinked)


def prepare():
    """Builds what is missing."""
    WORK.mkdir(parents=True, exist_ok=True)
    stamp = WORK / "prepared"
    inputs = [*SOURCES.iterdir(), Path(__file__)]
    if stamp.exists() and all(path.stat().st_mtime <= stamp.stat().st_mtime for path in inputs):
        return
    shutil.rmtree(WORK / "history", ignore_errors=True)
    run(["sh", SOURCES / "workloads.sh", "prepare", WORK])
    run(["gcc", "-E", "-O2", SOURCES / "churn.c", "-o", "churn.i"])
    run(["gcc", "-E", "-O2", "-o", "functions.i", write_functions(450)])
    run(["sh", "-ec", GIT_HISTORY])
    for program, command in RELINKED.items():
        run([*command, "-fsanitize=leak", "-o", f"{program}-lsan"])
    stamp.touch()


def write_functions(count):
    path = WORK / "functions.c"
    path.write_text("".join(FUNCTION.replace("NUMBER", str(number)) for number in range(count)))
    return path


def catalog(is_long=False):
    """The workloads by name. A long one takes a second or more untraced."""

    def size(short, long):
        return long if is_long else short

    listed = run(["sh", SOURCES / "workloads.sh", "list", WORK]).stdout.decode()
    workloads = list(map(parse, listed.splitlines()))
    for workload in workloads if is_long else []:
        workload.argv[1:] = LONG_ARGUMENTS[workload.name]
    # The compiler proper is run directly, since heaptrack does not follow children.
    cc1 = run(["gcc", "-print-prog-name=cc1"]).stdout.decode().strip()
    source = size("churn.i", "functions.i")
    perl = PERL.replace("ROWS", size("200000", "550000"))
    node = NODE.replace("ROWS", size("50000", "1400000"))
    headers = ["/usr/include"] * size(1, 24)
    workloads += [
        Workload("cc1", [cc1, "-quiet", "-O2", "-fpreprocessed", source, "-o", "-"]),
        Workload("perl", ["perl", "-e", perl], {"PERL_HASH_SEED": "0"}),
        Workload("node", ["node", "-e", node], varies=True),
        Workload("ripgrep", ["rg", "-j4", "-c", r"\w+_t\b", *headers], varies=True),
        Workload("git", ["git", "-C", "history", "log", "--stat", size("short", "HEAD")]),
        Workload("ls", ["ls", "-lR", *headers]),
    ]
    return {workload.name: workload for workload in workloads}
