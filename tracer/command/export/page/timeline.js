// Live bytes over time. Each span is drawn at its most, so that no brief peak is missed.
/* global byId, element, fill, place, size, duration */
/* exported showTimeline, ticks, timeStep */

// The most steps on each axis.
const LEVELS = 5;
const MOMENTS = 6;
const KEY_STEP = 4; // In samples, of which there are a few hundred.

// 1, 2, 5, 10, 20... of some unit, in nanoseconds. Long runs count in minutes.
function timeStep(span) {
  const MINUTE = 60e9;
  for (let power = span > 3 * MINUTE ? MINUTE : 1e4; ; power *= 10) {
    const factor = [1, 2, 5].find((each) => each * power * MOMENTS >= span);
    if (factor) return factor * power;
  }
}

function ticks(step, most) {
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, i) => i * step);
}

function showTimeline(process) {
  const samples = process.timeline;
  byId("timeline").hidden = !samples.some((sample) => sample.peak);
  if (byId("timeline").hidden) return;

  const highest = samples.reduce((best, sample) => (sample.peak > best.peak ? sample : best));
  const most = Math.max(highest.peak, 1);
  const byteStep = 2 ** Math.max(0, Math.ceil(Math.log2(most / LEVELS)));
  const top = Math.ceil(most / byteStep) * byteStep;
  const span = Math.max(samples[samples.length - 1].time - process.startTime, 1);
  const x = (sample) => (100 * (sample.time - process.startTime)) / span;
  const y = (sample) => 100 - (100 * sample.peak) / top;

  const line = `M0,100 ${samples.map((sample) => `L${x(sample)},${y(sample)}`).join(" ")}`;
  byId("timeline-line").setAttribute("d", line);
  byId("timeline-area").setAttribute("d", `${line} V100 Z`);
  const label = (quantity) => element("span", quantity.replace(/\.0+ /, " "));
  fill(byId("timeline-axes"), [
    ...ticks(byteStep, top).map((bytes) =>
      place(element("div.level", label(size(bytes))), { bottom: `${(100 * bytes) / top}%` })),
    ...ticks(timeStep(span), span).map((time) =>
      place(element("div.moment", label(duration(time))), { left: `${(100 * time) / span}%` })),
  ]);

  const mark = (sample, reading) => {
    place(byId("timeline-marker"), { left: `${x(sample)}%`, top: `${y(sample)}%` });
    byId("timeline-reading").textContent = reading;
  };
  let current = highest;
  const read = (sample) => {
    current = sample;
    mark(sample, `${size(sample.peak)} at ${duration(sample.time - process.startTime)}`);
  };
  const plot = byId("timeline-plot");
  plot.onpointermove = (event) => {
    const { left, width } = plot.getBoundingClientRect();
    const position = (100 * (event.clientX - left)) / width;
    read(samples.find((each) => x(each) >= position) || samples[samples.length - 1]);
  };
  plot.onkeydown = (event) => {
    const step = { ArrowLeft: -KEY_STEP, ArrowRight: KEY_STEP }[event.key];
    if (step) read(samples[samples.indexOf(current) + step] || current);
  };
  plot.onpointerleave = () => mark(highest, `peak ${size(highest.peak)}`);
  plot.onpointerleave();
}
