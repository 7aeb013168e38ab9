// What the process filter, the time range, the chosen calls and the search leave of the profile.

/** @import { Profile, Span } from "./profile.js" */

/** The frames and the stacks that a query matches. */
export class Search {
  /**
   * A query matches as plain text and as a regular expression, so that both `operator[]` and
   * `^read|^write` find what was meant.
   * @param {Profile} profile
   * @param {string} query
   */
  constructor({ frames, functions, stacks }, query) {
    const ignoreCase = query === query.toLowerCase();
    const pattern = patternOf(query, ignoreCase);
    /** @param {{name: string}} named */
    const matches = ({ name }) =>
      (ignoreCase ? name.toLowerCase() : name).includes(query) || Boolean(pattern?.test(name));
    this.functions = Uint8Array.from(functions, (row) => Number(matches(row)));
    const matched = Uint8Array.from(frames, (frame) =>
      Number(matches(frame) || (frame.function !== null && this.functions[frame.function])),
    );
    this.frames = matched;
    this.stacks = new Uint8Array(stacks.count);
    for (let stack = 0; stack < stacks.count; stack++) {
      const end = stacks.starts[stack + 1];
      let at = stacks.starts[stack];
      while (at < end && !matched[stacks.frames[at]]) at++;
      this.stacks[stack] = Number(at < end);
    }
  }
}

/**
 * @param {string} query
 * @param {boolean} ignoreCase
 */
function patternOf(query, ignoreCase) {
  // A pasted `[sleeping]` is a name; as a character class it would match nearly everything.
  if (/^\[[^\]]*\]$/.test(query)) return null;
  try {
    return new RegExp(query, ignoreCase ? "i" : "");
  } catch {
    return null;
  }
}

/** The samples that pass the filters, summed by stack and by time slice. */
export class Totals {
  /**
   * @param {Profile} profile
   * @param {{processes: Set<number> | null, range: Span | null, groups: boolean[] | null}} filters
   * @param {Search | null} search
   */
  constructor({ samples, slices, stacks }, { processes, range, groups }, search) {
    const inRange = slices.map(
      ({ start, end }) => !range || (start < range.end && end > range.start),
    );
    this.byStack = new Float64Array(stacks.count);
    /** These leave the range aside, since the timeline shows what lies outside it too. */
    this.bySlice = {
      all: new Float64Array(slices.length),
      offCpu: new Float64Array(slices.length),
      matched: new Float64Array(slices.length),
    };
    this.all = 0;
    this.matched = 0;
    for (let sample = 0; sample < samples.value.length; sample++) {
      if (processes && !processes.has(samples.process[sample])) continue;
      if (groups && !groups[samples.group[sample]]) continue;
      const stack = samples.stack[sample];
      const slice = samples.slice[sample];
      const value = samples.value[sample];
      const matched = search?.stacks[stack] ? value : 0;
      this.bySlice.all[slice] += value;
      this.bySlice.offCpu[slice] += stacks.offCpu[stack] * value;
      this.bySlice.matched[slice] += matched;
      if (!inRange[slice]) continue;
      this.byStack[stack] += value;
      this.all += value;
      this.matched += matched;
    }
  }
}
