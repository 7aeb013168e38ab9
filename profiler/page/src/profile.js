// The profile, as `output/html/data.rs` writes it.

import { StackList, decodeData } from "./embedded.js";

/**
 * @typedef {"script" | "user" | "inlined" | "kernel" | "jit" | "unnamed"} CodeKind
 * @typedef {CodeKind | "root" | "marker" | "wait" | "gilWait" | "stolen" | "waker"} Kind
 * @typedef {{name: string, id: number}} Task A process or a thread. An id of 0 is not known.
 * @typedef {{start: number, end: number}} Span In seconds from the start of the recording.
 *
 * @typedef {object} Frame
 * @property {string} name
 * @property {Kind} kind
 * @property {number | null} function An index into the functions.
 * @property {[number, number]} [line] An index into the sources, and a line's number.
 *
 * @typedef {object} Accounting
 * @property {number} samples
 * @property {number} whole
 * @property {number} truncated
 * @property {number} lost
 * @property {number} missed
 * @property {Record<string, number>} reasons
 *
 * @typedef {object} CallHistogram
 * @property {string} name
 * @property {string} summary
 * @property {[number, number][]} counts Each bucket with its number of finished calls.
 * @property {number} firstSlowBucket
 *
 * @typedef {object} Latencies
 * @property {number[]} edges Where each bucket starts, and the last one ends, in nanoseconds.
 * @property {CallHistogram[]} histograms The first is of all calls together.
 * @property {({histogram: number, bucket: number, isRunning: boolean} | null)[]} groups The calls
 *   that the samples of each group were taken in.
 * @property {string | null} slowerThan The filter that left the stacks of faster calls out.
 *
 * @typedef {object} Waits Each list but `names` has an entry for each stack.
 * @property {string[]} names
 * @property {(number | null)[]} place An index into the names, unless the stack was on a CPU.
 * @property {(number | null)[]} waker
 * @property {boolean[]} isIdle
 *
 * @typedef {{before: number, after: number, isNoise: boolean}} Change In percent.
 *
 * @typedef {object} ChangeRow
 * @property {string} name
 * @property {number | null} function
 * @property {Change} own
 * @property {Change} total
 * @property {boolean} passesOn Whether its change is all that of one function which it calls.
 *
 * @typedef {object} Changes The two sides of a diff, whose samples are in its two time slices.
 * @property {[string, string]} descriptions
 * @property {number} laterPercent The later total, where the earlier one is 100.
 * @property {{sampleSizes: [number, number], threshold: number, growth: number | null}} noise
 * @property {ChangeRow[]} rows
 *
 * @typedef {"stack" | "thread" | "slice" | "value" | "group" | "isFall" | "count" | "longest"}
 *   SampleField
 *
 * @typedef {object} Data
 * @property {string} title
 * @property {string} subtitle
 * @property {string} unit `samples`, `nanoseconds`, or whatever else the values count.
 * @property {string | null} start
 * @property {number} seconds
 * @property {boolean} isLevel Whether each sample is a rise or a fall in what the heap holds.
 * @property {Accounting} accounting
 * @property {boolean} accountsTime Whether the accounting is in microseconds, rather than samples.
 * @property {Frame[]} frames In alphabetical order.
 * @property {{name: string, file: string}[]} functions The table's rows.
 * @property {{name: string, text: Record<number, string | undefined>}[]} sources
 * @property {number[]} stacks As `StackList` takes them.
 * @property {(number | null)[]} ownFrames For each stack, how far from its end the frame is that
 *   gets its self time.
 * @property {Task[]} processes
 * @property {(Task & {process: number})[]} threads
 * @property {Span[]} slices In order.
 * @property {Record<SampleField, number[]>} samples
 * @property {Latencies | null} latencies Without them, the samples have no `group`.
 * @property {Waits | null} waits Without them, the samples have no `count` and no `longest`.
 * @property {Changes | null} changes
 *
 * @typedef {Omit<Data, "stacks"> & {stacks: Stacks}} Profile
 */

export class Stacks extends StackList {
  /** @param {Data} data */
  constructor({ stacks, frames: table, ownFrames }) {
    super(stacks);
    /** Where each stack's own frames end, and those of its waker begin. */
    this.ownEnds = new Uint32Array(this.count);
    /** 1 for each stack that ends in a wait. */
    this.offCpu = new Uint8Array(this.count);
    /** Where in `frames` each stack's self time goes, or -1. */
    this.selfAt = Int32Array.from(ownFrames, (back, stack) =>
      back === null ? -1 : this.starts[stack + 1] - back,
    );
    for (let stack = 0; stack < this.count; stack++) {
      const start = this.starts[stack];
      let end = this.starts[stack + 1];
      while (end > start && table[this.frames[end - 1]].kind === "waker") end--;
      this.ownEnds[stack] = end;
      const leaf = end > start ? table[this.frames[end - 1]].kind : null;
      this.offCpu[stack] = Number(leaf === "wait" || leaf === "stolen");
    }
  }
}

/**
 * @param {string} encoded
 * @returns {Promise<Profile>}
 */
export async function decodeProfile(encoded) {
  const data = /** @type {Data} */ (await decodeData(encoded));
  return { ...data, stacks: new Stacks(data) };
}
