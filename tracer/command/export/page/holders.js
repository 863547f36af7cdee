// The tree of who holds the reachable blocks: each root, and beneath it the sites on the way.
/* global byId, element, fill, place, size, percent, plural, sum */
/* exported showHolders */

// A branch begins open if it has at least this share of all that is held.
const OPEN_SHARE = 0.25;

function linkHolders(holders) {
  const nodes = holders.map((holder) => ({ ...holder, children: [] }));
  nodes.forEach((node) => nodes[node.parent]?.children.push(node));
  nodes.forEach((node) => node.children.sort((a, b) => b.bytes - a.bytes));
  return nodes.filter((node) => node.kind);
}

function describeHolder(node) {
  if (!node.kind) return node.blocks ? `${size(node.own)} in ${plural(node.blocks, "block")}` : "";
  const shared = node.bytes - node.retained;
  return `${node.kind}, retains ${size(node.retained)}${shared ? `, shares ${size(shared)}` : ""}`;
}

function holderBranch(node, whole) {
  const line = element(
    node.children.length ? "summary.holder" : "div.holder.leaf",
    element("b.holder-size", size(node.bytes)),
    element("span.holder-share", place(element("i"), { width: `${(100 * node.bytes) / whole}%` })),
    element("span.name", node.label),
    element("span.muted", describeHolder(node)),
  );
  line.title = `${percent(node.bytes, whole)} of all that is held`;
  if (!node.children.length) return line;
  const branch = element("details", line);
  const unfold = () => {
    if (branch.children.length > 1) return;
    const children = node.children.map((child) => holderBranch(child, whole));
    branch.append(fill(element("div.held"), children));
  };
  branch.ontoggle = unfold;
  branch.open = node.bytes >= whole * OPEN_SHARE;
  if (branch.open) unfold();
  return branch;
}

function showHolders(process) {
  const roots = linkHolders(process.holders);
  const whole = sum(roots, (root) => root.bytes);
  byId("holders").hidden = !roots.length;
  fill(byId("holder-tree"), roots.map((root) => holderBranch(root, whole)));
}
