// The flame graph: zoom, selection and what is said about a frame.

import { describeMeans } from "./comparison.js";
import { create, element, isShortcut, typedElement } from "./dom.js";
import { formatAmount, formatShare } from "./format.js";
import { Painter, ROW_HEIGHT, frameOf } from "./paint.js";
import { toneLabel } from "./palette.js";
import { Tree } from "./tree.js";

/**
 * @import { Comparison } from "./comparison.js"
 * @import { Scene } from "./paint.js"
 * @import { Profile } from "./profile.js"
 * @import { Search, Totals } from "./selection.js"
 * @import { Branch } from "./tree.js"
 */

const TOOLTIP_OFFSET = 14;
const LONGEST_TOOLTIP_NAME = 600;

export class FlameGraph {
  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    this.box = element("flame");
    this.canvas = typedElement("flame-canvas", HTMLCanvasElement);
    this.tooltip = element("tooltip");
    const tree = new Tree(profile.stacks, "top-down");
    /** @type {Scene} */
    this.scene = {
      frames: profile.frames,
      tree,
      zoom: tree.root,
      search: null,
      isComparison: false,
    };
    /** Each direction keeps its own zoom. */
    this.scenes = new Map([["top-down", this.scene]]);
    this.selected = tree.root;

    this.canvas.addEventListener("mousemove", (event) => this.hover(event));
    this.canvas.addEventListener("mouseleave", () => (this.tooltip.hidden = true));
    this.canvas.addEventListener("click", (event) => this.zoomTo(this.branchUnder(event)));
    this.box.addEventListener("keydown", (event) => this.press(event));
    for (const type of ["scroll", "focus", "blur"]) {
      this.box.addEventListener(type, () => this.draw());
    }
    element("reset-zoom").addEventListener("click", () => {
      this.resetZoom();
      this.box.focus();
    });
    new ResizeObserver(() => this.draw()).observe(this.box);
  }

  /**
   * @param {"top-down" | "bottom-up"} direction
   * @param {Totals} totals
   * @param {Search | null} search
   * @param {Comparison | null} comparison
   */
  show(direction, totals, search, comparison) {
    const scene = this.scenes.get(direction) ?? this.addScene(direction);
    const { tree } = scene;
    if (comparison) tree.weighBoth(comparison);
    else tree.weigh(totals.byStack);
    scene.isComparison = comparison !== null;
    scene.search = search;
    // The filters may have left nothing of the zoomed frame.
    const path = tree.path(scene.zoom.from, scene.zoom.depth);
    scene.zoom = path.filter((branch) => tree.value(branch) > 0).pop() ?? tree.root;
    if (scene !== this.scene || !tree.value(this.selected)) this.selected = scene.zoom;
    this.scene = scene;
    this.draw();
  }

  /** @param {"top-down" | "bottom-up"} direction */
  addScene(direction) {
    const tree = new Tree(this.profile.stacks, direction);
    const scene = { ...this.scene, tree, zoom: tree.root };
    this.scenes.set(direction, scene);
    return scene;
  }

  get isZoomed() {
    return !this.box.hidden && this.scene.zoom.depth > 0;
  }

  resetZoom() {
    this.zoomTo(this.scene.tree.root);
  }

  /** @param {Branch | null} branch */
  zoomTo(branch) {
    if (!branch) return;
    this.scene.zoom = branch;
    this.select(branch);
  }

  /** @param {Branch} branch */
  select(branch) {
    this.selected = branch;
    const top = branch.depth * ROW_HEIGHT;
    const earliest = top + 4 * ROW_HEIGHT - this.box.clientHeight;
    this.box.scrollTop = Math.min(Math.max(this.box.scrollTop, earliest), top - ROW_HEIGHT);
    this.draw();
  }

  draw() {
    this.tooltip.hidden = true;
    element("reset-zoom").hidden = !this.isZoomed;
    if (this.box.hidden) return;
    const { tree, zoom } = this.scene;
    const height = Math.max((tree.maxDepth(zoom) + 2) * ROW_HEIGHT, this.box.clientHeight);
    element("flame-extent").style.height = `${height}px`;
    this.canvas.style.height = `${this.box.clientHeight}px`;
    const isMarked = this.selected.depth > 0 && document.activeElement === this.box;
    new Painter(this.canvas, this.scene, this.box.scrollTop).paint(isMarked ? this.selected : null);
    const name = create("b", "", frameOf(this.scene, this.selected).name);
    element("frame").replaceChildren(name, ` · ${this.figures(this.selected).join(" · ")}`);
  }

  /** @param {MouseEvent} event */
  branchUnder(event) {
    const { tree, zoom } = this.scene;
    if (!tree.value(zoom)) return null;
    const depth = Math.floor((event.offsetY + this.box.scrollTop) / ROW_HEIGHT);
    const position = tree.positionAt(zoom, (event.offsetX + 0.5) / this.canvas.clientWidth);
    return tree.path(position, depth)[depth] ?? null;
  }

  /** @param {Branch} branch */
  figures(branch) {
    const { tree, zoom } = this.scene;
    if (this.scene.isComparison) return describeMeans(tree.means(branch), this.profile.unit);
    const [value, all] = [tree.value(branch), tree.value(tree.root)];
    const [own, offCpu] = [tree.ownValue(branch), tree.offCpuValue(branch)];
    const figures = [formatShare(value, all), formatAmount(value, this.profile.unit)];
    if (frameOf(this.scene, branch).kind === "waker")
      return [`ended ${figures[1]} of waiting`, figures[0]];
    if (own && !tree.isBottomUp) figures.push(`self ${formatShare(own, all)}`);
    if (zoom.depth && branch.depth > zoom.depth) {
      figures.push(`${formatShare(value, tree.value(zoom))} of the zoom`);
    }
    if (offCpu && tree.offCpuValue(tree.root) < all) {
      figures.push(`${formatShare(offCpu, value)} of it off CPU`);
    }
    return figures;
  }

  /** @param {MouseEvent} event */
  hover(event) {
    const { tooltip } = this;
    const branch = this.branchUnder(event);
    this.canvas.style.cursor = branch ? "pointer" : "";
    tooltip.hidden = !branch;
    if (!branch) return;
    const { name, kind, function: row } = frameOf(this.scene, branch);
    const file = row === null ? "" : this.profile.functions[row].file;
    const isCut = name.length > LONGEST_TOOLTIP_NAME;
    tooltip.replaceChildren(
      create("b", "", isCut ? `${name.slice(0, LONGEST_TOOLTIP_NAME)}…` : name),
      create("div", "", this.figures(branch).join(" · ")),
      create("div", "muted", [toneLabel(kind), file].filter(Boolean).join(" · ")),
    );
    const left = Math.min(event.clientX + TOOLTIP_OFFSET, innerWidth - tooltip.offsetWidth - 8);
    const below = event.clientY + TOOLTIP_OFFSET;
    const above = event.clientY - TOOLTIP_OFFSET - tooltip.offsetHeight;
    tooltip.style.left = `${left}px`;
    tooltip.style.top = `${below + tooltip.offsetHeight < innerHeight ? below : above}px`;
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (isShortcut(event)) return;
    const { tree, zoom } = this.scene;
    if (event.key === "Enter") this.zoomTo(this.selected);
    else if (event.key === "Backspace") this.zoomTo(tree.parent(zoom));
    else if (event.key === "ArrowUp") this.select(tree.parent(this.selected));
    else if (event.key === "ArrowDown") this.select(this.widestChild());
    else if (event.key === "ArrowLeft") this.select(this.sibling(-1));
    else if (event.key === "ArrowRight") this.select(this.sibling(1));
    else return;
    event.preventDefault();
  }

  widestChild() {
    const { tree, zoom } = this.scene;
    const { depth } = this.selected;
    if (depth < zoom.depth) return tree.path(zoom.from, depth + 1)[depth + 1];
    const children = tree.children(this.selected);
    return children.sort((a, b) => tree.value(b) - tree.value(a))[0] ?? this.selected;
  }

  /** @param {-1 | 1} step */
  sibling(step) {
    const { tree, zoom } = this.scene;
    if (this.selected.depth <= zoom.depth) return this.selected;
    const siblings = tree.children(tree.parent(this.selected));
    const index = siblings.findIndex(({ from }) => from === this.selected.from);
    return siblings[index + step] ?? this.selected;
  }
}
