// The flame graph, drawn downwards. Only the rows in view have elements, so the work that a key or
// a click causes does not grow with the depth of the stacks.
/* global byId, element, fill, place, showTabs, showTooltip, hideTooltip, percent, plural, sum,
   rankBy, profile, locations, amountOf, countOf, showSites, numberColumn, changeColumn, CallTree,
   accessScope */
/* exported FlameGraph */

const ROW_HEIGHT = 20;
const SPARE_ROWS = 4; // These are drawn beyond each edge of the view.
const NARROWEST_BOX = 3;
const NARROWEST_LABEL = 24;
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
    this.view = byId("flame-view");
    this.surface = byId("flame-boxes");
    this.boxes = new WeakMap(); // By element.
    this.hues = huesByModule();
    this.view.onscroll = () => this.drawRows();
    this.view.onkeydown = (event) => this.press(event);
    this.surface.onclick = (event) => this.zoomTo(this.boxes.get(event.target));
    this.surface.onpointermove = (event) => this.explain(event, this.boxes.get(event.target));
    this.surface.onpointerleave = hideTooltip;
    byId("flame-search").oninput = () => this.update();
    byId("flame-search").onkeydown = (event) => {
      if (event.key === "Enter") this.nextMatch(event.shiftKey ? -1 : 1);
    };
    byId("flame-inverted").onchange = () => this.rebuild(null);
    byId("flame-folded").onchange = () => this.rebuild(null);
  }

  show(process) {
    this.process = process;
    byId("flame").hidden = !process.sites.length;
    this.chosen = null; // The box that the reader has zoomed to.
    const metrics = flameMetrics(process);
    const first = ["lost_bytes", "peak_bytes", "live_bytes", "allocations", "loads", "stores"]
      .map((key) => metrics.find((metric) => metric.key === key))
      .find((metric) => !metric.unavailable && process.sites.some(metric.value));
    showTabs(byId("flame-metrics"), metrics, first || metrics[0], (metric) => {
      this.metric = metric;
      this.rebuild(this.chosen);
    });
  }

  // Stays zoomed to `kept`, a box of the old tree, as far as the new one has it.
  rebuild(kept) {
    this.tree = new CallTree(this.process.sites, {
      value: this.metric.value,
      inverted: byId("flame-inverted").checked,
      folded: byId("flame-folded").checked,
    });
    this.zoomTo(kept ? this.tree.counterpart(kept) : this.tree.root);
  }

  zoomTo(box) {
    if (!box) return;
    this.chosen = box;
    this.focus = null;
    hideTooltip();
    this.update(box);
  }

  matches(location) {
    if (!this.query || !location) return false;
    const { name } = location;
    if (!this.matched.has(name)) this.matched.set(name, name.toLowerCase().includes(this.query));
    return this.matched.get(name);
  }

  // Returns the sites that match the search, among those of the chosen box.
  search() {
    this.query = byId("flame-search").value.trim().toLowerCase();
    this.matched = new Map(); // By name.
    const { sites } = this.chosen;
    const matches = (location) => this.matches(location);
    return this.query ? sites.filter((site) => site.stack.some(matches)) : sites;
  }

  // Follows a change of the zoom or of the search. After a zoom, `cursor` is the box to be on.
  update(cursor) {
    const found = this.search();
    this.found = new Set(this.query ? found : []);
    const isMatch = (box) => this.matches(box.location);
    const shown = (site) => this.tree.stackOf(site).some((location) => this.matches(location));
    if (this.query && found.length && !cursor && !found.some(shown)) {
      byId("flame-folded").checked = false;
      this.rebuild(null);
      this.update();
      return;
    }
    this.layOut(this.chosen);
    // A match that is too narrow to draw is zoomed to, for as long as it is sought.
    if (this.query && found.length && !cursor && !this.drawnMatches().length) {
      const [largest] = rankBy(found.filter(shown), this.metric.value);
      this.layOut(this.tree.firstOnStack(this.chosen, largest, isMatch));
    }
    const matches = this.drawnMatches();
    const inside = matches.find((box) => box.depth >= this.focus.depth);
    if (cursor || !matches.length) this.view.scrollTop = (this.focus.depth - 2) * ROW_HEIGHT;
    this.moveTo(cursor || inside || matches[0] || this.focus);
    this.summarize(found);
  }

  // `focus` is the box that fills the width.
  layOut(focus) {
    const scale = this.surface.clientWidth / focus.weight;
    if (focus === this.focus && scale === this.scale) return;
    Object.assign(this, { focus, scale, elements: new Map() });
    this.rows = focus.weight ? this.tree.rowsAround(focus, NARROWEST_BOX / scale) : [];
    place(fill(this.surface, []), { height: `${this.rows.length * ROW_HEIGHT}px` });
  }

  // Follows a change of the page's width.
  draw() {
    this.layOut(this.focus);
    const isDrawn = (box) => box.depth < this.rows.length && this.rows[box.depth].includes(box);
    if (!isDrawn(this.cursor)) this.cursor = this.focus;
    this.drawRows();
  }

  drawnMatches() {
    return this.query ? this.rows.flat().filter((box) => this.matches(box.location)) : [];
  }

  nextMatch(step) {
    const matches = this.drawnMatches();
    const at = matches.indexOf(this.cursor) + step + matches.length;
    if (matches.length) this.moveTo(matches[at % matches.length]);
  }

  // Puts the keyboard's cursor on a box, and scrolls that into view below the top row.
  moveTo(box) {
    this.cursor = box;
    const { view } = this;
    const top = (box.depth - 1) * ROW_HEIGHT;
    const lowest = top + 4 * ROW_HEIGHT - view.clientHeight;
    view.scrollTop = Math.min(top, Math.max(view.scrollTop, lowest));
    byId("flame-reading").textContent =
      box.weight ? `${box.parent ? box.location.shortName : "all"}: ${this.describe(box)}` : "";
    this.drawRows();
  }

  press(event) {
    const { cursor, rows } = this;
    if (!rows.length || event.altKey || event.ctrlKey || event.metaKey) return;
    const row = rows[cursor.depth];
    const move = (box) => box && this.moveTo(box);
    const action = {
      ArrowUp: () => move(cursor.parent),
      ArrowDown: () => move((rows[cursor.depth + 1] || []).find((box) => box.parent === cursor)),
      ArrowLeft: () => move(row[row.indexOf(cursor) - 1]),
      ArrowRight: () => move(row[row.indexOf(cursor) + 1]),
      Home: () => move(this.tree.root),
      End: () => move(rows[rows.length - 1][0]),
      Enter: () => this.zoomTo(cursor),
      " ": () => this.zoomTo(cursor),
      Backspace: () => this.zoomTo(this.focus.parent),
      Escape: () => this.zoomTo(this.tree.root),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  // Colours a box by its module; in a difference, by how much of the change is growth.
  paint(target, box) {
    if (profile.base) {
      target.classList.add(box.value > 0 ? "grew" : "shrank");
      target.style.setProperty("--strength", Math.abs(box.value) / box.weight);
      return;
    }
    const { module, name, library } = box.location;
    target.classList.toggle("library", library);
    target.style.setProperty("--hue", this.hues.get(module) + 3 * (name.length % 5) - 6);
  }

  elementOf(box) {
    const { focus } = this;
    const label = box.parent ? box.location.shortName : `all: ${this.metric.write(box.value)}`;
    const result = element("div", box.weight * this.scale >= NARROWEST_LABEL && label);
    this.boxes.set(result, box);
    if (!box.parent) return Object.assign(result, { className: "outer root" });
    if (box.depth < focus.depth) result.classList.add("outer");
    else this.paint(result, box);
    return place(result, {
      top: `${box.depth * ROW_HEIGHT}px`,
      left: `${(100 * Math.max(0, box.offset - focus.offset)) / focus.weight}%`,
      width: `${100 * Math.min(1, box.weight / focus.weight)}%`,
    });
  }

  // A box is tinted by this, which leads the reader to matches that are too narrow to draw.
  shareFound({ sites, weight }) {
    return sum(sites, (site) => this.found.has(site) && Math.abs(this.metric.value(site))) / weight;
  }

  // Keeps the elements of the boxes that stay in view.
  drawRows() {
    const { scrollTop, clientHeight } = this.view;
    const first = Math.max(1, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const end = Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS;
    const wanted = new Set([this.rows.slice(0, 1), this.rows.slice(first, end)].flat(2));
    for (const [box, target] of this.elements) {
      if (wanted.has(box)) continue;
      target.remove();
      this.elements.delete(box);
    }
    for (const box of wanted) {
      if (!this.elements.has(box)) {
        this.elements.set(box, this.surface.appendChild(this.elementOf(box)));
      }
      const { classList, style } = this.elements.get(box);
      if (this.query) style.setProperty("--found", this.shareFound(box));
      classList.toggle("match", this.matches(box.location));
      classList.toggle("cursor", box === this.cursor);
    }
    this.surface.classList.toggle("searching", Boolean(this.query));
  }

  describe({ sites }) {
    const { value, write } = this.metric;
    const share = percent(sum(sites, (site) => Math.abs(value(site))), this.tree.root.weight);
    return `${write(sum(sites, value))} (${share}) from ${plural(sites.length, "site")}`;
  }

  explain(event, box) {
    if (!box || !box.parent) hideTooltip();
    else showTooltip(event, box.location.name, box.location.module, this.describe(box));
  }

  // Says what is in view, and lists its sites.
  summarize(sites) {
    const { chosen, tree: { root } } = this;
    const { key, label, value, write } = this.metric;
    const status = root.weight ? [
      chosen.parent && `${chosen.location.shortName}: ${this.describe(chosen)}.`,
      this.query && (sites.length ? `Matches: ${this.describe({ sites })}.` : "Nothing matches."),
      this.focus.parent ? "Click the top row to zoom out." : "Click a function to zoom in.",
      !this.query && (profile.base ? "Red grew and blue shrank." : "Colours tell modules apart."),
    ] : [`${label}: 0 at every site that was seen.`];
    if (key === "loads" || key === "stores") status.push(accessScope(this.process));
    byId("flame-status").textContent = status.filter(Boolean).join(" ");
    this.view.tabIndex = root.weight ? 0 : -1;
    const weight = (site) => Math.abs(value(site));
    showSites(byId("flame-sites"), sites, weight, [
      changeColumn(label, (line) => sum(line.sites, value), write),
      numberColumn("Share", (line) => sum(line.sites, weight), (v) => percent(v, root.weight)),
    ]);
  }
}
