// Shows one process at a time, beginning with the program that was run.
/* global byId, profile, showSummary, showProcesses, showTimeline, showFindings,
   showRunFindings, showHolders, showRss, FlameGraph, HeatMap, HeatTimes */

const flameGraph = new FlameGraph();
const heatMap = new HeatMap();
const heatTimes = new HeatTimes((page) => heatMap.selectPage(page));

const { processes } = profile;

function showProcess(process) {
  showSummary(process);
  showTimeline(process);
  showRss(process);
  showFindings(process);
  showHolders(process);
  flameGraph.show(process);
  heatMap.show(process);
  heatTimes.show(process);
}

// The graphs depend on the page's width, and the canvases of heat on its colours.
function redrawOnChange(main) {
  let width = main.clientWidth;
  new ResizeObserver(() => {
    if (main.clientWidth === width) return;
    width = main.clientWidth;
    requestAnimationFrame(() => [flameGraph, heatMap, heatTimes].forEach((graph) => graph.draw()));
  }).observe(main);
  window.matchMedia("(prefers-color-scheme: dark)").onchange = () =>
    [heatMap, heatTimes].forEach((graph) => graph.draw());
}

byId("recorded").textContent = [profile.host, profile.date.toLocaleString()].join(" · ");
if (processes.length) {
  const main = Object.assign(document.querySelector("main"), { hidden: false });
  showRunFindings();
  showProcesses(processes, showProcess);
  redrawOnChange(main);
} else {
  byId("command").textContent = "The trace holds no process.";
}
