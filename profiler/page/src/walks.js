// Which frames of each stack a graph shows, and in which direction.

/**
 * @import { Frame, Profile } from "./profile.js"
 *
 * @typedef {object} Walks
 * @property {Frame} root What the graph's first row stands for.
 * @property {Frame[]} table
 * @property {Uint32Array} frames Indices into the table.
 * @property {Int32Array} origins For each stack, where in `frames` its walk starts.
 * @property {Uint32Array} lengths
 * @property {1 | -1} step 1 goes from callers to callees.
 * @property {Uint32Array} order The stacks of the graph, sorted by their walks.
 */

/** @type {Frame} */
const ALL = { name: "all", kind: "root", function: null };

/**
 * @param {Profile} profile
 * @returns {Walks}
 */
export function topDown({ frames: table, stacks: { frames, starts, count } }) {
  const order = new Uint32Array(count).map((_, stack) => stack);
  const lengths = order.map((stack) => starts[stack + 1] - starts[stack]);
  return { root: ALL, table, frames, origins: Int32Array.from(starts), lengths, step: 1, order };
}

/**
 * These start from the code that the time belongs to, so they leave wakers out.
 * @param {Profile} profile
 */
export function bottomUp(profile) {
  const { starts, ownEnds } = profile.stacks;
  const origins = Int32Array.from(ownEnds, (end) => end - 1);
  const lengths = ownEnds.map((end, stack) => end - starts[stack]);
  return sorted({ ...topDown(profile), origins, lengths, step: -1 });
}

/**
 * The walks from one function out to its callers, and in to its callees. Where it recurs, they
 * start from its outermost and its innermost call, so that each stack counts once in both.
 * @param {Profile} profile
 * @param {number} id
 */
export function around(profile, id) {
  const { starts, ownEnds, count } = profile.stacks;
  const { table, frames, frameOfFunction } = byFunction(profile);
  const wanted = frameOfFunction[id];
  const [outer, inner] = [new Int32Array(count), new Int32Array(count)];
  const [outward, inward] = [new Uint32Array(count), new Uint32Array(count)];
  const holders = [];
  for (let stack = 0; stack < count; stack++) {
    const own = frames.subarray(starts[stack], ownEnds[stack]);
    const first = own.indexOf(wanted);
    if (first < 0) continue;
    const last = own.lastIndexOf(wanted);
    [outer[stack], outward[stack]] = [starts[stack] + first - 1, first];
    [inner[stack], inward[stack]] = [starts[stack] + last + 1, own.length - last - 1];
    holders.push(stack);
  }
  const common = { root: table[wanted], table, frames, order: Uint32Array.from(holders) };
  return {
    callers: sorted({ ...common, origins: outer, lengths: outward, step: -1 }),
    callees: sorted({ ...common, origins: inner, lengths: inward, step: 1 }),
  };
}

/**
 * The stacks with one frame for each function, whatever its line and wherever it was inlined.
 * @param {Profile} profile
 */
function byFunction({ frames, functions, stacks }) {
  const frameOfFunction = new Int32Array(functions.length).fill(-1);
  frames.forEach(({ function: id }, frame) => {
    if (id !== null && frameOfFunction[id] < 0) frameOfFunction[id] = frame;
  });
  const merged = frames.map(({ function: id }, frame) =>
    id === null ? frame : frameOfFunction[id],
  );
  const table = frames.map((frame) => {
    if (frame.function === null || !frame.line) return frame;
    const { name, file } = functions[frame.function];
    return { ...frame, name: frame.kind === "script" ? `${name} (${file})` : name };
  });
  return { table, frames: stacks.frames.map((frame) => merged[frame]), frameOfFunction };
}

/**
 * @param {Walks} walks
 * @returns {Walks}
 */
function sorted(walks) {
  const { frames, origins, lengths, step } = walks;
  const order = walks.order.toSorted((a, b) => {
    let [inA, inB] = [origins[a], origins[b]];
    for (let left = Math.min(lengths[a], lengths[b]); left > 0; left--, inA += step, inB += step) {
      if (frames[inA] !== frames[inB]) return frames[inA] - frames[inB];
    }
    return lengths[a] - lengths[b];
  });
  return { ...walks, order };
}
