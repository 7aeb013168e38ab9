// Slow calls beside usual ones: what each stack takes in the mean call of each kind.

import { formatAmount, formatRounded } from "./format.js";

/**
 * @import { Profile } from "./profile.js"
 *
 * @typedef {{calls: number, groups: boolean[]}} Side Some calls, and their groups of samples.
 */

export class Comparison {
  /**
   * @param {Profile} profile
   * @param {Side} slow
   * @param {Side} usual
   */
  constructor({ samples, stacks }, slow, usual) {
    const [slowMeans, usualMeans] = [slow, usual].map(({ calls, groups }) => {
      const means = new Float64Array(stacks.count);
      samples.value.forEach((value, sample) => {
        if (groups[samples.group[sample]]) means[samples.stack[sample]] += value / calls;
      });
      return means;
    });
    this.slow = slowMeans;
    /** A frame is as wide as both means together, so that what only one side does shows too. */
    this.both = slowMeans.map((mean, stack) => mean + usualMeans[stack]);
  }
}

/**
 * As in `slow 60 ms per call`, `usual 1 ms`, `+59 ms`.
 * @param {{slow: number, usual: number}} means
 * @param {string} unit
 */
export function describeMeans({ slow, usual }, unit) {
  /** @param {number} mean */
  const amount = (mean) =>
    unit === "nanoseconds" ? formatAmount(mean, unit) : `${formatRounded(mean)} ${unit}`;
  const change = `${slow < usual ? "−" : "+"}${amount(Math.abs(slow - usual))}`;
  return [`slow ${amount(slow)} per call`, `usual ${amount(usual)}`, change];
}
