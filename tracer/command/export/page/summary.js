// What was traced, how it ended, the verdict and the totals, and what could not be seen.
/* global byId, element, fill, shortCount, duration, plural, profile, amountOf,
   countOf, sectionsOf, whyNoAccesses, showTable, numberColumn */
/* exported showSummary, showProcesses */

function describeEnd(process) {
  const signal = process.signal ? `SIG${process.signal}` : `signal ${process.endCode}`;
  return {
    exit: `exited with ${process.endCode}`,
    signal: `killed by ${signal}`,
    exec: "replaced by exec",
    detached: "detached",
    running: "still running",
  }[process.end];
}

function describeLife(process) {
  return [
    `pid ${process.pid}`,
    { fork: "forked", attach: "attached" }[process.origin],
    `${describeEnd(process)} after ${duration(process.endTime - process.startTime)}`,
    `${process.mode} mode`,
  ].filter(Boolean).join(" · ");
}

function showVerdict(process) {
  const lines = sectionsOf(process, "summary").flatMap(({ label, rows }) =>
    rows.map((row) => `${label[0].toUpperCase()}${label.slice(1)}: ${row.title}${row.remark}.`));
  if (profile.base) lines.unshift(`All figures are differences from ${profile.base}.`);
  byId("verdict").className = process.verdict.tone;
  fill(byId("verdict"), [
    element("strong", process.verdict.text), ...lines.map((line) => element("p", line)),
  ]);
}

function showTotals(process) {
  const big = (value) => (Math.abs(value) < 1e7 ? countOf(value) : shortCount(value));
  const scope = process.selective ? " in the chosen blocks" : "";
  const accesses = (value, bytes) =>
    whyNoAccesses(process) ? ["–", "not measured"] : [big(value), amountOf(bytes) + scope];
  const peakTime = duration(Math.max(0, process.peakTime - process.startTime));
  const tiles = [
    ["Peak", amountOf(process.peak_bytes), profile.base ? "" : `at ${peakTime}`],
    ["Allocated", amountOf(process.bytes_allocated), "in all"],
    ["Allocations", big(process.allocations), plural(process.frees, "free", big)],
    ["Not freed", amountOf(process.live_bytes), plural(process.live_blocks, "block", big)],
    ["Loads", ...accesses(process.loads, process.bytes_loaded)],
    ["Stores", ...accesses(process.stores, process.bytes_stored)],
  ];
  fill(byId("totals"), tiles.map(([title, value, remark]) =>
    element("div.card", element("dt", title), element("dd", value), element("dd.muted", remark))));
}

function showCoverage(process) {
  const rows = sectionsOf(process, "notes").flatMap((section) => section.rows);
  const notes = rows.filter((row) => row.tone !== "neutral");
  byId("notes").hidden = !notes.length;
  fill(byId("note-list"), notes.map((row) => element("li", row.remark)));
  byId("coverage").textContent =
    rows.filter((row) => row.tone === "neutral").map((row) => row.remark).join(" ");
}

function showSummary(process) {
  document.title = `${process.command} · ptrace-mtrace`;
  Object.assign(byId("command"), { textContent: process.command, title: process.command });
  byId("life").textContent = describeLife(process);
  showVerdict(process);
  showTotals(process);
  showCoverage(process);
}

function showProcesses(processes, choose) {
  byId("processes").hidden = processes.length < 2;
  byId("process-summary").textContent = profile.verdict.text;
  const verdictCell = ({ verdict }) =>
    Object.assign(element(`span.${verdict.tone}`, verdict.brief), { title: verdict.text });
  const columns = [
    { title: "Command", cell: (process) => element("span.name", process.command) },
    { title: "Pid", style: "number", cell: (process) => String(process.pid) },
    { title: "End", style: "words", cell: describeEnd },
    numberColumn("Allocations", (process) => process.allocations, countOf),
    numberColumn("Peak", (process) => process.peak_bytes, amountOf),
    { title: "Leaked", style: "number", cell: verdictCell },
  ];
  showTable(byId("process-table"), processes, { columns, choose, rows: 8 });
}
