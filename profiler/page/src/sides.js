// The two sides of a diff: the choice between them, and their comparison.

import { relativeChange } from "./comparison.js";
import { element } from "./dom.js";
import { formatPoints, formatShare } from "./format.js";

/**
 * @import { Settings } from "./address.js"
 * @import { Comparison, Pair } from "./comparison.js"
 * @import { Changes, Profile, Span } from "./profile.js"
 */

/** @type {Record<string, Span | undefined>} */
const SIDE_SPANS = { before: { start: 0, end: 1 }, after: { start: 1, end: 2 } };

export class Sides {
  /**
   * @param {Profile} profile
   * @param {Changes} changes
   * @param {() => void} onChange
   */
  constructor(profile, changes, onChange) {
    this.comparison = compareSides(profile, changes);
    /** One side alone, or nothing for their difference. */
    this.side = "";
    this.buttons = [...element("sides").querySelectorAll("button")];
    for (const button of this.buttons) {
      button.addEventListener("click", () => {
        this.side = button.value;
        onChange();
      });
    }
    element("sides-panel").hidden = false;
    ["before", "after"].forEach((id, side) => {
      element(id).textContent = element(id).title = changes.descriptions[side];
    });
  }

  get range() {
    return SIDE_SPANS[this.side] ?? null;
  }

  /** @param {Settings} settings */
  restore({ side }) {
    this.side = this.buttons.find(({ value }) => value === side)?.value ?? "";
  }

  chooseNext() {
    const index = this.buttons.findIndex(({ value }) => value === this.side);
    this.buttons[(index + 1) % this.buttons.length].click();
  }

  show() {
    for (const button of this.buttons) button.ariaPressed = String(button.value === this.side);
  }
}

/**
 * Each stack's percentage on each side.
 * @param {Profile} profile
 * @param {Changes} changes
 * @returns {Comparison}
 */
function compareSides({ samples, slices, stacks }, { laterPercent, noise }) {
  const [before, after] = [100, laterPercent].map((percent, side) => {
    const sums = new Float64Array(stacks.count);
    samples.value.forEach((value, sample) => {
      if (slices[samples.slice[sample]].start === side) sums[samples.stack[sample]] += value;
    });
    const total = sums.reduce((sum, value) => sum + value, 0);
    return sums.map((value) => (percent * value) / (total || 1));
  });
  return {
    before,
    after,
    tones: ["grew", "noise", "shrank"],
    describe: (pair) => [
      `${formatShare(pair.before, 100)} → ${formatShare(pair.after, 100)}`,
      `${formatPoints(pair)} points${isNoise(pair, noise) ? ", within noise" : ""}`,
    ],
    trend: (pair) => {
      const change = relativeChange(pair);
      if (isNoise(pair, noise)) return 0.15 * change;
      return Math.sign(change) * Math.min(0.4 + Math.abs(change), 1);
    },
  };
}

/**
 * The test of `profile/compare/noise.rs`, for frames that only the page merges.
 * @param {Pair} pair
 * @param {Changes["noise"]} noise
 */
function isNoise({ before, after }, { sampleSizes, threshold, growth }) {
  const [m, n] = [sampleSizes[0], sampleSizes[1] / (growth ?? 1)];
  const pooled = (m * before + n * after) / (m + n);
  /** @type {(seen: number, expected: number) => number} */
  const term = (seen, expected) =>
    seen > 0 && expected > 0 ? (seen / 100) * Math.log(seen / expected) : 0;
  /** @param {number} share */
  const divergence = (share) =>
    term(share, pooled) + (growth === null ? term(100 - share, 100 - pooled) : 0);
  return 2 * (m * divergence(before) + n * divergence(after)) <= threshold;
}
