// Shows one process at a time, beginning with the program that was run.
/* global byId, profile, showSummary, showProcesses, showTimeline, showFindings,
   showRunFindings, showHolders, showRss, FlameGraph, HeatMap */

const flameGraph = new FlameGraph();
const heatMap = new HeatMap();

const { processes } = profile;

function showProcess(process) {
  showSummary(process);
  showTimeline(process);
  showRss(process);
  showFindings(process);
  showHolders(process);
  flameGraph.show(process);
  heatMap.show(process);
}

// Both graphs depend on the page's width, and the heat map's canvas on its colours.
function redrawOnChange(main) {
  let width = main.clientWidth;
  new ResizeObserver(() => {
    if (main.clientWidth === width) return;
    width = main.clientWidth;
    requestAnimationFrame(() => [flameGraph, heatMap].forEach((graph) => graph.draw()));
  }).observe(main);
  window.matchMedia("(prefers-color-scheme: dark)").onchange = () => heatMap.draw();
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
