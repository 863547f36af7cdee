// The tree behind the flame graph. A box is a group of sites whose stacks begin with the same
// names. It is split into its children only when they are asked for, and only once.
/* global sum */
/* exported CallTree */

class CallTree {
  // `value` weighs a site. With `folded`, each run of library frames is one box.
  constructor(sites, { value, inverted, folded }) {
    Object.assign(this, { value, inverted, folded });
    this.root = this.boxOf(null, null, sites.filter(value));
  }

  stackOf(site) {
    return this.folded ? site.foldedStack : site.stack;
  }

  locationAt(site, depth) {
    const stack = this.stackOf(site);
    return stack[this.inverted ? depth : stack.length - 1 - depth];
  }

  // A box is as wide as all its sites' changes together, whether they grew or shrank.
  boxOf(parent, location, sites) {
    const weight = sum(sites, (site) => Math.abs(this.value(site)));
    const depth = parent ? parent.depth + 1 : 0;
    const value = sum(sites, this.value);
    return { parent, location, sites, depth, weight, value, offset: 0, children: null };
  }

  // The widest comes first. An `offset` is the weight to the left of a box, in the whole tree.
  childrenOf(parent) {
    if (parent.children) return parent.children;
    const groups = new Map();
    for (const site of parent.sites) {
      const location = this.locationAt(site, parent.depth);
      if (!location) continue;
      const group = groups.get(location.name);
      if (group) group.sites.push(site);
      else groups.set(location.name, { location, sites: [site] });
    }
    parent.children = [...groups.values()]
      .map(({ location, sites }) => this.boxOf(parent, location, sites))
      .sort((a, b) => b.weight - a.weight);
    let { offset } = parent;
    for (const child of parent.children) {
      child.offset = offset;
      offset += child.weight;
    }
    return parent.children;
  }

  childNamed(parent, name) {
    return this.childrenOf(parent).find((child) => child.location.name === name);
  }

  // The boxes from the root to `box`.
  static trailOf(box) {
    const trail = [];
    for (let at = box; at; at = at.parent) trail.push(at);
    return trail.reverse();
  }

  // The counterpart of a box of another tree, or its nearest ancestor that has one.
  counterpart(other) {
    let box = this.root;
    for (const { location } of CallTree.trailOf(other).slice(1)) {
      const next = this.childNamed(box, location.name);
      if (!next) break;
      box = next;
    }
    return box;
  }

  // The first box on a site's stack, from `box` down, that `test` accepts.
  firstOnStack(box, site, test) {
    let at = box;
    for (let location; !test(at) && (location = this.locationAt(site, at.depth));) {
      at = this.childNamed(at, location.name);
    }
    return at;
  }

  // The rows of boxes to draw: a row for each ancestor of `focus`, then it and those of its
  // descendants that weigh `least` or more.
  rowsAround(focus, least) {
    const rows = CallTree.trailOf(focus).map((box) => [box]);
    for (let row = [focus]; ;) {
      row = row.flatMap((box) => this.childrenOf(box).filter((child) => child.weight >= least));
      if (!row.length) return rows;
      rows.push(row);
    }
  }
}
