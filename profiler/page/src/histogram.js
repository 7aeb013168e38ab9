// The histogram of the calls' lengths, and the calls that the other views show.

import { rangeOf } from "./address.js";
import { compareCalls } from "./comparison.js";
import { blankContext, element, typedElement } from "./dom.js";
import { formatAmount, formatCount } from "./format.js";
import { themeColour, toneColour } from "./palette.js";
import { RangePicker, drawPicked, nearest } from "./picker.js";

/**
 * @import { Settings } from "./address.js"
 * @import { Comparison } from "./comparison.js"
 * @import { Latencies, Profile } from "./profile.js"
 *
 * @typedef {{first: number, last: number}} Buckets Both ends are included.
 */

const LABELS_HEIGHT = 18;
const LABEL_SPACING = 90;
const MARGIN_BUCKETS = 2;

export class Histogram {
  /**
   * @param {Profile} profile
   * @param {Latencies} latencies
   * @param {() => void} onChange
   */
  constructor(profile, latencies, onChange) {
    this.profile = profile;
    this.latencies = latencies;
    this.canvas = typedElement("histogram", HTMLCanvasElement);
    this.list = typedElement("call", HTMLSelectElement);
    this.button = typedElement("compare", HTMLButtonElement);
    this.isComparing = false;
    for (const { name } of latencies.histograms) this.list.add(new Option(name));
    this.axis = this.fitAxis();
    this.picker = new RangePicker(this.canvas, {
      last: () => this.axis.last - this.axis.first,
      under: (event) => Math.floor(event.offsetX / this.barWidth),
      onChange,
    });

    element("calls-panel").hidden = false;
    this.list.addEventListener("change", () => {
      this.axis = this.fitAxis();
      this.picker.clear();
    });
    this.button.addEventListener("click", () => {
      this.isComparing = !this.isComparing;
      onChange();
    });
    element("clear-calls").addEventListener("click", () => {
      this.clear();
      this.canvas.focus();
    });
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }

  get chosen() {
    return this.latencies.histograms[this.list.selectedIndex];
  }

  /** @returns {Settings} */
  get settings() {
    const range = this.picker.ends && this.range;
    const { edges } = this.latencies;
    return {
      call: this.list.selectedIndex ? this.chosen.name : "",
      nanoseconds: range ? `${edges[range.first]}-${edges[range.last + 1]}` : "",
      compare: this.isComparing ? "slow" : "",
    };
  }

  /** @param {Settings} settings */
  restore({ call, nanoseconds, compare }) {
    const { histograms, edges } = this.latencies;
    this.list.selectedIndex = Math.max(
      histograms.findIndex(({ name }) => name === call),
      0,
    );
    this.axis = this.fitAxis();
    const ends = rangeOf(nanoseconds)?.map((length) => nearest(edges, length) - this.axis.first);
    this.picker.restore(ends ? [ends[0], ends[1] - 1] : null);
    this.isComparing = Boolean(compare);
  }

  get barWidth() {
    return this.canvas.clientWidth / (this.axis.last - this.axis.first + 1);
  }

  /** The groups of samples of the chosen name, with `null` in place of the others. */
  get chosenGroups() {
    const index = this.list.selectedIndex;
    return this.latencies.groups.map((it) => (index === 0 || it?.histogram === index ? it : null));
  }

  /** @returns {Buckets} */
  fitAxis() {
    const sampled = this.chosenGroups.flatMap((group) => (group ? [group.bucket] : []));
    const used = new Set([...this.chosen.counts.map(([bucket]) => bucket), ...sampled]);
    if (!used.size) return { first: 0, last: 0 };
    return {
      first: Math.max(Math.min(...used) - MARGIN_BUCKETS, 0),
      last: Math.min(Math.max(...used) + MARGIN_BUCKETS, this.latencies.edges.length - 2),
    };
  }

  /**
   * The buckets that the user dragged over, or else the slow ones of a comparison.
   * @returns {Buckets | null}
   */
  get range() {
    const { ends } = this.picker;
    if (ends) return { first: this.axis.first + ends[0], last: this.axis.first + ends[1] };
    return this.isComparing ? this.slowest : null;
  }

  /** @returns {Buckets} */
  get slowest() {
    return { first: this.chosen.firstSlowBucket, last: this.axis.last };
  }

  /** For each group of samples, whether the other views show it. `null` stands for all. */
  get shownGroups() {
    const { range } = this;
    if (!range && this.list.selectedIndex === 0) return null;
    return this.chosenGroups.map((it) => it !== null && (!range || isWithin(it.bucket, range)));
  }

  /** @param {Buckets} buckets */
  countIn(buckets) {
    const counts = this.chosen.counts.filter(([bucket]) => isWithin(bucket, buckets));
    return counts.reduce((sum, [, count]) => sum + count, 0);
  }

