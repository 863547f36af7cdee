// The flame graph, drawn downwards. No tree is kept: a box is a group of sites whose stacks begin
// with the same names, and only the boxes wide enough to see are ever split into their children.
/* global byId, element, fill, place, showTabs, showTooltip, hideTooltip, percent, plural, sum,
   rankBy, profile, locations, amountOf, countOf, showSites, numberColumn */
/* exported FlameGraph */

const ROW_HEIGHT = 20;
const NARROWEST_BOX = 3;
const NARROWEST_LABEL = 24;
const MOST_BOXES = 8000;
const MODULE_HUES = [28, 205, 135, 55, 345, 175, 90, 230];

// Programs take the first hues, then libraries by how much of their code is in the stacks.
function huesByModule() {
  const counts = new Map();
  for (const { module } of locations) counts.set(module, (counts.get(module) || 0) + 1);
  const isProgram = (module) => Boolean(module) && !module.includes(".so");
  const modules = [...counts.keys()]
    .sort((a, b) => isProgram(b) - isProgram(a) || counts.get(b) - counts.get(a));
  return new Map(modules.map((module, rank) => [module, MODULE_HUES[rank % MODULE_HUES.length]]));
}

function flameMetrics(process) {
  return profile.metrics.filter((metric) => metric.graphed).map(({ key, title, bytes }) => ({
    key,
    label: title,
    value: (site) => site[key],
    write: bytes ? amountOf : countOf,
    unavailable: process.unmeasured[key],
  }));
}

class FlameGraph {
  constructor() {
    this.view = byId("flame-boxes");
    this.boxes = new WeakMap(); // By element.
    this.hues = huesByModule();
    this.view.onclick = (event) => this.zoomTo(this.boxes.get(event.target));
    this.view.onpointermove = (event) => this.explain(event, this.boxes.get(event.target));
    this.view.onpointerleave = hideTooltip;
    byId("flame-search").oninput = () => this.draw();
    byId("flame-inverted").onchange = () => this.zoomOut();
    byId("flame").onkeydown = (event) => {
      if (event.key === "Escape") this.zoomOut();
    };
  }

  show(process) {
    this.process = process;
    this.path = []; // The names from the root to the box that fills the width.
    const metrics = flameMetrics(process);
    const first = ["lost_bytes", "peak_bytes", "live_bytes", "allocations", "loads", "stores"]
      .map((key) => metrics.find((metric) => metric.key === key))
      .find((metric) => !metric.unavailable && process.sites.some(metric.value));
    showTabs(byId("flame-metrics"), metrics, first || metrics[0], (metric) => {
      this.metric = metric;
      this.draw();
    });
  }

  zoomOut() {
    this.path = [];
    this.draw();
  }

  zoomTo(box) {
    if (!box) return;
    this.path = [];
    for (let at = box; at.parent; at = at.parent) this.path.push(at.location.name);
    this.path.reverse();
    hideTooltip();
    this.draw();
  }

  // A box is as wide as all its sites' changes together, whether they grew or shrank.
  boxOf(parent, location, sites) {
    const { value } = this.metric;
    const weight = sum(sites, (site) => Math.abs(value(site)));
    const depth = parent ? parent.depth + 1 : 0;
    return { parent, location, sites, depth, weight, value: sum(sites, value), offset: 0 };
  }

  childrenOf(parent) {
    const groups = new Map();
    for (const site of parent.sites) {
      const { stack } = site;
      if (parent.depth >= stack.length) continue;
      const location = stack[this.inverted ? parent.depth : stack.length - 1 - parent.depth];
      const group = groups.get(location.name);
      if (group) group.sites.push(site);
      else groups.set(location.name, { location, sites: [site] });
    }
    return [...groups.values()].map(({ location, sites }) => this.boxOf(parent, location, sites))
      .sort((a, b) => b.weight - a.weight);
  }

  // The root and the boxes of the path, as far as this metric has them.
  followPath() {
    const trail = [this.root];
    for (const name of this.path) {
      const next = this.childrenOf(trail[trail.length - 1])
        .find((child) => child.location.name === name);
      if (!next) break;
      trail.push(next);
    }
    return trail;
  }

