// Shows the sections of the findings. Nothing here knows a kind of section.
/* global byId, element, fill, showTabs, count, plural, sectionsOf, showTable, stackList,
   siteDetails */
/* exported showFindings */

// The callers on a row's path, from the `first` of its places.
const callersOf = (row, first) =>
  row.path.slice(first).map((place) => `← ${place.shortName} ${place.shortSource}`).join(" ");

function wordsOf(row) {
  const title = element(row.tone === "neutral" ? "span" : `span.${row.tone}`, row.title);
  return element("div.words", title, row.remark);
}

function placeOf(row) {
  const [place] = row.path;
  if (!place) return row.stacked && element("div.place.muted", "(no stack)");
  const result = element("div.place", element("span.name", place.shortName),
    element("span.source", place.shortSource), element("span.context", callersOf(row, 1)));
  return Object.assign(result, { title: `${place.name}\n${place.source}` });
}

function callerOf(caller) {
  const figures = caller.title || caller.figures.map((figure) => figure.text).join(" · ");
  return element("li", element("b", figures), " ", callersOf(caller, 0) || "(no further caller)");
}

function detailsOf(row) {
  const callers = row.callers.map(callerOf);
  if (row.omitted_callers) callers.push(element("li", `… and ${count(row.omitted_callers)} more`));
  const several = row.sites.length > 1;
  return [
    callers.length && element("ul.callers", ...callers),
    several && element("h4", `The largest of ${plural(row.sites.length, "stack")}`),
    ...(row.sites.length ? siteDetails(row.sites[0]) : [row.stacked && stackList(row.stacked)]),
    ...row.details.flatMap((detail) => [
      element("h4", detail.title, detail.remark), detail.stacked && stackList(detail.stacked),
    ]),
  ];
}

function showSection(parent, section) {
  const figureColumn = ({ title }, at) => ({
    title, style: "number", cell: (row) => (row.figures[at] ? row.figures[at].text : ""),
  });
  const what = (row) => element("div", placeOf(row), (row.title || row.remark) && wordsOf(row));
  const figures = section.rows[0].figures.map(figureColumn);
  const columns = [{ title: section.title, cell: what }, ...figures];
  showTable(parent, section.rows, { columns, details: detailsOf });
  if (section.omitted) parent.append(element("p.muted", `… and ${count(section.omitted)} more`));
}

// A section that raises an alarm has a card of its own. The others are tabs of one card.
function showFindings(process) {
  const sections = sectionsOf(process, "list", "table");
  fill(byId("alarms"), sections.filter((section) => section.alarming).map((section) => {
    const table = Object.assign(element("div"), { id: `${section.kind}-table` });
    showSection(table, section);
    return element("section.card", element("div.bar", element("h2", section.label)), table);
  }));
  const tabs = sections.filter((section) => !section.alarming);
  byId("findings").hidden = !tabs.length;
  if (!tabs.length) return;
  showTabs(byId("finding-tabs"), tabs, tabs.find((tab) => tab.notable) || tabs[0], (tab) => {
    byId("finding-help").textContent = tab.help;
    showSection(byId("finding-table"), tab);
  });
}
