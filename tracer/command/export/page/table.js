// Tables that show their first rows, and whose rows open or can be chosen.
/* global element, fill, count, changeOf */
/* exported showTable, numberColumn, changeColumn */

const FIRST_ROWS = 5;
const MORE_ROWS = 50;

// In a narrow window there are no headings, and each figure shows its column's title.
function cellOf(tag, column, content) {
  const cell = element(column.style ? `${tag}.${column.style}` : tag, content);
  if (column.style === "number" && content) cell.dataset.title = column.title;
  return cell;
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

function pressOnRow(event) {
  const row = event.currentTarget;
  const rows = [...row.parentNode.children].filter((each) => each.tabIndex === 0);
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  const next = step && rows[rows.indexOf(row) + step];
  if (next) next.focus();
  else if (event.key === "Enter" || event.key === " ") row.click();
  else return;
  event.preventDefault();
}

function rowOf(item, table, selector) {
  const cells = table.columns.map((column) => cellOf("td", column, column.cell(item)));
  if (table.opens && !table.opens(item)) return element(selector, ...cells);
  const row = Object.assign(element(selector, ...cells), {
    tabIndex: 0,
    onclick: () => (table.choose ? chooseRow : toggleDetails)(row, item, table),
    onkeydown: pressOnRow,
  });
  if (table.choose) row.setAttribute("aria-current", item === table.chosen);
  else row.setAttribute("aria-expanded", false);
  return row;
}

// A column has a `title`, a function `cell` and perhaps a `style`. A click on a row calls `choose`
// if there is one, and `chosen` is the item that is chosen at first. Otherwise a click opens the
// row's `details`, unless `opens` denies that it has any. An item's `parts` are listed beneath it.
function showTable(parent, items, table) {
  if (!items.length) {
    fill(parent, []);
    return;
  }
  const head = element("tr", ...table.columns.map((column) => cellOf("th", column, column.title)));
  const titled = table.columns.length > 1;
  const body = element("tbody");
  const more = element("button.more");
  let shown = 0;
  const extend = (rows) => {
    const added = items.slice(shown, shown + rows).map((item) => {
      const row = body.appendChild(rowOf(item, table, "tr.row"));
      const parts = table.parts ? table.parts(item) : [];
      body.append(...parts.map((part) => rowOf(part, table, "tr.row.part")));
      return row;
    });
    shown += rows;
    more.hidden = shown >= items.length;
    more.textContent = `Show more (${count(items.length - shown)} left)`;
    return added[0];
  };
  more.onclick = () => extend(MORE_ROWS).focus({ preventScroll: true });
  extend(Math.max(table.rows || FIRST_ROWS, items.indexOf(table.chosen) + 1));
  fill(parent, [element("table", titled && element("thead", head), body), more]);
}

function numberColumn(title, value, write) {
  const cell = (item) => (value(item) ? write(value(item)) : element("span.muted", "–"));
  return { title, style: "number", cell };
}

// In a difference, its figures are coloured by their sign.
function changeColumn(title, value, write) {
  return numberColumn(title, value, (number) => changeOf(number, write(number)));
}
