// Building the page. Strings only ever become text nodes, so names from the target stay plain text.
/* global recall, remember */
/* exported byId, element, fill, place, showTabs, showTooltip, hideTooltip */

function byId(id) {
  return document.getElementById(id);
}

// element("td.number", "12"). Children that are false or null are left out.
function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const result = document.createElement(tag);
  result.classList.add(...classes);
  result.append(...children.filter(Boolean));
  return result;
}

// Takes an array, which may be longer than a call's list of arguments.
function fill(parent, children) {
  parent.replaceChildren();
  children.filter(Boolean).forEach((child) => parent.append(child));
  return parent;
}

function place(target, style) {
  Object.assign(target.style, style);
  return target;
}

// A tab has a `key`, a `label`, and if it cannot be chosen, the reason in `unavailable`. Calls
// `choose` at once with the tab that the reader chose last, or else with `first`.
function showTabs(parent, tabs, first, choose) {
  const select = (chosen) => {
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", tabs[i] === chosen));
    choose(chosen);
  };
  const buttons = tabs.map((tab) =>
    Object.assign(element("button", tab.label), {
      disabled: Boolean(tab.unavailable),
      title: tab.unavailable || "",
      onclick: () => {
        remember(parent.id, tab.key);
        select(tab);
      },
    }));
  fill(parent, buttons);
  select(tabs.find((tab) => tab.key === recall(parent.id) && !tab.unavailable) || first);
}

function showTooltip(event, title, ...lines) {
  const GAP = 14;
  const tooltip = byId("tooltip");
  fill(tooltip, [element("div.name", title), ...lines.map((line) => element("div.muted", line))]);
  tooltip.hidden = false;
  const { clientWidth, clientHeight } = document.documentElement;
  const left = Math.min(event.clientX + GAP, clientWidth - tooltip.offsetWidth - GAP);
  const below = event.clientY + GAP;
  const fits = below + tooltip.offsetHeight < clientHeight;
  const top = fits ? below : event.clientY - GAP - tooltip.offsetHeight;
  place(tooltip, { left: `${Math.max(0, left)}px`, top: `${top}px` });
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}
