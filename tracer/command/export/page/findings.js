// Shows the sections of the findings. A new kind of section needs no code here.
/* global byId, element, fill, showTabs, count, profile, sectionsOf, changeOf, showTable, placeOf,
   stackList, stackBrowser */
/* exported showFindings, showRunFindings */

const CALLER_ROWS = 3;
const RUN_ROWS = 3;

function wordsOf(row) {
  const title = element(row.tone === "neutral" ? "span" : `span.${row.tone}`, row.title);
  const tag = row.isAligned ? "div.words.aligned" : "div.words";
  // Without a title, the remark begins a line of its own, so its joining mark goes.
  const remark = row.title ? row.remark : (row.remark || "").replace(/^[:;,] /, "");
  return (row.title || row.remark) && element(tag, title, remark);
}

// A detail with figures, such as a field, has a row of its own in the table.
const isPart = (detail) => detail.figures.length > 0;

// A detail without a stack is one more line of its row, as in the text.
function describeRow(row) {
  const missing = row.isCaller ? "(no further caller)" : "(no stack)";
  const code = row.path.length ? placeOf(row.path, row.isCaller)
    : row.stacked && element("div.place.muted", missing);
  const lines = row.details.filter((detail) => !detail.stacked && !isPart(detail)).map(wordsOf);
  return element("div.finding", code, wordsOf(row), ...lines);
}

function detailsOf(row) {
  return [
    row.sites.length ? stackBrowser(row.sites) : row.stacked && stackList(row.stacked),
    ...row.details.filter((detail) => detail.stacked && !isPart(detail)).flatMap((detail) => [
      element("h4", detail.title, detail.remark), stackList(detail.stacked),
    ]),
  ];
}

function showSection(parent, section, rows) {
  const figureColumn = ({ key, title }) => ({
    title,
    style: "number",
    cell: (row) => {
      const figure = row.figures.find((each) => each.key === key);
      return figure && changeOf(figure.value, figure.text);
    },
  });
  // The rows of a list have their figures in their titles.
  const figures = section.layout === "table" ? section.rows[0].figures.map(figureColumn) : [];
  const columns = [{ title: section.title, cell: describeRow }, ...figures];
  const parts = (row) => [
    ...row.callers.slice(0, CALLER_ROWS).map((caller) => ({ ...caller, isCaller: true })),
    ...row.details.filter(isPart).map((detail) => ({ ...detail, isAligned: true })),
  ];
  const opens = (row) => row.sites.length || [row, ...row.details].some((each) => each.stacked);
  showTable(parent, section.rows, { columns, rows, parts, opens, details: detailsOf });
  if (section.omitted) parent.append(element("p.muted", `… and ${count(section.omitted)} more`));
}

// Few rows show at first, so that the table of processes stays in sight.
function showRunFindings() {
  const tabs = profile.findings.map((section) => (
    { ...section, key: section.title, label: section.title }));
  byId("run-findings").hidden = !tabs.length;
  if (!tabs.length) return;
  showTabs(byId("run-tabs"), tabs, tabs[0], (tab) => showSection(byId("run-table"), tab, RUN_ROWS));
}

// A section that raises an alarm has a card of its own, whose first row is open. The others are
// tabs of one card.
function showFindings(process) {
  // The tree of holders says all that their section does.
  const sections = sectionsOf(process, "list", "table")
    .filter(({ kind }) => kind !== "holders" || !process.holders.length);
  fill(byId("alarms"), sections.filter((section) => section.alarming).map((section) => {
    const table = Object.assign(element("div"), { id: `${section.kind}-table` });
    showSection(table, section);
    table.querySelector(".row").click();
    return element("section.card", element("div.bar", element("h2", section.label)), table);
  }));
  const tabs = sections.filter((section) => !section.alarming);
  byId("findings").hidden = !tabs.length;
  if (!tabs.length) return;
  // Only --layout gives these two, so they are what its user came for.
  const first = tabs.find(({ kind }) => kind === "sharing" || kind === "fields") ||
    tabs.find((tab) => tab.notable && tab.rows[0].tone !== "unsure") || tabs[0];
  showTabs(byId("finding-tabs"), tabs, first, (tab) => {
    byId("finding-help").textContent = tab.help;
    showSection(byId("finding-table"), tab);
  });
}
