// The call tree, which is never built. In sorted stacks, those under one frame are neighbours: so
// a frame is a run of stacks, its value is a difference of running sums, and drawing costs what is
// on screen rather than what is in the profile.

/**
 * @import { Comparison } from "./comparison.js"
 * @import { Stacks } from "./profile.js"
 */

/**
 * The stacks at positions `from` up to `to`, which share their first `depth` frames. It stays
 * valid when the filters change.
 * @typedef {{from: number, to: number, depth: number}} Branch
 */

const NO_FRAME = -1;

/**
 * The first number from `low` up to `high` that passes `test`, or `high`.
 * @param {number} low
 * @param {number} high
 * @param {(index: number) => boolean} test Fails up to some number, and passes from there on.
 */
function firstWhere(low, high, test) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (test(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/**
 * @param {Stacks} stacks
 * @returns {(a: number, b: number) => number}
 */
function innermostFirst({ starts, ownEnds, frames }) {
  return (a, b) => {
    let inA = ownEnds[a] - 1;
    let inB = ownEnds[b] - 1;
    for (; inA >= starts[a] && inB >= starts[b]; inA--, inB--) {
      if (frames[inA] !== frames[inB]) return frames[inA] - frames[inB];
    }
    return inA - starts[a] - (inB - starts[b]);
  };
}

export class Tree {
  /**
   * @param {Stacks} stacks
   * @param {"top-down" | "bottom-up"} direction
   */
  constructor(stacks, direction) {
    this.stacks = stacks;
    this.isBottomUp = direction === "bottom-up";
    /** Bottom-up starts from the code that the time belongs to, so it leaves wakers out. */
    this.ends = this.isBottomUp ? stacks.ownEnds : stacks.starts.subarray(1);
    /** The stack at each position. */
    this.order = Uint32Array.from({ length: stacks.count }, (_, stack) => stack);
    if (this.isBottomUp) this.order.sort(innermostFirst(stacks));
    /** The value before each position. */
    this.sums = new Float64Array(stacks.count + 1);
    this.offCpuSums = new Float64Array(stacks.count + 1);
    /** In a comparison, the part of `sums` that is of the slow calls. */
    this.slowSums = new Float64Array(stacks.count + 1);
    /** @type {Branch} */
    this.root = { from: 0, to: stacks.count, depth: 0 };
  }

  /** @param {Float64Array} byStack */
  weigh(byStack) {
    const { order, sums, offCpuSums, stacks } = this;
    for (let position = 0; position < order.length; position++) {
      const stack = order[position];
      sums[position + 1] = sums[position] + byStack[stack];
      offCpuSums[position + 1] = offCpuSums[position] + byStack[stack] * stacks.offCpu[stack];
    }
  }

  /** @param {Comparison} comparison */
  weighBoth({ both, slow }) {
    this.weigh(both);
    this.order.forEach((stack, at) => (this.slowSums[at + 1] = this.slowSums[at] + slow[stack]));
  }

  /**
   * What `branch` takes in the mean slow call, and in the mean usual one.
   * @param {Branch} branch
   */
  means(branch) {
    const [both, slow] = [
      this.value(branch),
      this.slowSums[branch.to] - this.slowSums[branch.from],
    ];
    // Rounding in the running sums must not invent a trace of time on the usual side.
    return { slow, usual: both - slow > 1e-9 * this.value(this.root) ? both - slow : 0 };
  }

  /** @param {Branch} branch */
  value({ from, to }) {
    return this.sums[to] - this.sums[from];
  }

  /** @param {Branch} branch */
  offCpuValue({ from, to }) {
    return this.offCpuSums[to] - this.offCpuSums[from];
  }

  /**
   * The value of the stacks that end in `branch`. They sort before those that go on.
   * @param {Branch} branch
   */
  ownValue({ from, to, depth }) {
    const goesOn = firstWhere(from, to, (position) => this.depthAt(position) > depth);
    return this.sums[goesOn] - this.sums[from];
  }

  /** @param {number} position */
  depthAt(position) {
    const stack = this.order[position];
    return this.ends[stack] - this.stacks.starts[stack];
  }

  /**
   * The deepest stack with any value under `branch`.
   * @param {Branch} branch
   */
  maxDepth({ from, to, depth }) {
    for (let at = from; at < to; at++) {
      if (this.sums[at + 1] > this.sums[at]) depth = Math.max(depth, this.depthAt(at));
    }
    return depth;
  }

  /**
   * @param {number} position
   * @param {number} depth 1 for the frames next to the root.
   */
  frameAt(position, depth) {
    const stack = this.order[position];
    if (depth > this.depthAt(position)) return NO_FRAME;
    const { starts, frames } = this.stacks;
    return frames[this.isBottomUp ? this.ends[stack] - depth : starts[stack] + depth - 1];
  }

  /**
   * The position of the stack that lies `fraction` of the way across `branch`.
   * @param {Branch} branch
   * @param {number} fraction
   */
  positionAt(branch, fraction) {
    const before = this.sums[branch.from] + fraction * this.value(branch);
    return firstWhere(branch.from, branch.to - 1, (position) => this.sums[position + 1] > before);
  }

  /**
   * The child of `parent` that holds the stack at `position`, unless that stack ends in `parent`.
   * @param {Branch} parent
   * @param {number} position
   * @returns {Branch | null}
   */
  childAt(parent, position) {
    const depth = parent.depth + 1;
    const frame = this.frameAt(position, depth);
    if (frame === NO_FRAME) return null;
    return {
      from: firstWhere(parent.from, position, (at) => this.frameAt(at, depth) === frame),
      to: firstWhere(position, parent.to, (at) => this.frameAt(at, depth) > frame),
      depth,
    };
  }

  /**
   * The children with any value, from left to right.
   * @param {Branch} parent
   */
  children(parent) {
    const children = [];
    for (let position = parent.from; position < parent.to;) {
      const child = this.childAt(parent, position);
      if (child && this.value(child) > 0) children.push(child);
      position = child ? child.to : position + 1;
    }
    return children;
  }

  /**
   * The branches from the root to `depth`, or as far as the stack at `position` goes.
   * @param {number} position
   * @param {number} depth
   */
  path(position, depth) {
    const path = [this.root];
    while (path.length <= depth) {
      const child = this.childAt(path[path.length - 1], position);
      if (!child) break;
      path.push(child);
    }
    return path;
  }

  /** @param {Branch} branch */
  parent({ from, depth }) {
    return depth ? this.path(from, depth - 1)[depth - 1] : this.root;
  }
}
