// Numbers as the text report writes them.
/* exported count, shortCount, size, duration, percent, plural, sum, rankBy */

const GROUPED = new Intl.NumberFormat("en");
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

function count(value) {
  return GROUPED.format(value);
}

function shortCount(value) {
  return Math.abs(value) < 1e7 ? count(value) : COMPACT.format(value);
}

function threeDigits(value) {
  const magnitude = Math.abs(value);
  return value.toFixed(Number(magnitude < 99.95) + Number(magnitude < 9.995));
}

function size(bytes) {
  if (Math.abs(bytes) < 1024) return `${Math.round(bytes)} B`;
  let value = bytes / 1024;
  let unit = 0;
  for (; Math.abs(value) >= 1023.5; unit++) value /= 1024;
  return `${threeDigits(value)} ${"KMGTPE"[unit]}iB`;
}

function duration(nanoseconds) {
  const seconds = nanoseconds / 1e9;
  if (nanoseconds > 0 && nanoseconds < 1e5) return `${threeDigits(nanoseconds / 1e3)} µs`;
  if (seconds < 1) return `${threeDigits(seconds * 1000)} ms`;
  if (seconds < 120) return `${threeDigits(seconds)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  return share > 0 && share < 0.05 ? "<0.1%" : `${share.toFixed(1)}%`;
}

function plural(value, noun, write = count) {
  return `${write(value)} ${noun}${Math.abs(value) === 1 ? "" : "s"}`;
}

function sum(items, value) {
  return items.reduce((total, item) => total + value(item), 0);
}

// The items whose value is not 0, the farthest from 0 first: differences may be negative.
function rankBy(items, value) {
  return items.filter(value).sort((a, b) => Math.abs(value(b)) - Math.abs(value(a)));
}
