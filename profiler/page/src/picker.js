// Picks a range of a canvas's columns, by dragging or with the arrow keys.

import { isShortcut } from "./dom.js";
import { themeColour } from "./palette.js";

/**
 * @typedef {object} Columns
 * @property {() => number} last The index of the last column.
 * @property {(event: PointerEvent) => number} under
 * @property {() => void} onChange
 */

export class RangePicker {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Columns} columns
   */
  constructor(canvas, columns) {
    this.columns = columns;
    /**
     * The column where the selection began, and the one where it now ends.
     * @type {{anchor: number, head: number} | null}
     */
    this.selection = null;

    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.select(columns.under(event), false);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (canvas.hasPointerCapture(event.pointerId)) this.select(columns.under(event), true);
    });
    canvas.addEventListener("dblclick", () => this.clear());
    canvas.addEventListener("keydown", (event) => this.press(event));
  }

  /** The first and the last column that are picked. */
  get ends() {
    if (!this.selection) return null;
    const { anchor, head } = this.selection;
    return [Math.min(anchor, head), Math.max(anchor, head)];
  }

  /**
   * @param {number} column A drag can go past either end.
   * @param {boolean} extend
   */
  select(column, extend) {
    const head = Math.min(Math.max(column, 0), this.columns.last());
    if (extend && this.selection?.head === head) return;
    this.selection = { anchor: extend ? (this.selection?.anchor ?? head) : head, head };
    this.columns.onChange();
  }

  /**
   * Picks these columns, and tells nobody.
   * @param {number[] | null} ends
   */
  restore(ends) {
    const within = (/** @type {number} */ column) =>
      Math.min(Math.max(Math.round(column), 0), this.columns.last());
    this.selection = ends && { anchor: within(ends[0]), head: within(ends[1]) };
  }

  clear() {
    this.selection = null;
    this.columns.onChange();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const [last, head] = [this.columns.last(), this.selection?.head];
    /** @type {Record<string, number | undefined>} */
    const moves = {
      ArrowLeft: head === undefined ? last : head - 1,
      ArrowRight: head === undefined ? 0 : head + 1,
      Home: 0,
      End: last,
    };
    const target = moves[event.key];
    if (isShortcut(event)) return;
    if (target !== undefined) this.select(target, event.shiftKey);
    else if (event.key === "Escape" && this.selection) this.clear();
    else return;
    event.preventDefault();
  }
}

/**
 * The index of the number that is nearest to `wanted`.
 * @param {number[]} numbers
 * @param {number} wanted
 */
export function nearest(numbers, wanted) {
  const distance = (/** @type {number} */ index) => Math.abs(numbers[index] - wanted);
  return numbers.reduce((best, _, index) => (distance(index) < distance(best) ? index : best), 0);
}

/**
 * Frames what lies between `left` and `right`, and fades the rest.
 * @param {CanvasRenderingContext2D} context
 * @param {number} left
 * @param {number} right
 * @param {number} height
 */
export function drawPicked(context, left, right, height) {
  context.fillStyle = themeColour("page");
  context.globalAlpha = 0.65;
  context.fillRect(0, 0, left, height);
  context.fillRect(right, 0, context.canvas.clientWidth - right, height);
  context.globalAlpha = 1;
  context.strokeStyle = themeColour("accent");
  context.lineWidth = 2;
  context.strokeRect(left + 1, 1, Math.max(right - left - 2, 1), height - 2);
}