  // Row by row, so that the limit takes only the deepest.
  descendants(focus) {
    const boxes = [focus];
    for (let i = 0; i < boxes.length && boxes.length < MOST_BOXES; i++) {
      let { offset } = boxes[i];
      for (const child of this.childrenOf(boxes[i])) {
        if (child.weight * this.scale < NARROWEST_BOX) break;
        boxes.push(Object.assign(child, { offset }));
        offset += child.weight;
      }
    }
    return boxes;
  }

  // By module; in a difference, by how much of the change is growth.
  paint(target, box) {
    if (profile.base) {
      target.classList.add(box.value > 0 ? "grew" : "shrank");
      target.style.setProperty("--strength", Math.abs(box.value) / box.weight);
      return;
    }
    const { module, name } = box.location;
    target.style.setProperty("--hue", this.hues.get(module) + 3 * (name.length % 5) - 6);
  }

  elementOf(box, focus) {
    const share = Math.min(1, box.weight / focus.weight);
    const label = box.parent ? box.location.shortName : `all: ${this.metric.write(box.value)}`;
    const result = place(element("div", box.weight * this.scale >= NARROWEST_LABEL && label), {
      top: `${box.depth * ROW_HEIGHT}px`,
      left: `${(100 * box.offset) / focus.weight}%`,
      width: `${100 * share}%`,
    });
    if (!box.parent || box.depth < focus.depth) result.classList.add("outer");
    else this.paint(result, box);
    if (box.parent && this.query) {
      result.classList.add(this.matches(box.location.name) ? "match" : "other");
    }
    this.boxes.set(result, box);
    return result;
  }

  matches(name) {
    if (!this.matched.has(name)) this.matched.set(name, name.toLowerCase().includes(this.query));
    return this.matched.get(name);
  }

  describe(box) {
    return `${this.metric.write(box.value)} (${percent(box.weight, this.root.weight)}) ` +
      `from ${plural(box.sites.length, "site")}`;
  }

  explain(event, box) {
    if (!box || !box.parent) hideTooltip();
    else showTooltip(event, box.location.name, box.location.module, this.describe(box));
  }

  // Says what is in view, and lists its sites.
  summarize(focus, cut) {
    const found = (site) => site.stack.some((location) => this.matches(location.name));
    const listed = this.query ? this.boxOf(null, null, focus.sites.filter(found)) : focus;
    byId("flame-status").textContent = [
      focus.parent && `${focus.location.shortName}: ${this.describe(focus)}.`,
      this.query && `Matches: ${this.describe(listed)}.`,
      focus.parent ? "Click the top row to zoom out." : "Click a function to zoom in.",
      profile.base ? "Red grew and blue shrank." : "Colours tell modules apart.",
      cut && "Zoom in to see the deepest rows.",
    ].filter(Boolean).join(" ");
    const { label, value, write } = this.metric;
    showSites(byId("flame-sites"), rankBy(listed.sites, value), [
      { title: "Allocator", style: "words", cell: (site) => site.allocator },
      numberColumn(label, value, write),
      numberColumn("Share", (site) => Math.abs(value(site)), (v) => percent(v, this.root.weight)),
    ]);
  }

  draw() {
    this.inverted = byId("flame-inverted").checked;
    this.query = byId("flame-search").value.trim().toLowerCase();
    this.matched = new Map(); // By name.
    this.root = this.boxOf(null, null, this.process.sites.filter(this.metric.value));
    if (!this.root.weight) {
      byId("flame-status").textContent = `${this.metric.label}: 0 at every site that was seen.`;
      place(fill(this.view, []), { height: 0 });
      fill(byId("flame-sites"), []);
      return;
    }
    const trail = this.followPath();
    const focus = trail.pop();
    this.scale = this.view.clientWidth / focus.weight;
    const inner = this.descendants(focus);
    fill(this.view, [...trail, ...inner].map((box) => this.elementOf(box, focus)));
    place(this.view, { height: `${(inner[inner.length - 1].depth + 1) * ROW_HEIGHT}px` });
    this.summarize(focus, inner.length >= MOST_BOXES);
  }
}
