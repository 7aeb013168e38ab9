// What the filters and the search leave of the profile.

import { matcherOf } from "./query.js";

/**
 * @import { Comparison } from "./comparison.js"
 * @import { Profile, Span } from "./profile.js"
 *
 * @typedef {{totals: Totals, search: Search | null, comparison: Comparison | null}} Shown
 */

/** The frames, the functions and the stacks that a query matches. */
export class Search {
  /**
   * @param {Profile} profile
   * @param {string} query
   */
  constructor({ frames, functions, stacks }, query) {
    const names = frames.map(({ name }) => name);
    const matches = matcherOf(query, names);
    this.frames = Uint8Array.from(names, (name) => Number(matches(name)));
    this.functions = new Uint8Array(functions.length);
    frames.forEach(({ function: id }, frame) => {
      if (id !== null) this.functions[id] |= this.frames[frame];
    });
    this.stacks = stacks.holding(this.frames);
  }
}

/** The samples that pass the filters, summed by stack, by time slice and by thread. */
export class Totals {
  /**
   * @param {Profile} profile
   * @param {{threads: boolean[] | null, range: Span | null, groups: boolean[] | null}} filters
   * @param {Search | null} search
   */
  constructor(profile, { threads, range, groups }, search) {
    const { samples, slices, stacks } = profile;
    const inRange = slices.map(
      ({ start, end }) => !range || (start < range.end && end > range.start),
    );
    this.passes = new Uint8Array(samples.value.length);
    this.byStack = new Float64Array(stacks.count);
    /** These leave the range aside, since the timeline shows what lies outside it too. */
    this.bySlice = {
      all: new Float64Array(slices.length),
      offCpu: new Float64Array(slices.length),
      matched: new Float64Array(slices.length),
    };
    /** These leave the choice of threads aside, since the lists offer the others too. */
    this.byThread = new Float64Array(profile.threads.length);
    this.all = 0;
    for (let sample = 0; sample < samples.value.length; sample++) {
      if (groups && !groups[samples.group[sample]]) continue;
      const stack = samples.stack[sample];
      const slice = samples.slice[sample];
      const value =
        profile.isLevel && samples.isFall[sample] ? -samples.value[sample] : samples.value[sample];
      if (inRange[slice]) this.byThread[samples.thread[sample]] += value;
      if (threads && !threads[samples.thread[sample]]) continue;
      this.bySlice.all[slice] += value;
      this.bySlice.offCpu[slice] += stacks.offCpu[stack] * value;
      if (search?.stacks[stack]) this.bySlice.matched[slice] += value;
      if (!inRange[slice]) continue;
      this.passes[sample] = 1;
      this.byStack[stack] += value;
      this.all += value;
    }
    if (profile.isLevel) this.keepGains();
  }

  /** In a range, a stack can free more than it allocates. */
  keepGains() {
    this.byStack = this.byStack.map((value) => Math.max(value, 0));
    this.byThread = this.byThread.map((value) => Math.max(value, 0));
    this.all = this.byStack.reduce((sum, value) => sum + value, 0);
  }
}

/**
 * The self and the total value of each of `count` rows, such as functions or lines. A stack counts
 * once towards the total of each row in it, however often that recurs.
 * @param {Profile} profile
 * @param {Float64Array} byStack
 * @param {Int32Array} rowOfFrame -1 for a frame that is in no row.
 * @param {number} count
 */
export function sumByRow({ stacks }, byStack, rowOfFrame, count) {
  const { starts, frames, selfAt } = stacks;
  const [selves, totals] = [new Float64Array(count), new Float64Array(count)];
  const lastStack = new Int32Array(count).fill(-1);
  for (let stack = 0; stack < stacks.count; stack++) {
    const value = byStack[stack];
    if (!value) continue;
    for (let at = starts[stack]; at < starts[stack + 1]; at++) {
      const row = rowOfFrame[frames[at]];
      if (row < 0) continue;
      if (at === selfAt[stack]) selves[row] += value;
      if (lastStack[row] !== stack) totals[row] += value;
      lastStack[row] = stack;
    }
  }
  return { selves, totals };
}
