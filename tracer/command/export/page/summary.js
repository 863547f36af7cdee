// What was traced, how it ended, the verdict and the totals, and what could not be seen.
/* global byId, element, fill, count, shortCount, size, duration, plural, profile, amountOf,
   countOf, leaked, whyNoAccesses, showTable, numberColumn */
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

const leakedBlocks = (process) => process.lostBlocks + process.indirectBlocks;
const inBlocks = (bytes, blocks) => `${amountOf(bytes)} in ${plural(blocks, "block", countOf)}`;

// The one place that may give an all-clear. `brief` is for the table of processes.
function judge(process) {
  const lost = inBlocks(leaked(process), leakedBlocks(process));
  if (process.checked && (leakedBlocks(process) || leaked(process))) {
    const tone = leaked(process) < 0 ? "neutral" : "bad";
    const title = profile.base ? `Leaks changed by ${lost}` : `Leaked ${lost}`;
    return { tone, brief: amountOf(leaked(process)), title };
  }
  if (process.blind) {
    const title = "No verdict: allocations may have gone unseen";
    return { tone: "unsure", brief: "unknown", title };
  }
  if (!process.checked) {
    const live = inBlocks(process.live, process.liveBlocks);
    const title = `Not checked for leaks: ${live} not freed`;
    return { tone: process.lacksCheck ? "unsure" : "neutral", brief: "not checked", title };
  }
  if (profile.base) {
    return { tone: "neutral", brief: "no change", title: "No net change in lost memory" };
  }
  if (process.possibleBlocks) {
    const title = `Possibly leaked ${inBlocks(process.possible, process.possibleBlocks)}`;
    return { tone: "unsure", brief: "possibly", title };
  }
  const title = process.suppressedBlocks ? "No leaks but the suppressed" : "No leaks found";
  return { tone: "good", brief: "none", title };
}

function showVerdict(process) {
  const { tone, title } = judge(process);
  const kinds = ["lost", "indirect", "possible", "reachable", "suppressed"]
    .filter((kind) => process[kind] || process[`${kind}Blocks`])
    .map((kind) => `${kind} ${inBlocks(process[kind], process[`${kind}Blocks`])}`);
  const scope = [
    profile.base && `All figures are differences from ${profile.base}.`,
    process.origin !== "exec" && `Covers the blocks allocated since the ${process.origin}.`,
    process.misuses.length && "The program misused the heap: see below.",
  ].filter(Boolean);
  byId("verdict").className = process.misuses.length ? "bad" : tone;
  fill(byId("verdict"), [
    element("strong", title),
    element("span", kinds.join(" · ")),
    scope.length && element("p", scope.join(" ")),
  ]);
}

function showTotals(process) {
  const big = (value) => (Math.abs(value) < 1e7 ? countOf(value) : shortCount(value));
  const accesses = (value, bytes) =>
    whyNoAccesses(process) ? ["–", "not measured"] : [big(value), amountOf(bytes)];
  const peakTime = duration(Math.max(0, process.peakTime - process.startTime));
  const tiles = [
    ["Peak", amountOf(process.peak), profile.base ? "" : `at ${peakTime}`],
    ["Allocated", amountOf(process.allocated), "in all"],
    ["Allocations", big(process.allocations), plural(process.frees, "free", big)],
    ["Not freed", amountOf(process.live), plural(process.liveBlocks, "block", big)],
    ["Loads", ...accesses(process.loads, process.bytesLoaded)],
    ["Stores", ...accesses(process.stores, process.bytesStored)],
  ];
  fill(byId("totals"), tiles.map(([title, value, remark]) =>
    element("div.card", element("dt", title), element("dd", value), element("dd.muted", remark))));
}

function describeAllocators(process) {
  const byModule = new Map();
  for (const { module, name } of process.allocators) {
    byModule.set(module, (byModule.get(module) || new Set()).add(name));
  }
  const modules = [...byModule].map(([module, names]) => `${[...names].join(", ")} in ${module}`);
  return modules.length ? `Hooked ${modules.join("; ")}.` : "No allocator was hooked.";
}

function showCoverage(process) {
  byId("notes").hidden = !process.notes.length;
  fill(byId("note-list"), process.notes.map((note) => element("li", note)));
  const remark = (value, noun, rest) => value && `${plural(value, noun, countOf)} ${rest}`;
  byId("coverage").textContent = [
    describeAllocators(process),
    process.resident && !profile.base && `${size(process.resident)} of heap was resident.`,
    remark(process.failedCalls, "call", "failed."),
    remark(process.unknownFrees, "free", "named no block that was seen."),
    remark(process.truncatedStacks, "allocation", "had a stack that is cut short."),
  ].filter(Boolean).join(" ");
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
  const tally = (matches, label) => {
    const { length } = processes.filter(matches);
    return length && `${count(length)} ${label}`;
  };
  byId("processes").hidden = processes.length < 2;
  byId("process-summary").textContent = [
    tally(() => true, "traced"),
    tally((process) => judge(process).tone === "bad", "leaked"),
    tally((process) => process.misuses.length, "misused the heap"),
    tally((process) => process.lacksCheck, "could not be checked"),
  ].filter(Boolean).join(" · ");

  const verdictCell = (process) => {
    const { tone, brief } = judge(process);
    return process.misuses.length ? element("span.bad", `${brief}, misuse`)
      : element(`span.${tone}`, brief);
  };
  const columns = [
    { title: "Command", cell: (process) => element("span.name", process.command) },
    { title: "Pid", style: "number", cell: (process) => String(process.pid) },
    { title: "End", style: "words", cell: describeEnd },
    numberColumn("Allocations", (process) => process.allocations, countOf),
    numberColumn("Peak", (process) => process.peak, amountOf),
    { title: "Leaked", style: "number", cell: verdictCell },
  ];
  showTable(byId("process-table"), processes, { columns, choose, rows: 8 });
}
