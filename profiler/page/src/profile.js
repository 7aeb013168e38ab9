// The profile, as `output/html/data.rs` writes it.

/**
 * @typedef {"script" | "user" | "inlined" | "kernel" | "jit" | "unnamed"} CodeKind
 * @typedef {CodeKind | "root" | "marker" | "wait" | "gilWait" | "stolen" | "waker"} Kind
 * @typedef {{name: string, kind: Kind, function: number | null}} Frame
 * @typedef {{name: string, pid: number}} Process
 * @typedef {{start: number, end: number}} Span In seconds from the start of the recording.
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
 * @typedef {object} Data
 * @property {string} subject
 * @property {string} measure
 * @property {string} subtitle
 * @property {string} unit `samples`, `nanoseconds`, or whatever else the values count.
 * @property {string | null} start
 * @property {number} seconds
 * @property {Accounting} accounting
 * @property {boolean} accountsTime Whether the accounting is in microseconds, rather than samples.
 * @property {Frame[]} frames In alphabetical order.
 * @property {{name: string, file: string, isCode: boolean}[]} functions The table's rows.
 * @property {number[]} stacks For each, in order: how many frames it shares with the one before,
 *   how many follow, and those frames.
 * @property {Process[]} processes
 * @property {Span[]} slices In order.
 * @property {Record<"stack" | "process" | "slice" | "value" | "group", number[]>} samples
 * @property {Latencies | null} latencies Without them, the samples have no `group`.
 *
 * @typedef {Omit<Data, "stacks"> & {stacks: Stacks}} Profile
 */

/** Every distinct stack, outermost frame first, in one array. */
export class Stacks {
  /**
   * @param {number[]} packed
   * @param {Frame[]} frameTable
   */
  constructor(packed, frameTable) {
    const starts = [0];
    for (let at = 0; at < packed.length; at += 2 + packed[at + 1]) {
      starts.push(starts[starts.length - 1] + packed[at] + packed[at + 1]);
    }
    this.count = starts.length - 1;
    /** Stack `n` is `frames[starts[n]]` up to `frames[starts[n + 1]]`. */
    this.starts = Uint32Array.from(starts);
    this.frames = new Uint32Array(starts[this.count]);
    /** Where each stack's own frames end, and those of its waker begin. */
    this.ownEnds = new Uint32Array(this.count);
    /** 1 for each stack that ends in a wait. */
    this.offCpu = new Uint8Array(this.count);
    for (let stack = 0, at = 0; stack < this.count; stack++) {
      const [shared, start, end] = [packed[at], starts[stack], starts[stack + 1]];
      if (shared) this.frames.copyWithin(start, starts[stack - 1], starts[stack - 1] + shared);
      at += 2;
      for (let to = start + shared; to < end; to++) this.frames[to] = packed[at++];
      let ownEnd = end;
      while (ownEnd > start && frameTable[this.frames[ownEnd - 1]].kind === "waker") ownEnd--;
      this.ownEnds[stack] = ownEnd;
      const leaf = ownEnd > start ? frameTable[this.frames[ownEnd - 1]].kind : null;
      this.offCpu[stack] = Number(leaf === "wait" || leaf === "stolen");
    }
  }
}

/**
 * @param {string} encoded JSON, gzipped, in base64.
 * @returns {Promise<Profile>}
 */
export async function decodeProfile(encoded) {
  const binary = atob(encoded);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  const text = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  /** @type {Data} */
  const data = await new Response(text).json();
  return { ...data, stacks: new Stacks(data.stacks, data.frames) };
}
