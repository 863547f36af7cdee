// Unpacks what html_data.c wrote.
/* global byId, element, count, size */
/* exported profile, locations, signed, amountOf, countOf, changeOf, whyNoAccesses, accessScope,
   sectionsOf */

const packed = JSON.parse(byId("data").textContent);
// Counts are left out when they are 0.
const NOTHING = Object.fromEntries(packed.metrics.map(({ key }) => [key, 0]));
const [INLINED_FLAG, LIBRARY_FLAG] = [1, 2];
const text = (number) => packed.strings[number];
const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

function unpackLocations(numbers) {
  const result = [];
  for (let at = 0; at < numbers.length; at += 6) {
    const [name, shortName, file, line, module, flags] = numbers.slice(at, at + 6);
    const suffix = line ? `:${line}` : "";
    const location = {
      name: text(name) || "[unknown]",
      shortName: text(shortName || name) || "[unknown]",
      module: text(module),
      source: file ? text(file) + suffix : text(module),
      // A location with no function is named by its module already.
      shortSource: file ? baseName(text(file)) + suffix : baseName(text(shortName && module)),
      hasLine: Boolean(line),
      inlined: Boolean(flags & INLINED_FLAG),
      library: Boolean(flags & LIBRARY_FLAG),
    };
    result.push({ ...location, label: `${location.shortName} ${location.shortSource}`.trim() });
  }
  return result;
}

const locations = unpackLocations(packed.locations);

// Something with a stack: a site, or a row of the findings.
class Stacked {
  constructor(fields) {
    Object.assign(this, NOTHING, fields);
    this.allocator = text(fields.allocator);
    this.headline = locations[packed.nodes[2 * fields.headlineNode + 1]];
    this.threads = (fields.threads || []).map(([tid, name, allocations]) => (
      { tid, name: text(name), allocations }));
    this.unpackedStack = null;
    this.unpackedFoldedStack = null;
  }

  // Its locations, innermost first. Never empty.
  get stack() {
    if (!this.unpackedStack) {
      this.unpackedStack = [];
      let { node } = this;
      do {
        this.unpackedStack.push(locations[packed.nodes[2 * node + 1]]);
        node = packed.nodes[2 * node];
      } while (node);
    }
    return this.unpackedStack;
  }

  // The same, but of each run of library frames only the one that the user's code called. The
  // start-up code was called by none, so it goes altogether.
  get foldedStack() {
    if (!this.unpackedFoldedStack) {
      const { stack } = this;
      const isOwn = (location) => location && !location.library;
      this.unpackedFoldedStack = stack.some(isOwn)
        ? stack.filter((location, at) => isOwn(location) || isOwn(stack[at + 1])) : stack;
    }
    return this.unpackedFoldedStack;
  }
}

// A row of a section, as findings.h describes it. `stacked` is null if it is about no code.
function unpackRow(row, sites) {
  const { node, headlineNode, allocator, truncated } = row;
  return {
    ...row,
    stacked: row.path ? new Stacked({ node, headlineNode, allocator, truncated }) : null,
    path: (row.path || []).map((number) => locations[number]),
    sites: row.sites.map((index) => sites[index]),
    details: row.details.map((detail) => unpackRow(detail, sites)),
    callers: row.callers.map((caller) => unpackRow(caller, sites)),
  };
}

function unpackSections(sections, sites) {
  return sections.map((section) => (
    { ...section, key: section.kind, rows: section.rows.map((row) => unpackRow(row, sites)) }));
}

function unpackProcess(fields) {
  const sites = fields.sites.map((site) => new Stacked(site));
  return {
    ...NOTHING,
    ...fields,
    command: fields.command.map(text).join(" "),
    // A long directory would push out the program's name.
    shortCommand: fields.command.map(text).join(" ").replace(/^\S{20,}\/(?=\S)/, "…/"),
    timeline: fields.timeline.map(([time, live, peak]) => ({ time, live, peak })),
    sites,
    pages: fields.pages.map(([number, loads, stores, discount, ...owners]) => (
      { number, loads, stores, discount, sites: owners.map((index) => sites[index]) })),
    findings: unpackSections(fields.findings, sites),
  };
}

const profile = {
  date: new Date(packed.date),
  host: text(packed.host),
  base: text(packed.base), // Unless empty, all counts are differences from this trace.
  verdict: packed.verdict,
  findings: unpackSections(packed.findings, []), // These are about all processes together.
  metrics: packed.metrics,
  processes: packed.processes.map(unpackProcess), // The one that most needs a look is first.
};

// Writes bytes or a count of the profile: a difference shows its sign.
const signed = (write) => (value) => (profile.base && value > 0 ? "+" : "") + write(value);
const amountOf = signed(size);
const countOf = signed(count);

// Colours the text of a figure by its sign, if it is a difference.
function changeOf(value, written) {
  if (!profile.base || !value) return written;
  return element(value > 0 ? "span.grew" : "span.shrank", written);
}

// The reason why accesses were not measured, or "".
const whyNoAccesses = (process) => process.unmeasured.loads || "";
const accessScope = (process) =>
  (process.selective ? "Only the blocks that --watch or --min-size chose are counted." : "");

const sectionsOf = (process, ...layouts) =>
  process.findings.filter((section) => layouts.includes(section.layout));
