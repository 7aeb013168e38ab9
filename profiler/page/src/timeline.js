// The timeline: how much was sampled when, and the range that the other views show.

import { rangeOf } from "./address.js";
import { blankContext, element, typedElement } from "./dom.js";
import { formatAmount, formatClock, formatOffset, formatRounded } from "./format.js";
import { themeColour, toneColour } from "./palette.js";
import { RangePicker, drawPicked, nearest } from "./picker.js";

/**
 * @import { Settings } from "./address.js"
 * @import { Profile, Span } from "./profile.js"
 * @import { Totals } from "./selection.js"
 */

const AXIS_HEIGHT = 18;
const TICK_SPACING = 80;
const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600];
/** A recording of this many seconds is read by the clock, rather than from its start. */
const CLOCK_FROM = 600;

export class Timeline {
  /**
   * @param {Profile} profile
   * @param {() => void} onChange
   */
  constructor(
    { slices, seconds, unit, isLevel, start: startsAt, changes, waits, latencies },
    onChange,
  ) {
    this.slices = slices;
    this.unit = unit;
    this.isLevel = isLevel;
    this.seconds = slices.reduce((last, { end }) => Math.max(last, end), seconds);
    this.isShown =
      !changes && slices.some(({ start, end }) => end > start && end - start < 0.9 * this.seconds);
    /** A wait's waker and its call's length are known only at its end, so all of it counts there. */
    this.hasWholeWaits = waits && (latencies || waits.waker.some((waker) => waker !== null));
    this.columns = withGaps(slices, this.seconds);
    /** When the recording started, in seconds since the epoch, if times are shown by the clock. */
    this.clock = startsAt && this.seconds >= CLOCK_FROM ? Date.parse(startsAt) / 1000 : null;
    this.canvas = typedElement("timeline", HTMLCanvasElement);
    this.picker = new RangePicker(this.canvas, {
      last: () => this.columns.length - 1,
      under: (event) => this.columnUnder(event),
      onChange,
    });
    /** @type {Totals | null} */
    this.totals = null;

    element("clear-range").addEventListener("click", () => {
      this.picker.clear();
      this.canvas.focus();
    });
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }

  /** @returns {Span | null} */
  get range() {
    const { ends } = this.picker;
    if (!ends) return null;
    const [a, b] = ends.map((column) => this.columns[column]);
    return { start: Math.min(a.start, b.start), end: Math.max(a.end, b.end) };
  }

  /** @returns {Settings} */
  get settings() {
    const { range } = this;
    return { range: range ? [range.start, range.end].map((it) => +it.toFixed(4)).join("-") : "" };
  }

  /** @param {Settings} settings */
  restore({ range }) {
    const times = this.isShown ? rangeOf(range) : null;
    const starts = this.columns.map(({ start }) => start);
    const ends = this.columns.map(({ end }) => end);
    this.picker.restore(times && [nearest(starts, times[0]), nearest(ends, times[1])]);
  }

  /** @param {PointerEvent} event */
  columnUnder(event) {
    const time = (event.offsetX / this.canvas.clientWidth) * this.seconds;
    const column = this.columns.findIndex(({ end }) => end > time);
    return column < 0 ? this.columns.length - 1 : column;
  }

  /** @param {number} time */
  label(time) {
    return this.clock === null ? formatOffset(time) : formatClock(this.clock + time);
  }

  /** @param {Totals} totals */
  show(totals) {
    this.totals = totals;
    const { range } = this;
    element("clear-range").hidden = !range;
    element("range").textContent = range
      ? `Showing ${this.isLevel ? "what each stack gained from " : ""}${this.label(range.start)} to ${this.label(range.end)}`
      : "Drag to select a time range";
    this.draw();
  }

  /** @param {number} time */
  xOf(time) {
    return Math.round((time / this.seconds) * this.canvas.clientWidth);
  }

