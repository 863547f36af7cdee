// Unpacks what html_data.c wrote.
/* global byId, count, size */
/* exported profile, locations, amountOf, countOf, leaked, whyNoAccesses, whyNoLeaks */

// The counts that are left out when they are 0.
const NOTHING = {
  allocations: 0, frees: 0, allocated: 0, peak: 0, live: 0, liveBlocks: 0,
  loads: 0, stores: 0, bytesLoaded: 0, bytesStored: 0,
  lost: 0, lostBlocks: 0, indirect: 0, indirectBlocks: 0, possible: 0, possibleBlocks: 0,
  reachable: 0, reachableBlocks: 0, suppressed: 0, suppressedBlocks: 0, growth: 0, pinnedPages: 0,
};

const packed = JSON.parse(byId("data").textContent);
const text = (number) => packed.strings[number];
const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

function unpackLocations(numbers) {
  const result = [];
  for (let at = 0; at < numbers.length; at += 6) {
    const [name, shortName, file, line, module, inlined] = numbers.slice(at, at + 6);
    const suffix = line ? `:${line}` : "";
    result.push({
      name: text(name) || "[unknown]",
      shortName: text(shortName || name) || "[unknown]",
      module: text(module),
      source: file ? text(file) + suffix : text(module),
      // A location with no function is named by its module already.
      shortSource: file ? baseName(text(file)) + suffix : baseName(text(shortName && module)),
      inlined: Boolean(inlined),
    });
  }
  return result;
}

const locations = unpackLocations(packed.locations);

// Something with a stack: a site, a wrong call, or an instruction that made accesses.
class Stacked {
  constructor(fields) {
    Object.assign(this, NOTHING, fields);
    this.allocator = text(fields.allocator);
    this.headline = locations[packed.nodes[2 * fields.headlineNode + 1]];
    this.threads = (fields.threads || []).map(([tid, name, allocations, live, leakedBlocks]) => (
      { tid, name: text(name), allocations, live, leakedBlocks }));
    this.unpackedStack = null;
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
}

const unpackStacked = (fields) => fields && new Stacked(fields);

function unpackProcess(fields) {
  const sites = fields.sites.map(unpackStacked);
  return {
    ...NOTHING,
    ...fields,
    command: fields.command.map(text).join(" "),
    mode: text(fields.mode),
    origin: text(fields.origin),
    end: text(fields.end),
    signal: text(fields.signal),
    notes: fields.notes.map(text),
    allocators: fields.allocators.map(([module, name]) => (
      { module: baseName(text(module)), name: text(name) })),
    timeline: fields.timeline.map(([time, live, peak]) => ({ time, live, peak })),
    misuses: fields.misuses.map((misuse) => ({
      ...misuse,
      thread: text(misuse.thread),
      call: unpackStacked(misuse.call),
      firstFree: unpackStacked(misuse.firstFree),
      allocation: unpackStacked(misuse.allocation),
    })),
    sites,
    pages: fields.pages.map(([number, loads, stores, ...owners]) => (
      { number, loads, stores, sites: owners.map((index) => sites[index]) })),
    accessors: fields.accessors.map(unpackStacked),
  };
}

const profile = {
  date: new Date(packed.date),
  host: text(packed.host),
  base: text(packed.base), // Unless empty, all counts are differences from this trace.
  processes: packed.processes.map(unpackProcess),
};

// Writes bytes or a count of the profile: a difference shows its sign.
const signed = (write) => (value) => (profile.base && value >= 0 ? "+" : "") + write(value);
const amountOf = signed(size);
const countOf = signed(count);

// The bytes of a site or a process that nothing can reach.
const leaked = (counts) => counts.lost + counts.indirect;

// Each gives the reason why something was not measured, or "".
function whyNoAccesses(process) {
  if (process.counted) return "";
  return process.mode === "watch" ? "No counts of accesses were read."
    : `Accesses are not counted with --${process.mode}.`;
}
const whyNoLeaks = (process) =>
  process.checked ? "" : "This process could not be checked for leaks.";
