// What was traced, how it ended, the verdict and the totals, and what could not be seen.
/* global byId, element, fill, recall, remember, shortCount, duration, plural, profile, signed,
   amountOf, countOf, changeOf, sectionsOf, whyNoAccesses, showTable, changeColumn */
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

function describeMode({ mode, selective }) {
  if (mode !== "watch") return `traced with --${mode}`;
  return selective ? "accesses counted for chosen blocks" : "";
}

function describeLife(process) {
  return [
    `pid ${process.pid}`,
    process.parentPid && `child of ${process.parentPid}`,
    { fork: "forked", attach: "attached" }[process.origin],
    `${describeEnd(process)} after ${duration(process.endTime - process.startTime)}`,
    describeMode(process),
  ].filter(Boolean).join(" · ");
}

function showVerdict(parent, { verdict, findings }) {
  const lines = sectionsOf({ findings }, "summary").flatMap(({ label, rows }) =>
    rows.map((row) => `${label[0].toUpperCase()}${label.slice(1)} ${row.title}${row.remark}.`));
  if (profile.base) lines.unshift(`All figures are differences from ${profile.base}.`);
  parent.className = `verdict ${verdict.tone}`;
  fill(parent, [element("strong", verdict.text), ...lines.map((line) => element("p", line))]);
}

function showTotals(process) {
  const big = signed(shortCount);
  const bytes = (value) => changeOf(value, amountOf(value));
  const number = (value) => changeOf(value, big(value));
  const scope = process.selective ? " in the chosen blocks" : "";
  const accesses = (value, moved) =>
    whyNoAccesses(process) ? ["–", "not measured"] : [number(value), amountOf(moved) + scope];
  const peakTime = duration(Math.max(0, process.peakTime - process.startTime));
  const tiles = [
    ["Peak", bytes(process.peak_bytes), profile.base ? "" : `at ${peakTime}`],
    ["Allocated", bytes(process.bytes_allocated), "in all"],
    ["Allocations", number(process.allocations), plural(process.frees, "free", big)],
    ["Not freed", bytes(process.live_bytes), plural(process.live_blocks, "block", big)],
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
  const remarks = rows.filter((row) => row.tone === "neutral");
  fill(byId("coverage"), remarks.map((row) => element("p", row.remark)));
}

function showHeading(command, life, process) {
  Object.assign(byId(command), { textContent: process.shortCommand, title: process.command });
  byId(life).textContent = describeLife(process);
}

function showSummary(process) {
  showHeading("chosen-command", "chosen-life", process);
  showVerdict(byId("verdict"), process);
  showTotals(process);
  showCoverage(process);
}

// Lists the program that was run, and then the others as they need a look. Calls `choose` at once.
function showProcesses(processes, choose) {
  const program = processes.find((process) => process.launched);
  const chosen = processes.find(({ index }) => String(index) === recall("process")) || program;
  document.title = `${program.shortCommand} · ptrace-mtrace`;
  showHeading("command", "life", program);
  byId("run").hidden = processes.length < 2;
  showVerdict(byId("run-verdict"), profile);
  const commandCell = (process) => element("div.command",
    process === program && !process.parentPid && element("span.badge", "the program"),
    Object.assign(element("span.name", process.shortCommand), { title: process.command }));
  const verdictCell = ({ verdict }) =>
    Object.assign(element(`span.${verdict.tone}`, verdict.brief), { title: verdict.text });
  const columns = [
    { title: "Command", cell: commandCell },
    { title: "Pid", style: "number", cell: (process) => String(process.pid) },
    { title: "End", style: "words", cell: describeEnd },
    changeColumn("Allocations", (process) => process.allocations, countOf),
    changeColumn("Peak", (process) => process.peak_bytes, amountOf),
    { title: "Lost + indirect", style: "number", cell: verdictCell },
  ];
  const listed = [program, ...processes.filter((process) => process !== program)];
  showTable(byId("process-table"), listed, {
    columns,
    chosen,
    choose: (process) => {
      remember("process", process.index);
      choose(process);
    },
  });
  choose(chosen);
}