  /**
   * The value per second at each pixel. Slices differ in length, and can share a pixel.
   * @param {Float64Array} bySlice
   */
  rates(bySlice) {
    const rates = new Float64Array(this.canvas.clientWidth);
    const secondsPerPixel = this.seconds / rates.length;
    this.slices.forEach(({ start, end }, slice) => {
      const [left, right] = [start, end].map((time) => time / secondsPerPixel);
      for (let x = Math.floor(left); x < Math.min(right, rates.length) && end > start; x++) {
        rates[x] += (bySlice[slice] / (end - start)) * (Math.min(right, x + 1) - Math.max(left, x));
      }
    });
    return rates;
  }

  /**
   * What is held at each pixel, given its change in each slice.
   * @param {Float64Array} bySlice
   */
  levels(bySlice) {
    const secondsPerPixel = this.seconds / this.canvas.clientWidth;
    let level = 0;
    // Rounding leaves a trace of what has all been freed.
    return this.rates(bySlice).map((rate) =>
      Math.max(0, Math.round((level += rate * secondsPerPixel))),
    );
  }

  draw() {
    if (!this.canvas.clientWidth || !this.totals) return;
    const context = blankContext(this.canvas);
    const [width, height] = [this.canvas.clientWidth, this.canvas.clientHeight - AXIS_HEIGHT];
    const { all, offCpu, matched } = this.totals.bySlice;
    /** @param {Float64Array} bySlice */
    const heights = (bySlice) => (this.isLevel ? this.levels(bySlice) : this.rates(bySlice));
    const peak = heights(all).reduce((most, rate) => Math.max(most, rate), 0);
    context.fillStyle = themeColour("panel");
    context.fillRect(0, 0, width, height);
    /** @type {[Float64Array, string][]} */
    const layers = [
      [all, toneColour("user")],
      [offCpu, toneColour("offCpu")],
      [matched, toneColour("match")],
    ];
    for (const [bySlice, colour] of layers) {
      context.fillStyle = colour;
      heights(bySlice).forEach((rate, x) => {
        if (rate) context.fillRect(x, height, 1, -Math.max(1, (rate / peak) * (height - 4)));
      });
    }
    if (this.slices.length < width / 16 && !this.isLevel) {
      context.fillStyle = themeColour("panel");
      for (const { end } of this.slices) context.fillRect(this.xOf(end), 0, 1, height);
    }
    const { range } = this;
    if (range) drawPicked(context, this.xOf(range.start), this.xOf(range.end), height);
    this.drawAxis(context, width, height);
    element("timeline-peak").textContent = this.describePeak(peak);
  }

  /** @param {number} rate */
  describePeak(rate) {
    if (this.hasWholeWaits) return "a wait counts where it ends";
    if (this.isLevel) return `peak ${formatAmount(rate, this.unit)} held`;
    if (this.unit === "bytes") return `peak ${formatAmount(rate, this.unit)} per second`;
    if (this.unit === "nanoseconds") return `peak ${formatRounded(rate / 1e9)} threads`;
    return `peak ${formatRounded(rate)} ${this.unit} per second`;
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} width
   * @param {number} height
   */
  drawAxis(context, width, height) {
    const least = (this.seconds / width) * TICK_SPACING;
    const step = TICK_SECONDS.find((each) => each >= least) ?? Math.ceil(least / 86400) * 86400;
    context.fillStyle = themeColour("muted");
    context.font = "11px system-ui, sans-serif";
    // Ticks of the clock fall on round times of day.
    const zone = new Date((this.clock ?? 0) * 1000).getTimezoneOffset() * 60;
    const first = this.clock === null ? 0 : (step - ((this.clock - zone) % step)) % step;
    for (let tick = 0; this.xOf(first + tick * step) < width - TICK_SPACING / 2; tick++) {
      const time = first + tick * step;
      context.fillRect(this.xOf(time), height, 1, 5);
      context.fillText(this.label(time), this.xOf(time) + 4, height + 10);
    }
  }
}

/**
 * Adds a span for each stretch with no samples, so that a drag which ends there takes no more.
 * @param {Span[]} slices
 * @param {number} seconds
 */
function withGaps(slices, seconds) {
  const columns = [];
  let reached = 0;
  for (const slice of [...slices, { start: seconds, end: seconds }]) {
    if (slice.start - reached > seconds / 1000) columns.push({ start: reached, end: slice.start });
    columns.push(slice);
    reached = Math.max(reached, slice.end);
  }
  return columns.slice(0, -1);
}
