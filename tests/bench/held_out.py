"""Programs that show whether a gain carries over. Never profile them or tune the tracer to them."""

import functools
import shutil

import web_server
from measure import WORK
from workloads import SOURCES, Workload

LUA = """
local function tree(depth)
    return depth == 0 and {} or {tree(depth - 1), tree(depth - 1), name = "node" .. depth}
end
local counts, distinct = {}, 0
for round = 1, %d do
    local _ = tree(15)
    for line in io.lines("text.txt") do
        for word in line:gmatch("%%a+") do counts[word] = (counts[word] or 0) + 1 end
    end
end
for _ in pairs(counts) do distinct = distinct + 1 end
print(distinct)
"""
STYLESHEET = """<stylesheet version="1.0" xmlns="http://www.w3.org/1999/XSL/Transform">
<output method="text"/>
<key name="words" match="w" use="."/>
<template match="/">
  <for-each select="/text/p/w[generate-id() = generate-id(key('words', .)[1])]">
    <sort select="."/>
    <value-of select="concat(., ' ', count(key('words', .)), '&#10;')"/>
  </for-each>
</template>
</stylesheet>
"""


def write_inputs():
    lines = (WORK / "text.txt").read_text().splitlines()[:2500]
    paragraphs = ("".join(f"<w>{word}</w>" for word in line.split()) for line in lines)
    (WORK / "text.xml").write_text(f"<text><p>{'</p><p>'.join(paragraphs)}</p></text>")
    (WORK / "index.xsl").write_text(STYLESHEET)
    (WORK / "nginx.conf").write_text(web_server.CONFIGURATION)
    (WORK / "nginx.socket").unlink(missing_ok=True)
    for number in range(120):
        shutil.copy(SOURCES / "churn.c", WORK / f"checked{number}.c")


def catalog(is_long=False):
    """The workloads by name. workloads.prepare() must have run."""

    def size(short, long):
        return long if is_long else short

    write_inputs()
    checked = [f"checked{number}.c" for number in range(size(16, 120))]
    workloads = [
        Workload("cppcheck", ["cppcheck", "--enable=warning,style", *checked]),
        Workload(
            "nginx",
            web_server.COMMAND,
            client=functools.partial(web_server.load, requests=size(80_000, 600_000)),
        ),
        Workload("lua", ["lua5.4", "-e", LUA % size(6, 50)]),
        Workload("xsltproc", ["xsltproc", "index.xsl", *["text.xml"] * size(3, 24)]),
        Workload("pigz", ["pigz", "-p4", "-c", *["text.txt"] * size(8, 72)]),
    ]
    return {workload.name: workload for workload in workloads}
