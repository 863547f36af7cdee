// The heat map of heap pages, in order of address. A blank cell stands for any run of pages that
// were never accessed. In a very large heap, each cell holds several neighbouring pages.
/* global byId, element, fill, place, showTabs, showTooltip, hideTooltip, shortCount, size, plural,
   sum, rankBy, profile, amountOf, countOf, whyNoAccesses, accessScope, showSites, numberColumn */
/* exported HeatMap, heatScale, sizeCanvas */

const PAGE_SIZE = 4096;
const MOST_CELLS = 24000;
const ADDRESS_WIDTH = 112;
const TEXT_HEIGHT = 12;
const CELL_SIDES = { least: 5, most: 28 };
const HEAT_LEVELS = 8; // As many as page.css has colours.

// A string instruction's elements count for less. Its discount is shared by loads and stores.
const heatOf = (key) => (counts) => {
  const discount = counts.discount || counts.heat_discount || 0;
  const all = counts.loads + counts.stores;
  return key ? counts[key] * (1 - discount / (all || 1)) : all - discount;
};
const accesses = heatOf();
const HEAT_METRICS = [
  { key: "both", label: "Both", value: accesses },
  { key: "loads", label: "Loads", value: heatOf("loads") },
  { key: "stores", label: "Stores", value: heatOf("stores") },
];
const HEAT_COLUMNS = [
  numberColumn("Allocated", (line) => sum(line.sites, (site) => site.bytes_allocated), amountOf),
  ...HEAT_METRICS.slice(1).map(({ label, key }) =>
    numberColumn(`${label}, all pages`, (line) => sum(line.sites, (site) => site[key]), countOf)),
];

const addressOf = (pageNumber) => `0x${pageNumber.toString(16)}000`;

// A cell is null where there is a gap.
function groupPages(pages, pagesPerCell) {
  const cells = [];
  let cell = null;
  for (const page of pages) {
    const first = page.number - (page.number % pagesPerCell);
    if (!cell || cell.first !== first) {
      if (cell && cell.first + pagesPerCell !== first) cells.push(null);
      cell = { first, loads: 0, stores: 0, discount: 0, pages: [] };
      cells.push(cell);
    }
    cell.loads += page.loads;
    cell.stores += page.stores;
    cell.discount += page.discount;
    cell.pages.push(page);
  }
  return cells;
}

// Returns a context that draws in CSS pixels.
function sizeCanvas(canvas, width, height) {
  const ratio = window.devicePixelRatio;
  Object.assign(canvas, { width: width * ratio, height: height * ratio });
  place(canvas, { width: `${width}px`, height: `${height}px` });
  const context = canvas.getContext("2d");
  context.scale(ratio, ratio);
  return context;
}

// The colours follow the logarithm of the heat, from the least above zero to the most.
function heatScale(heats, style) {
  const most = heats.reduce((a, b) => Math.max(a, b));
  const least = heats.reduce((a, b) => (b ? Math.min(a, b) : a), most);
  const colours = Array.from({ length: HEAT_LEVELS + 1 },
    (_, level) => style.getPropertyValue(`--heat-${level}`));
  const range = Math.log(most / least) || 1;
  const cooler = (heat) => Math.round(((HEAT_LEVELS - 1) * Math.log(most / heat)) / range);
  return { least, most, colourOf: (heat) => colours[heat ? HEAT_LEVELS - cooler(heat) : 0] };
}

class HeatMap {
  constructor() {
    this.canvas = byId("heat-map");
    this.canvas.onclick = (event) => this.select(this.indexAt(event));
    this.canvas.onpointermove = (event) => this.explain(event, this.cells[this.indexAt(event)]);
    this.canvas.onpointerleave = hideTooltip;
    this.canvas.onkeydown = (event) => this.step(event);
  }

  show(process) {
    this.pagesPerCell = 1;
    while ((this.cells = groupPages(process.pages, this.pagesPerCell)).length > MOST_CELLS) {
      this.pagesPerCell *= 2;
    }
    for (const id of ["heat-metrics", "heat-legend", "heat-view", "heat-page", "heat-sites"]) {
      byId(id).hidden = !this.cells.length;
    }
    byId("heat-status").textContent = whyNoAccesses(process) ||
      `${this.describeMap(process)} ${accessScope(process)}`;
    if (!this.cells.length) return;
    showTabs(byId("heat-metrics"), HEAT_METRICS, HEAT_METRICS[0], (metric) => {
      this.metric = metric;
      const heat = (index) => (this.cells[index] ? metric.value(this.cells[index]) : -1);
      this.selected = this.cells.reduce((best, _, at) => (heat(at) > heat(best) ? at : best), 0);
      this.draw();
      this.select(this.selected);
    });
  }

