// The call tree, which is never built. In sorted stacks, those under one frame are neighbours: so
// a frame is a run of stacks, its value is a difference of running sums, and drawing costs what is
// on screen rather than what is in the profile.

/**
 * @import { Comparison } from "./comparison.js"
 * @import { Stacks } from "./profile.js"
 * @import { Walks } from "./walks.js"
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

export class Tree {
  /**
   * @param {Stacks} stacks
   * @param {Walks} walks
   */
  constructor(stacks, walks) {
    this.stacks = stacks;
    this.walks = walks;
    /** The stack at each position. */
    this.order = walks.order;
    /** The value before each position. */
    this.sums = new Float64Array(this.order.length + 1);
    this.offCpuSums = new Float64Array(this.sums.length);
    /** In a comparison, the parts of `sums` that are of each side. */
    this.beforeSums = new Float64Array(this.sums.length);
    this.afterSums = new Float64Array(this.sums.length);
    /** @type {Branch} */
    this.root = { from: 0, to: this.order.length, depth: 0 };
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
  weighBoth({ before, after }) {
    this.weigh(before.map((value, stack) => value + after[stack]));
    this.order.forEach((stack, at) => {
      this.beforeSums[at + 1] = this.beforeSums[at] + before[stack];
      this.afterSums[at + 1] = this.afterSums[at] + after[stack];
    });
  }

  /**
   * What `branch` takes on each side of a comparison.
   * @param {Branch} branch
   */
  pair({ from, to }) {
    const { beforeSums, afterSums } = this;
    return { before: beforeSums[to] - beforeSums[from], after: afterSums[to] - afterSums[from] };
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
    return this.walks.lengths[this.order[position]];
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
    if (depth > this.depthAt(position)) return NO_FRAME;
    const { frames, origins, step } = this.walks;
    return frames[origins[this.order[position]] + step * (depth - 1)];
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
