// Shows code: a place with its callers, a whole stack, and sites summed by the line to blame.
/* global element, fill, count, size, duration, plural, sum, rankBy, amountOf, countOf,
   showTable */
/* exported showSites, placeOf, stackList, stackBrowser */

const CALLERS_SHOWN = 4;

// `path` is a place and its callers. That of a caller's row begins with an arrow.
function placeOf([first, ...callers], isCaller) {
  const context = callers
    .map(({ hasLine, label, shortName }) => `← ${hasLine ? label : shortName}`).join(" ");
  const result = element("div.place", isCaller && element("span.source", "←"),
    element("span.name", first.shortName), element("span.source", first.shortSource),
    element("span.context", context));
  return Object.assign(result, { title: `${first.name}\n${first.source}` });
}

function frameOf(location, isHeadline) {
  return element(isHeadline ? "li.headline" : "li", element("span.name", location.name), " ",
    element("span.source", location.source, location.inlined && " (inlined)"));
}

// A run of library frames is one line, which opens.
function foldOf(run) {
  if (run.length === 1) return frameOf(run[0]);
  const outermost = run[run.length - 1].shortName;
  const summary = element("summary", `${plural(run.length, "library frame")}, from ${outermost}`);
  const fold = element("details", summary);
  fold.ontoggle = () => {
    fold.ontoggle = null;
    fold.append(fill(element("ol"), run.map((location) => frameOf(location))));
  };
  return element("li", fold);
}

function stackList(stacked) {
  const lines = [stacked.allocator && element("li.muted", stacked.allocator)];
  const headline = stacked.stack.indexOf(stacked.headline);
  let run = [];
  const endRun = () => {
    if (run.length) lines.push(foldOf(run));
    run = [];
  };
  stacked.stack.forEach((location, at) => {
    if (location.library && at !== headline) {
      run.push(location);
    } else {
      endRun();
      lines.push(frameOf(location, at === headline));
    }
  });
  endRun();
  if (stacked.truncated) lines.push(element("li.muted", "… the rest of this stack is unknown"));
  return fill(element("ol.stack"), lines);
}

// A trace keeps whole microseconds.
const lifetime = (nanoseconds) => (nanoseconds < 1000 ? "under 1 µs" : duration(nanoseconds));

function describeRange([least, median, most], write) {
  if (write(least) === write(most)) return write(most);
  return `${write(least)} to ${write(most)}, typically ${write(median)}`;
}

function siteDetails(site) {
  const facts = [
    `${plural(site.allocations, "allocation", countOf)}, ${amountOf(site.bytes_allocated)} in all`,
    `${amountOf(site.peak_bytes)} at the peak`,
    `${amountOf(site.live_bytes)} in ${plural(site.live_blocks, "block", countOf)} not freed`,
    site.watched && `${plural(site.loads, "load", countOf)}, ` +
      plural(site.stores, "store", countOf),
  ];
  const blocks = [
    site.sizes && `Blocks of ${describeRange(site.sizes, size)}`,
    site.lifetimes && `freed after ${describeRange(site.lifetimes, lifetime)}`,
    site.temporaries && `${countOf(site.temporaries)} temporary`,
  ].filter(Boolean);
  const threads = rankBy(site.threads, (thread) => thread.allocations).map((thread) =>
    `${thread.name} (${thread.tid}) × ${countOf(thread.allocations)}`);
  return [
    element("p.facts", facts.filter(Boolean).join(" · ")),
    blocks.length && element("p", blocks.join(" · ")),
    threads.length && element("p.threads", `Allocated by ${threads.join(", ")}`),
    stackList(site),
  ];
}

// Shows one of `sites` at a time, with its figures and its stack.
function stackBrowser(sites) {
  const body = element("div");
  const position = element("span");
  let at = 0;
  const step = (by) => {
    at = (at + by + sites.length) % sites.length;
    position.textContent = `Stack ${count(at + 1)} of ${count(sites.length)}, the largest first`;
    fill(body, siteDetails(sites[at]));
  };
  const button = (label, by) =>
    Object.assign(element("button", label), { onclick: () => step(by) });
  step(0);
  return element("div",
    sites.length > 1 && element("p.pager", position, button("Previous", -1), button("Next", 1)),
    body);
}

// The line to blame, and the user's callers of it as far as all the sites agree on them.
function sharedPath(sites) {
  const [first, ...others] = sites.map(({ stack, headline }) =>
    stack.slice(stack.indexOf(headline) + 1).filter((location) => !location.library)
      .slice(0, CALLERS_SHOWN));
  const differs = (location, at) =>
    others.some((path) => !path[at] || path[at].label !== location.label);
  const end = first.findIndex(differs);
  return [sites[0].headline, ...(end < 0 ? first : first.slice(0, end))];
}

// Sums sites by the line to blame, and ranks them by `weight`. A column gets a line's `sites`.
function showSites(parent, sites, weight, columns) {
  const lines = new Map();
  for (const site of sites) {
    const { label } = site.headline;
    if (!lines.has(label)) lines.set(label, { sites: [] });
    lines.get(label).sites.push(site);
  }
  const heaviestFirst = (items, weigh) => items.sort((a, b) => weigh(b) - weigh(a));
  lines.forEach((line) => Object.assign(line, { weight: sum(line.sites, weight) }));
  const place = { title: "Allocated at", cell: (line) => placeOf(sharedPath(line.sites)) };
  showTable(parent, heaviestFirst([...lines.values()], (line) => line.weight), {
    columns: [place, ...columns],
    details: (line) => [stackBrowser(heaviestFirst(line.sites, weight))],
  });
}
