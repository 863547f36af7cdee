// Heat over time. Time runs to the right, and the accessed pages run down in order of address.
/* global byId, showTooltip, hideTooltip, shortCount, size, duration, ticks, timeStep,
   addressOf, heatScale, sizeCanvas, PAGE_SIZE, ADDRESS_WIDTH, TEXT_HEIGHT */
/* exported HeatTimes */

const TIMES_HEIGHT = 192;
const AXIS_HEIGHT = 20;
const TALLEST_BAND = 24;

class HeatTimes {
  // `choosePage` gets the number of the first page of a band that is clicked.
  constructor(choosePage) {
    this.canvas = byId("heat-times");
    this.canvas.onpointermove = (event) => this.explain(event);
    this.canvas.onpointerleave = hideTooltip;
    this.canvas.onclick = (event) => {
      const { band } = this.cellAt(event);
      if (this.bands[band]) choosePage(this.bands[band][0]);
    };
  }

  show({ bands, spans, startTime }) {
    this.bands = bands;
    this.spans = spans.map(([time, pages, ...heats], i) => (
      { start: i ? spans[i - 1][0] - startTime : 0, end: time - startTime, pages, heats }));
    byId("heat-over-time").hidden = spans.length < 2 || !bands.length;
    this.draw();
  }

  leftOf(time) {
    return ADDRESS_WIDTH + (this.room * time) / Math.max(this.spans[this.spans.length - 1].end, 1);
  }

  cellAt({ offsetX, offsetY }) {
    const span = offsetX >= ADDRESS_WIDTH &&
      this.spans.find(({ end }) => offsetX <= this.leftOf(end));
    return { span, band: Math.floor(offsetY / this.bandHeight) };
  }

  explain(event) {
    const { span, band } = this.cellAt(event);
    if (!span || !this.bands[band]) {
      hideTooltip();
      return;
    }
    showTooltip(event, `${duration(span.start)} to ${duration(span.end)}`,
      `${shortCount(span.heats[band])} accesses in ${this.bands[band].map(addressOf).join(" to ")}`,
      `Working set: ${size(span.pages * PAGE_SIZE)}`);
  }

  drawAxes(context, style, height) {
    Object.assign(context, { font: style.font, fillStyle: style.color, textBaseline: "top" });
    const bandsPerLabel = Math.ceil((2 * TEXT_HEIGHT) / this.bandHeight);
    for (let i = 0; i < this.bands.length; i += bandsPerLabel) {
      context.fillText(addressOf(this.bands[i][0]), 0, i * this.bandHeight);
    }
    const { end } = this.spans[this.spans.length - 1];
    let free = 0;
    for (const time of ticks(timeStep(end), end)) {
      const [label, left] = [time ? duration(time) : "0", this.leftOf(time)];
      const right = left + context.measureText(label).width;
      if (left < free || right > ADDRESS_WIDTH + this.room) continue;
      context.fillText(label, left, height + TEXT_HEIGHT / 2);
      free = right + TEXT_HEIGHT;
    }
  }

  draw() {
    if (byId("heat-over-time").hidden) return;
    const width = byId("heat-over-time").clientWidth;
    this.room = Math.max(width - ADDRESS_WIDTH, 1);
    this.bandHeight = Math.min(TALLEST_BAND, Math.floor(TIMES_HEIGHT / this.bands.length));
    const height = this.bandHeight * this.bands.length;
    const context = sizeCanvas(this.canvas, width, height + AXIS_HEIGHT);
    const style = getComputedStyle(this.canvas);

    // Spans differ in length, so the colours follow the heat per unit of time.
    const rates = this.spans.map(({ start, end, heats }) =>
      heats.map((heat) => heat / Math.max(end - start, 1)));
    const { colourOf } = heatScale(rates.flat(), style);
    this.spans.forEach(({ start, end }, i) => rates[i].forEach((rate, band) => {
      const [left, right] = [start, end].map((time) => Math.round(this.leftOf(time)));
      context.fillStyle = colourOf(rate);
      context.fillRect(left, band * this.bandHeight, right - left, this.bandHeight);
    }));
    this.drawAxes(context, style, height);
  }
}
