// The tables of leaks and of other blocks worth a look, and of misuse.
/* global byId, element, showTabs, count, size, rankBy, profile, amountOf, countOf, leaked,
   whyNoAccesses, whyNoLeaks, showTable, showSites, numberColumn, placeColumn, stackList,
   threadLabel */
/* exported showFindings, showMisuse */

const bytesColumn = (title, field) => numberColumn(title, (site) => site[field], amountOf);
const countColumn = (title, field) => numberColumn(title, (site) => site[field], countOf);
const leakingBlocks = (site) => site.lostBlocks + site.indirectBlocks + site.possibleBlocks;
const isUntouched = (site) => site.watched && !site.loads && !site.stores;

// The threads that have a share in `field`. A difference has none, and so no such column.
function threadsColumn(field) {
  if (profile.base) return null;
  const cell = (site) => {
    const labels = rankBy(site.threads, (thread) => thread[field])
      .map((thread) => threadLabel(thread.name, thread.tid));
    return Object.assign(element("span", labels.join(", ")), { title: labels.join("\n") });
  };
  return { title: "Threads", style: "threads", cell };
}

// `rank` orders the sites, and leaves out those for which it is 0.
function findingTabs(process) {
  const notCompared = profile.base && "This is not compared between runs.";
  return [{
    label: "Leaked",
    unavailable: whyNoLeaks(process),
    help: "Lost: no pointer to the block is left. Indirect: only lost blocks point to it. " +
      "Possible: pointers lead only into its middle.",
    // Certain leaks come before possible ones. Blocks of size 0 leak too.
    rank: (site) => leaked(site) || site.possible / 2 ** 53 || leakingBlocks(site) / 2 ** 106,
    columns: [
      threadsColumn("leakedBlocks"), numberColumn("Blocks", leakingBlocks, countOf),
      bytesColumn("Lost", "lost"), bytesColumn("Indirect", "indirect"),
      bytesColumn("Possible", "possible"),
    ],
  }, {
    label: "Growing",
    unavailable: notCompared,
    help: "Sites whose live bytes rose steadily to the end.",
    rank: (site) => site.growth,
    columns: [
      threadsColumn("live"), bytesColumn("Not freed", "live"), bytesColumn("Per second", "growth"),
    ],
  }, {
    label: "Not freed",
    help: "Blocks that were live at the end, leaked or not.",
    rank: (site) => site.live,
    columns: [
      threadsColumn("live"), countColumn("Blocks", "liveBlocks"), bytesColumn("Bytes", "live"),
    ],
  }, {
    label: "Never touched",
    unavailable: whyNoAccesses(process) || notCompared ||
      (process.lacksCheck && "The counts may be incomplete."),
    help: "Sites whose blocks no instruction of the program read or wrote. The kernel may have.",
    rank: (site) => isUntouched(site) && site.allocated,
    columns: [countColumn("Allocations", "allocations"), bytesColumn("Bytes", "allocated")],
  }, {
    label: "Pinning pages",
    unavailable: notCompared,
    help: "Sites whose few small blocks keep nearly empty pages in use.",
    rank: (site) => site.pinnedPages,
    columns: [bytesColumn("Not freed", "live"), countColumn("Pages", "pinnedPages")],
  }];
}

function showFindings(process) {
  const tabs = findingTabs(process);
  for (const tab of tabs) {
    tab.sites = tab.unavailable ? [] : rankBy(process.sites, tab.rank);
    tab.unavailable = tab.unavailable || (tab.sites.length ? "" : "None was seen.");
  }
  const first = tabs.find((tab) => !tab.unavailable);
  byId("findings").hidden = !first;
  if (!first) return;
  showTabs(byId("finding-tabs"), tabs, first, (tab) => {
    byId("finding-help").textContent = tab.help;
    showSites(byId("finding-table"), tab.sites, tab.columns.filter(Boolean));
  });
}

// In the order of `enum misuse_kind`.
const MISUSES = [
  () => "Double free",
  (misuse) => `Free ${size(misuse.offset)} into a block of ${size(misuse.size)}`,
  (misuse) => `${misuse.allocation.allocator} freed by ${misuse.call.allocator}`,
];

function misuseDetails(misuse) {
  const stack = (title, call) => (call ? [element("h4", title), stackList(call)] : []);
  const outcome = misuse.fatal ? ", which killed the process" : "";
  return [
    ...stack(`The call on ${misuse.pointer}${outcome}`, misuse.call),
    ...stack("First freed", misuse.firstFree),
    ...stack("Allocated", misuse.allocation),
  ];
}

function showMisuse(process) {
  byId("misuse").hidden = !process.misuses.length;
  const columns = [
    placeColumn("Called at", (misuse) => misuse.call),
    { title: "Error", style: "error", cell: (misuse) => MISUSES[misuse.kind](misuse) },
    { title: "Thread", style: "threads", cell: (misuse) => threadLabel(misuse.thread, misuse.tid) },
    numberColumn("Times", (misuse) => misuse.count, count),
  ];
  showTable(byId("misuse-table"), process.misuses, { columns, details: misuseDetails });
}