  describeMap({ pages }) {
    if (!pages.length) {
      return profile.base ? "Pages cannot be compared between runs." : "No access was seen.";
    }
    return `${plural(pages.length, "page")} accessed, in order of address, ` +
      `${size(this.pagesPerCell * PAGE_SIZE)} to a cell. Click one to see whose blocks it holds.`;
  }

  // Chooses the size of the cells, and returns a context that draws in CSS pixels.
  layOut() {
    const IDEAL_HEIGHT = 240;
    const width = byId("heat-view").clientWidth;
    const room = Math.max(width - ADDRESS_WIDTH, ADDRESS_WIDTH);
    const ideal = Math.floor(Math.sqrt((room * IDEAL_HEIGHT) / this.cells.length));
    this.side = Math.max(CELL_SIDES.least, Math.min(CELL_SIDES.most, ideal));
    this.columns = Math.floor(room / this.side);
    const rows = Math.ceil(this.cells.length / this.columns);
    const height = (rows - 1) * this.side + Math.max(this.side, TEXT_HEIGHT);
    return sizeCanvas(this.canvas, width, height);
  }

  cornerOf(index) {
    const column = index % this.columns;
    return [ADDRESS_WIDTH + column * this.side, ((index - column) / this.columns) * this.side];
  }

  indexAt({ offsetX, offsetY }) {
    const column = Math.floor((offsetX - ADDRESS_WIDTH) / this.side);
    if (column < 0 || column >= this.columns) return -1;
    return Math.floor(offsetY / this.side) * this.columns + column;
  }

  drawAddresses(context, style) {
    const rowsPerLabel = Math.ceil((2 * TEXT_HEIGHT) / this.side);
    Object.assign(context, { font: style.font, fillStyle: style.color, textBaseline: "middle" });
    for (let i = 0; i < this.cells.length; i += rowsPerLabel * this.columns) {
      const { first } = this.cells[i] || this.cells[i + 1];
      const [, top] = this.cornerOf(i);
      context.fillText(addressOf(first), 0, top + Math.max(this.side, TEXT_HEIGHT) / 2);
    }
  }

  draw() {
    if (!this.cells.length) return;
    const heats = this.cells.map((cell) => (cell ? Math.abs(this.metric.value(cell)) : 0));
    const style = getComputedStyle(this.canvas);
    const { least, most, colourOf } = heatScale(heats, style);
    byId("heat-least").textContent = shortCount(Math.ceil(least));
    byId("heat-most").textContent = shortCount(Math.ceil(most));

    const context = this.layOut();
    const inner = this.side - (this.side > 12 ? 2 : 1);
    heats.forEach((heat, i) => {
      if (!this.cells[i]) return;
      context.fillStyle = colourOf(heat);
      context.fillRect(...this.cornerOf(i), inner, inner);
    });
    this.drawAddresses(context, style);
    this.placeCursor();
  }

  placeCursor() {
    const [left, top] = this.cornerOf(this.selected);
    const side = `${this.side}px`;
    place(byId("heat-cursor"), { left: `${left}px`, top: `${top}px`, width: side, height: side });
  }

  nameOf(cell) {
    if (this.pagesPerCell === 1) return `Page ${addressOf(cell.first)}`;
    return `Pages ${addressOf(cell.first)} to ${addressOf(cell.first + this.pagesPerCell - 1)}`;
  }

  // The most accessed first, within each page.
  sitesOf(cell) {
    return [...new Set(rankBy(cell.pages, accesses).flatMap((page) => page.sites))];
  }

  describe(cell) {
    return `${plural(cell.loads, "load")}, ${plural(cell.stores, "store")}`;
  }

  explain(event, cell) {
    if (!cell) {
      hideTooltip();
      return;
    }
    const [site] = this.sitesOf(cell);
    showTooltip(event, this.nameOf(cell), this.describe(cell), site && site.headline.shortName);
  }

  step(event) {
    const { columns } = this;
    const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    if (!move) return;
    event.preventDefault();
    const index = this.selected + move;
    this.select(this.cells[index] ? index : index + Math.sign(move));
    byId("heat-cursor").scrollIntoView({ block: "nearest" });
  }

  selectPage(number) {
    const first = number - (number % this.pagesPerCell);
    this.select(this.cells.findIndex((cell) => cell && cell.first === first));
  }

  select(index) {
    const cell = this.cells[index];
    if (!cell) return;
    this.selected = index;
    this.placeCursor();

    const sites = this.sitesOf(cell);
    const owners = sites.length ? `in blocks of ${plural(sites.length, "site")}`
      : "in memory from before the trace";
    fill(byId("heat-page"), [
      this.nameOf(cell), element("span.muted", ` ${this.describe(cell)}, ${owners}`),
    ]);
    showSites(byId("heat-sites"), sites, this.metric.value, HEAT_COLUMNS);
  }
}