  /** The slow calls, and the usual ones: all that are faster. */
  get sides() {
    const slow = this.range ?? this.slowest;
    return [slow, { first: 0, last: slow.first - 1 }];
  }

  /** Why there can be no comparison, or nothing. */
  get obstacle() {
    const [slow, usual] = this.sides;
    if (this.latencies.slowerThan) return "--slower-than left out the stacks of the usual calls";
    if (!this.countIn(slow)) return "No finished call is selected";
    return this.countIn(usual) ? "" : "No call is faster than the slow ones";
  }

  /** @returns {Comparison | null} */
  compare() {
    if (!this.isComparing || this.obstacle) return null;
    const [slow, usual] = this.sides.map((buckets) => ({
      calls: this.countIn(buckets),
      // A running call is in no count, so its time is in no mean.
      groups: this.chosenGroups.map((it) => !!it && !it.isRunning && isWithin(it.bucket, buckets)),
    }));
    return compareCalls(this.profile, slow, usual);
  }

  get isNarrowed() {
    return this.range !== null;
  }

  clear() {
    this.isComparing = false;
    this.picker.clear();
  }

  show() {
    const { obstacle } = this;
    this.button.disabled = Boolean(obstacle) && !this.isComparing;
    this.button.title = obstacle || "Each stack's mean in a slow call and in a usual one (c)";
    this.button.ariaPressed = String(this.isComparing);
    element("call-summary").textContent = element("call-summary").title = this.chosen.summary;
    element("clear-calls").hidden = !this.isNarrowed;
    element("call-range").textContent = this.describeRange();
    this.draw();
  }

  describeRange() {
    const { range, obstacle } = this;
    const { edges, slowerThan } = this.latencies;
    if (!range) {
      return `Drag to select calls${slowerThan ? `; only those slower than ${slowerThan} have stacks` : ""}`;
    }
    if (this.isComparing && obstacle) return obstacle;
    const [from, to] = [range.first, range.last + 1].map((bucket) => formatLength(edges[bucket]));
    const [slow, usual] = this.sides.map((buckets) => this.countIn(buckets));
    const calls = `${formatCount(slow)} ${slow === 1 ? "call" : "calls"} of ${from} to ${to}`;
    return this.isComparing
      ? `Comparing ${calls} with ${formatCount(usual)} faster`
      : `Showing ${calls}`;
  }

  /** @param {number} bucket */
  xOf(bucket) {
    return Math.round((bucket - this.axis.first) * this.barWidth);
  }

  /** Heights are logarithmic, so that one slow call shows beside a million fast ones. */
  draw() {
    const context = blankContext(this.canvas);
    const [width, height] = [this.canvas.clientWidth, this.canvas.clientHeight - LABELS_HEIGHT];
    const { counts } = this.chosen;
    const tallest = Math.log1p(Math.max(...counts.map(([, count]) => count)));
    /** @type {(bucket: number, share: number) => [number, number, number, number]} */
    const bar = (bucket, share) => {
      const gap = this.barWidth > 3 ? 1 : 0;
      const wide = Math.max(this.xOf(bucket + 1) - this.xOf(bucket) - gap, 1);
      return [this.xOf(bucket), height, wide, -Math.max(3, share * (height - 4))];
    };
    context.fillStyle = themeColour("panel");
    context.fillRect(0, 0, width, height);
    context.fillStyle = toneColour("user");
    for (const [bucket, count] of counts) {
      context.fillRect(...bar(bucket, Math.log1p(count) / tallest));
    }
    context.strokeStyle = themeColour("warning");
    for (const group of this.chosenGroups) {
      if (group?.isRunning) context.strokeRect(...bar(group.bucket, 0.25));
    }
    const { range } = this;
    if (range) drawPicked(context, this.xOf(range.first), this.xOf(range.last + 1), height);
    this.drawLabels(context, width, height);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} width
   * @param {number} height
   */
  drawLabels(context, width, height) {
    context.fillStyle = themeColour("muted");
    context.font = "11px system-ui, sans-serif";
    const step = Math.ceil(LABEL_SPACING / this.barWidth);
    for (let bucket = this.axis.first; this.xOf(bucket) < width - 50; bucket += step) {
      context.fillRect(this.xOf(bucket), height, 1, 5);
      const label = formatLength(this.latencies.edges[bucket]);
      context.fillText(label, this.xOf(bucket) + 4, height + 10);
    }
  }
}

/**
 * @param {number} bucket
 * @param {Buckets} buckets
 */
function isWithin(bucket, { first, last }) {
  return bucket >= first && bucket <= last;
}

/** @param {number} nanoseconds */
function formatLength(nanoseconds) {
  return formatAmount(nanoseconds, "nanoseconds");
}
