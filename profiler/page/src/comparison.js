// Two sets of samples in one graph, and the first kind of them: slow calls beside usual ones.

import { formatAmount, formatRounded } from "./format.js";

/**
 * @import { Tone } from "./palette.js"
 * @import { Profile } from "./profile.js"
 *
 * @typedef {{before: number, after: number}} Pair
 *
 * @typedef {object} Comparison A frame is as wide as both sides together, so that what only one
 *   side does shows too.
 * @property {Float64Array} before By stack.
 * @property {Float64Array} after
 * @property {Tone[]} tones
 * @property {(pair: Pair) => string[]} describe
 * @property {(pair: Pair) => number} trend As `trendColour` takes it.
 *
 * @typedef {{calls: number, groups: boolean[]}} Calls Some calls, and their groups of samples.
 */

/** @param {Pair} pair */
export function relativeChange({ before, after }) {
  return (after - before) / Math.max(before, after) || 0;
}

/**
 * What each stack takes in the mean usual call, and in the mean slow one.
 * @param {Profile} profile
 * @param {Calls} slow
 * @param {Calls} usual
 * @returns {Comparison}
 */
export function compareCalls({ samples, stacks, unit }, slow, usual) {
  const [before, after] = [usual, slow].map(({ calls, groups }) => {
    const means = new Float64Array(stacks.count);
    samples.value.forEach((value, sample) => {
      if (groups[samples.group[sample]]) means[samples.stack[sample]] += value / calls;
    });
    return means;
  });
  const describe = (/** @type {Pair} */ means) => describeMeans(means, unit);
  return { before, after, tones: ["slower", "same", "faster"], describe, trend: relativeChange };
}

/**
 * As in `slow 60 ms per call`, `usual 1 ms`, `+59 ms`.
 * @param {Pair} means
 * @param {string} unit
 */
function describeMeans({ before: usual, after: slow }, unit) {
  /** @param {number} mean */
  const amount = (mean) =>
    unit === "nanoseconds" ? formatAmount(mean, unit) : `${formatRounded(mean)} ${unit}`;
  const change = `${slow < usual ? "−" : "+"}${amount(Math.abs(slow - usual))}`;
  return [`slow ${amount(slow)} per call`, `usual ${amount(usual)}`, change];
}
