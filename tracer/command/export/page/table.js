// Tables that show their first rows, and rows that open to show a stack.
/* global element, fill, count, plural, rankBy, amountOf, countOf */
/* exported showTable, showSites, numberColumn, siteDetails, stackList */

const MORE_ROWS = 50;
const CALLERS_SHOWN = 4;

function cellOf(tag, column, content) {
  return element(column.style ? `${tag}.${column.style}` : tag, content);
}

function toggleDetails(row, item, { columns, details }) {
  const open = row.getAttribute("aria-expanded") === "true";
  row.setAttribute("aria-expanded", !open);
  if (open) {
    row.nextSibling.remove();
  } else {
    const cell = Object.assign(element("td", ...details(item)), { colSpan: columns.length });
    row.after(element("tr.details", cell));
  }
}

function chooseRow(row, item, { choose }) {
  for (const each of row.parentNode.children) each.setAttribute("aria-current", each === row);
  choose(item);
}

function rowOf(item, table) {
  const cells = table.columns.map((column) => cellOf("td", column, column.cell(item)));
  const row = Object.assign(element("tr.row", ...cells), {
    tabIndex: 0,
    onclick: () => (table.choose ? chooseRow : toggleDetails)(row, item, table),
    onkeydown: (event) => {
      if (event.key === "Enter") row.click();
    },
  });
  if (!table.choose) row.setAttribute("aria-expanded", false);
  return row;
}

// A column has a `title`, a function `cell` and perhaps a `style`. A click on a row calls `choose`
// if there is one, as happens to the first row at once. Otherwise it opens the row's `details`.
function showTable(parent, items, table) {
  if (!items.length) {
    fill(parent, []);
    return;
  }
  const head = element("tr", ...table.columns.map((column) => cellOf("th", column, column.title)));
  const body = element("tbody");
  const more = element("button.more");
  let shown = 0;
  const extend = (rows) => {
    items.slice(shown, shown + rows).forEach((item) => body.append(rowOf(item, table)));
    shown += rows;
    more.hidden = shown >= items.length;
    more.textContent = `Show more (${count(items.length - shown)} left)`;
  };
  more.onclick = () => extend(MORE_ROWS);
  extend(table.rows || 5);
  fill(parent, [element("table", element("thead", head), body), more]);
  if (table.choose) body.firstChild.click();
}

function numberColumn(title, value, write) {
  const cell = (item) => (value(item) ? write(value(item)) : element("span.faint", "–"));
  return { title, style: "number", cell };
}

// Every stack ends in the C library's start-up code, which tells the reader nothing.
const START_UP = /^(__libc_start|_start$|start_thread$)/;

// What tells apart the stacks that share a headline: the wrapper that it calls, and its callers.
function contextOf({ stack, headline }) {
  const at = stack.indexOf(headline);
  const names = stack.slice(at + 1, at + CALLERS_SHOWN + 1).map((location) => location.shortName);
  const startUp = names.findIndex((name) => START_UP.test(name));
  const callers = startUp < 0 ? names : names.slice(0, startUp);
  return [at > 0 ? `via ${stack[at - 1].shortName}` : "", ...callers].join(" ← ");
}

// Names a row by the headline of its stack.
function placeColumn(title) {
  const cell = (item) => {
    const { name, shortName, source, shortSource } = item.headline;
    const place = element("div.place", element("span.name", shortName),
      element("span.source", shortSource), element("span.context", contextOf(item)));
    return Object.assign(place, { title: `${name}\n${source}` });
  };
  return { title, cell };
}

function stackList(stacked) {
  const frames = stacked.stack.map((location) =>
    element(location === stacked.headline ? "li.headline" : "li",
      element("span.name", location.name), " ",
      element("span.source", location.source, location.inlined && " (inlined)")));
  return fill(element("ol.stack"), [
    stacked.allocator && element("li.muted", stacked.allocator),
    ...frames,
    stacked.truncated && element("li.muted", "… the rest of this stack is unknown"),
  ]);
}

const threadLabel = (name, tid) => `${name} (${tid})`;

function siteDetails(site) {
  const facts = [
    `${plural(site.allocations, "allocation", countOf)}, ${amountOf(site.bytes_allocated)} in all`,
    `${amountOf(site.peak_bytes)} at the peak`,
    `${amountOf(site.live_bytes)} in ${plural(site.live_blocks, "block", countOf)} not freed`,
    site.watched && `${plural(site.loads, "load", countOf)}, ` +
      plural(site.stores, "store", countOf),
  ];
  const threads = rankBy(site.threads, (thread) => thread.allocations).map((thread) =>
    `${threadLabel(thread.name, thread.tid)} × ${countOf(thread.allocations)}`);
  return [
    element("p", facts.filter(Boolean).join(" · ")),
    threads.length && element("p.threads", `Allocated by ${threads.join(", ")}`),
    stackList(site),
  ];
}

function showSites(parent, sites, columns) {
  const all = [placeColumn("Allocated at"), ...columns];
  showTable(parent, sites, { columns: all, details: siteDetails });
}
