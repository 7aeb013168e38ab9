// A flame graph on screen: its scrolling, its tooltip, and what the mouse and the keys do in it.

import { create, element, isShortcut } from "./dom.js";
import { showStatus } from "./header.js";
import { Painter, ROW_HEIGHT } from "./paint.js";
import { toneLabel } from "./palette.js";

/**
 * @import { Profile } from "./profile.js"
 * @import { Scene } from "./scene.js"
 * @import { Shown } from "./selection.js"
 * @import { Branch } from "./tree.js"
 */

const TOOLTIP_OFFSET = 14;
const LONGEST_TOOLTIP_NAME = 600;
/** The keys keep this many rows in view under the selected frame. */
const ROWS_AHEAD = 3;

export class FlameGraph {
  /**
   * @param {Profile} profile
   * @param {string} id The element that it fills.
   * @param {Scene} scene
   * @param {() => void} onZoom
   */
  constructor({ functions }, id, scene, onZoom) {
    this.functions = functions;
    this.scene = scene;
    this.onZoom = onZoom;
    this.selected = scene.zoom;
    /** Whether the next `show` selects the zoomed frame and scrolls to it. */
    this.isNew = true;
    this.focusedAt = 0;
    this.tooltip = element("tooltip");
    this.canvas = Object.assign(document.createElement("canvas"), { id: `${id}-canvas` });
    this.extent = create("div", "", this.canvas);
    this.box = element(id);
    this.box.append(this.extent);

    this.canvas.addEventListener("mousemove", (event) => this.hover(event));
    this.canvas.addEventListener("mouseleave", () => (this.tooltip.hidden = true));
    this.canvas.addEventListener("click", (event) => this.zoomInPlace(this.branchUnder(event)));
    this.box.addEventListener("keydown", (event) => this.press(event));
    this.box.addEventListener("focus", ({ timeStamp }) => (this.focusedAt = timeStamp));
    for (const type of ["scroll", "focus", "blur"]) {
      this.box.addEventListener(type, () => this.draw());
    }
    new ResizeObserver(() => this.draw()).observe(this.box);
  }

  /**
   * @param {Scene} scene
   * @param {Shown} shown
   */
  show(scene, shown) {
    const { depth } = scene.zoom;
    scene.weigh(shown);
    const isNew = this.isNew || scene !== this.scene || scene.zoom.depth !== depth;
    [this.scene, this.isNew] = [scene, false];
    if (isNew || !scene.isDrawn(this.selected, this.canvas.clientWidth)) this.selected = scene.zoom;
    this.draw();
    if (!isNew) return;
    this.box.scrollTop = 0;
    this.select(this.selected);
  }

  get isZoomed() {
    return this.scene.chosen.depth > 0;
  }

  get selectedFunction() {
    return this.scene.frameOf(this.selected).function;
  }

  resetZoom() {
    this.zoomTo(this.scene.tree.root);
  }

  /**
   * Nothing scrolls, so the second click of a double click finds the same frame.
   * @param {Branch | null} branch
   */
  zoomInPlace(branch) {
    if (!branch) return;
    this.scene.zoomTo(branch);
    this.selected = this.scene.zoom;
    this.draw();
    this.onZoom();
  }

  /** @param {Branch} branch */
  zoomTo(branch) {
    this.zoomInPlace(branch);
    this.select(this.selected);
  }

  /** @param {Branch} branch */
  select(branch) {
    this.selected = branch;
    const top = branch.depth * ROW_HEIGHT;
    const earliest = top + (ROWS_AHEAD + 1) * ROW_HEIGHT - this.box.clientHeight;
    this.box.scrollTop = Math.min(Math.max(this.box.scrollTop, earliest), top - ROW_HEIGHT);
    this.draw();
  }

  draw() {
    const { box, scene, selected } = this;
    if (!box.clientWidth) return;
    this.tooltip.hidden = true;
    // A graph that a zoom made shallower must not slide under the pointer.
    const inView = Math.min(box.scrollTop, (scene.zoom.depth + 1) * ROW_HEIGHT) + box.clientHeight;
    const deepest = (scene.tree.maxDepth(scene.zoom) + 2) * ROW_HEIGHT;
    this.extent.style.height = `${Math.max(deepest, inView)}px`;
    this.canvas.style.height = `${box.clientHeight}px`;
    const focused = document.activeElement;
    const isMarked = focused === box && (selected.depth > 0 || this.selectedFunction !== null);
    new Painter(this.canvas, scene, box.scrollTop).paint(isMarked ? selected : null);
    // Two graphs can be on screen, and there is one footer.
    if (focused === box || !focused?.matches(".graph")) {
      showStatus(scene.frameOf(selected).name, scene.figures(selected));
    }
  }

  /** @param {MouseEvent} event */
  branchUnder(event) {
    const { tree, zoom } = this.scene;
    if (!tree.value(zoom)) return null;
    const depth = Math.floor((event.offsetY + this.box.scrollTop) / ROW_HEIGHT);
    const position = tree.positionAt(zoom, (event.offsetX + 0.5) / this.canvas.clientWidth);
    return tree.path(position, depth)[depth] ?? null;
  }

  /** @param {MouseEvent} event */
  hover(event) {
    const { tooltip } = this;
    const branch = this.branchUnder(event);
    this.canvas.style.cursor = branch ? "pointer" : "";
    tooltip.hidden = !branch;
    if (!branch) return;
    const { name, kind, function: row } = this.scene.frameOf(branch);
    const file = row === null ? "" : this.functions[row].file;
    const isCut = name.length > LONGEST_TOOLTIP_NAME;
    tooltip.replaceChildren(
      create("b", "", isCut ? `${name.slice(0, LONGEST_TOOLTIP_NAME)}…` : name),
      create("div", "", this.scene.figures(branch).join(" · ")),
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
    else if (event.key === "ArrowLeft") this.select(this.neighbour(-1));
    else if (event.key === "ArrowRight") this.select(this.neighbour(1));
    else return;
    event.preventDefault();
  }

  widestChild() {
    const { tree } = this.scene;
    const children = this.scene.drawnChildren(this.selected, this.canvas.clientWidth);
    return children.sort((a, b) => tree.value(b) - tree.value(a))[0] ?? this.selected;
  }

  /**
   * The next frame that is drawn in the selected one's row.
   * @param {-1 | 1} step
   */
  neighbour(step) {
    const { scene, selected } = this;
    let row = [scene.zoom];
    for (let depth = scene.zoom.depth; depth < selected.depth; depth++) {
      row = row.flatMap((branch) => scene.drawnChildren(branch, this.canvas.clientWidth));
    }
    if (selected.depth <= scene.zoom.depth) return selected;
    return row[row.findIndex(({ from }) => from === selected.from) + step] ?? selected;
  }
}
