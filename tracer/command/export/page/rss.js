// The bars that divide the process's RSS among its uses, at the end and just after an attach.
/* global byId, element, fill, place, amountOf */
/* exported showRss */

const RSS_PARTS = {
  live: "Live blocks",
  free: "Free in malloc",
  mapped: "Own mappings",
  stacks: "Stacks",
  files: "Files",
  other: "Other",
};

function rssBar(label, parts, longest) {
  const pieces = Object.entries(RSS_PARTS).map(([key, name]) => {
    const piece = place(element(`span.rss-${key}`), { width: `${100 * parts[key] / longest}%` });
    return Object.assign(piece, { title: `${name}: ${amountOf(parts[key])}` });
  });
  return element("div.rss-row", element("span", `${label}: ${amountOf(parts.total)}`),
    element("div.rss-bar", ...pieces));
}

function showRss(process) {
  const { rss, rss_parts_at_start: start, older_heap_bytes: older } = process;
  byId("rss").hidden = !rss;
  if (!rss) return;
  const longest = Math.max(1, rss.total, start ? start.total : 0);
  const from = process.rss_at_start && `from ${amountOf(process.rss_at_start)} at the start`;
  const unseen = older && `${amountOf(older)} of the live part is heap that was not seen allocated`;
  byId("rss-remark").textContent = [from, unseen].filter(Boolean).join(" · ");
  fill(byId("rss-bars"), [
    start && rssBar("At the attach", start, longest),
    rssBar(process.end === "running" ? "Now" : "At the end", rss, longest),
  ]);
  fill(byId("rss-legend"), Object.entries(RSS_PARTS).map(([key, name]) =>
    element("li", element(`span.rss-${key}`), `${name} ${amountOf(rss[key])}`)));
}
