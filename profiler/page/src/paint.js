// Draws the part of a flame graph that is on screen.

import { blankContext } from "./dom.js";
import { shadeOf, themeColour, toneColour, toneOf, trendColour } from "./palette.js";

/**
 * @import { Scene } from "./scene.js"
 * @import { Branch } from "./tree.js"
 */

export const ROW_HEIGHT = 20;
const LABEL_MARGIN = 4;

export class Painter {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Scene} scene
   * @param {number} scrollTop
   */
  constructor(canvas, scene, scrollTop) {
    this.scene = scene;
    this.width = canvas.clientWidth;
    this.firstRow = Math.floor(scrollTop / ROW_HEIGHT);
    this.lastRow = Math.floor((scrollTop + canvas.clientHeight) / ROW_HEIGHT);
    this.colours = {
      page: themeColour("page"),
      text: themeColour("text"),
      muted: themeColour("muted"),
    };
    this.context = blankContext(canvas);
    this.context.translate(0, -scrollTop);
  }

  /** @param {Branch | null} selected */
  paint(selected) {
    const { tree, zoom } = this.scene;
    if (!tree.value(zoom)) return;
    this.paintSilhouette();
    for (const ancestor of tree.path(zoom.from, zoom.depth).slice(0, -1)) this.paintFrame(ancestor);
    const pending = [zoom];
    for (let branch; (branch = pending.pop());) {
      this.paintFrame(branch);
      if (branch.depth < this.lastRow)
        pending.push(...this.scene.drawnChildren(branch, this.width));
    }
    if (selected) this.paintOutline(selected);
  }

  /** Frames too narrow to draw keep their shape: each pixel shows the depth of the stack there. */
  paintSilhouette() {
    const { tree, zoom, search } = this.scene;
    const [plain, matched] = [toneColour("narrow"), toneColour("match", 0, 0.55)];
    for (let x = 0; x < this.width - 1; x++) {
      const position = tree.positionAt(zoom, (x + 0.5) / this.width);
      this.context.fillStyle = search?.stacks[tree.order[position]] ? matched : plain;
      this.context.fillRect(x, 0, 1, (tree.depthAt(position) + 1) * ROW_HEIGHT - 1);
    }
    this.context.fillStyle = this.colours.page;
    for (let row = this.firstRow; row <= this.lastRow; row++) {
      this.context.fillRect(0, (row + 1) * ROW_HEIGHT - 1, this.width, 1);
    }
  }

  /** @param {Branch} branch */
  paintFrame(branch) {
    if (branch.depth < this.firstRow) return;
    const { context, scene } = this;
    const { tree, zoom, search, comparison } = scene;
    const { left, width } = this.scene.extent(branch, this.width);
    const top = branch.depth * ROW_HEIGHT;
    const frame = scene.frameOf(branch);
    const isMatch = branch.depth > 0 && search?.frames[tree.frameAt(branch.from, branch.depth)];
    const isFaded = !isMatch && (search !== null || branch.depth < zoom.depth);
    const offCpuShare = tree.offCpuValue(branch) / tree.value(branch);
    const isOffCpu = offCpuShare > 0.5;
    const opacity = isFaded ? 0.4 : 1;
    const showsChange = comparison && !isMatch && frame.kind !== "waker";
    /** @param {boolean} offCpu */
    const colour = (offCpu) =>
      showsChange
        ? trendColour(comparison.trend(tree.pair(branch)), opacity)
        : toneColour(isMatch ? "match" : toneOf(frame.kind, offCpu), shadeOf(frame), opacity);

    context.fillStyle = this.colours.page;
    context.fillRect(left, top, width, ROW_HEIGHT);
    context.fillStyle = colour(isOffCpu);
    context.fillRect(left, top, width - 1, ROW_HEIGHT - 1);
    // A frame with time both on and off the CPU shows the lesser share as a stripe.
    const stripe = Math.round((width - 1) * Math.min(offCpuShare, 1 - offCpuShare));
    if (stripe && colour(true) !== colour(false)) {
      context.fillStyle = colour(!isOffCpu);
      context.fillRect(left, top + ROW_HEIGHT - 5, stripe, 4);
    }
    context.fillStyle = isFaded ? this.colours.muted : this.colours.text;
    const label = this.fit(frame.name, width - 2 * LABEL_MARGIN);
    if (label) context.fillText(label, left + LABEL_MARGIN, top + ROW_HEIGHT / 2);
  }

  /**
   * As much of `name` as fits in `room` pixels.
   * @param {string} name
   * @param {number} room
   */
  fit(name, room) {
    if (room < 18) return "";
    // No letter is narrower than 2 pixels, and names can be very long.
    let length = Math.min(name.length, Math.floor(room / 2));
    while (length > 1) {
      const label = length < name.length ? `${name.slice(0, length)}…` : name;
      const { width } = this.context.measureText(label);
      if (width <= room) return label;
      length = Math.min(length - 1, Math.floor((length * room) / width));
    }
    return name.length === 1 ? name : "";
  }

  /** @param {Branch} branch */
  paintOutline(branch) {
    const { left, width } = this.scene.extent(branch, this.width);
    this.context.strokeStyle = this.colours.text;
    this.context.lineWidth = 2;
    const top = branch.depth * ROW_HEIGHT;
    this.context.strokeRect(left + 1, top + 1, Math.max(width - 3, 1), ROW_HEIGHT - 3);
  }
}
