// One graph's tree under the filters: its zoom, where its frames lie, and their figures.

import { zoomSetting } from "./address.js";
import { formatAmount, formatShare } from "./format.js";
import { Tree } from "./tree.js";

/**
 * @import { Comparison } from "./comparison.js"
 * @import { Profile } from "./profile.js"
 * @import { Search, Shown } from "./selection.js"
 * @import { Branch } from "./tree.js"
 * @import { Walks } from "./walks.js"
 */

const NARROWEST_FRAME = 3;

export class Scene {
  /**
   * @param {Profile} profile
   * @param {Walks} walks
   */
  constructor({ stacks, unit }, walks) {
    this.unit = unit;
    this.tree = new Tree(stacks, walks);
    /** The frame that the user zoomed to. It outlasts a filter that leaves nothing of it. */
    this.chosen = this.tree.root;
    /** The frame that fills the width: the chosen one, or the nearest above it with samples. */
    this.zoom = this.tree.root;
    /** @type {Search | null} */
    this.search = null;
    /** @type {Comparison | null} */
    this.comparison = null;
    this.all = 0;
  }

  /** @param {Shown} shown */
  weigh({ totals, search, comparison }) {
    if (comparison) this.tree.weighBoth(comparison);
    else this.tree.weigh(totals.byStack);
    [this.search, this.comparison, this.all] = [search, comparison, totals.all];
    this.zoomTo(this.chosen);
  }

  /** @param {Branch} branch */
  zoomTo(branch) {
    const { tree } = this;
    this.chosen = branch;
    this.zoom =
      tree.path(branch.from, branch.depth).findLast((it) => tree.value(it) > 0) ?? tree.root;
  }

  get setting() {
    return zoomSetting(this.chosen, this.frameOf(this.chosen).name);
  }

  /** @param {string} [setting] */
  restore(setting = "") {
    const { tree } = this;
    const [from, depth] = setting.split(".", 2).map(Number);
    const isPosition = Number.isInteger(from) && from >= 0 && from < tree.root.to;
    this.chosen = (isPosition && tree.path(from, depth)[depth]) || tree.root;
    if (this.setting !== setting) this.chosen = tree.root;
  }

  /** @param {Branch} branch */
  frameOf({ from, depth }) {
    const { root, table } = this.tree.walks;
    return depth ? table[this.tree.frameAt(from, depth)] : root;
  }

  /**
   * Where `branch` lies in a graph that is `width` pixels wide.
   * @param {Branch} branch
   * @param {number} width
   */
  extent(branch, width) {
    const { tree, zoom } = this;
    if (branch.depth <= zoom.depth) return { left: 0, width };
    const [left, right] = [branch.from, branch.to].map((position) =>
      Math.round(((tree.sums[position] - tree.sums[zoom.from]) / tree.value(zoom)) * width),
    );
    return { left, width: right - left };
  }

  /**
   * @param {Branch} branch
   * @param {number} width
   */
  isDrawn(branch, width) {
    const isInZoom = branch.from < this.zoom.to && branch.to > this.zoom.from;
    return isInZoom && this.extent(branch, width).width >= NARROWEST_FRAME;
  }

  /**
   * @param {Branch} parent
   * @param {number} width
   */
  drawnChildren(parent, width) {
    return this.tree.children(parent).filter((child) => this.isDrawn(child, width));
  }

  /** @param {Branch} branch */
  figures(branch) {
    const { tree, zoom, all, comparison } = this;
    if (comparison) return comparison.describe(tree.pair(branch));
    const value = tree.value(branch);
    const [own, offCpu] = [tree.ownValue(branch), tree.offCpuValue(branch)];
    const [share, amount] = [formatShare(value, all), formatAmount(value, this.unit)];
    if (this.frameOf(branch).kind === "waker") return [`ended ${amount} of waiting`, share];
    const figures = [share, amount];
    if (own && tree.walks.step > 0) figures.push(`self ${formatShare(own, all)}`);
    const isOfFunction = tree.walks.root.function !== null;
    if ((zoom.depth || isOfFunction) && branch.depth > zoom.depth) {
      const whole = zoom.depth ? "the zoom" : "the function";
      figures.push(`${formatShare(value, tree.value(zoom))} of ${whole}`);
    }
    if (offCpu && tree.offCpuValue(tree.root) < tree.value(tree.root)) {
      figures.push(`${formatShare(offCpu, value)} of it off CPU`);
    }
    return figures;
  }
}
