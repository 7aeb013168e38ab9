// Moves, labels and marks the boxes that `output/svg/page.rs` drew.

import { svgElement, createSvg } from "../dom.js";

/**
 * @import { StackList } from "../embedded.js"
 *
 * @typedef {object} Box
 * @property {Element} group
 * @property {SVGRectElement} rect
 * @property {Element | null} label
 * @property {number} from Its first stack.
 * @property {number} to The stack after its last.
 * @property {number} depth
 * @property {number} frame An index into the names; -1 for the box under all others.
 * @property {string} name
 *
 * @typedef {{frames: Uint8Array, stacks: Uint8Array}} Matches
 */

const ROW_HEIGHT = 16;
/** The strip under the graph that shows where the matches are, drawn or not. */
const MARKS_HEIGHT = 12;
const NARROWEST_BOX = 0.2;
const OUTLINED_FROM = 3.5;

export class Boxes {
  /**
   * @param {string[]} names
   * @param {StackList} stacks
   * @param {Float64Array} edges Where each stack starts, and where the last one ends.
   */
  constructor(names, { starts, frames }, edges) {
    this.edges = edges;
    this.graph = svgElement("graph");
    this.layer = svgElement("boxes");
    this.marks = createSvg("path", { id: "match-marks" });
    /** @type {Box[]} The widest comes first. */
    this.all = [...this.layer.querySelectorAll("rect")].map((rect) => {
      const [from, to, depth] = (rect.dataset.at ?? "").split(" ").map(Number);
      const frame = depth ? frames[starts[from] + depth - 1] : -1;
      const [group, label] = [rect.parentElement ?? rect, rect.nextElementSibling];
      return { group, rect, label, from, to, depth, frame, name: names[frame] ?? "all" };
    });
    this.byGroup = new Map(this.all.map((box) => [box.group, box]));
    /** The boxes that are wide enough to be in the document. */
    this.shown = this.all;
    this.fullHeight = heightOf(this.all);

    const ruler = this.layer.appendChild(createSvg("text", {}));
    ruler.textContent = "0".repeat(100);
    this.characterWidth =
      /** @type {SVGTextElement} */ (ruler).getComputedTextLength() / 100 || 7.25;
  }

  /** @param {Event} event */
  under({ target }) {
    const group = target instanceof Element && target.closest("g");
    return (group && this.byGroup.get(group)) || null;
  }

  /**
   * Returns where a stack starts, in pixels.
   * @param {Box} zoom
   * @param {number} width
   * @returns {(stack: number) => number}
   */
  scale(zoom, width) {
    const { edges } = this;
    const pixels = width / (edges[zoom.to] - edges[zoom.from]);
    return (stack) => Math.min(Math.max((edges[stack] - edges[zoom.from]) * pixels, 0), width);
  }

  /**
   * @param {Box} zoom
   * @param {number} width
   * @param {number} leastHeight
   */
  draw(zoom, width, leastHeight) {
    const xOf = this.scale(zoom, width);
    this.shown = this.all.filter(({ from, to }) => xOf(to) - xOf(from) >= NARROWEST_BOX);
    const groups = document.createDocumentFragment();
    for (const box of this.shown) {
      this.place(box, xOf(box.from), xOf(box.to) - xOf(box.from));
      box.group.classList.toggle("caller", box.depth < zoom.depth);
      groups.append(box.group);
    }
    this.layer.replaceChildren(groups, this.marks);

    const height = Math.max(heightOf(this.shown), leastHeight);
    this.graph.setAttribute("width", String(width));
    this.graph.setAttribute("height", String(height));
    this.layer.setAttribute("transform", `translate(0 ${height - MARKS_HEIGHT})`);
  }

  /**
   * @param {Box} zoom
   * @param {number} width
   * @param {Matches | null} matches
   */
  mark(zoom, width, matches) {
    for (const { rect, frame } of this.shown) {
      rect.classList.toggle("match", Boolean(matches?.frames[frame]));
    }
    const path = matches ? marksPath(zoom, matches, this.scale(zoom, width)) : "";
    this.marks.setAttribute("d", path);
  }

  /**
   * @param {Box} box
   * @param {number} left
   * @param {number} width
   */
  place(box, left, width) {
    box.rect.setAttribute("x", String(left));
    box.rect.setAttribute("width", String(width));
    box.rect.classList.toggle("wide", width >= OUTLINED_FROM);
    const room = Math.floor((width - 4) / this.characterWidth);
    if (room < 3) {
      box.label?.replaceChildren();
      return;
    }
    const y = String(-4 - box.depth * ROW_HEIGHT);
    box.label ??= box.group.appendChild(createSvg("text", { dx: "3", y }));
    box.label.setAttribute("x", String(left));
    const letters = [...box.name.slice(0, 2 * room + 2)];
    box.label.textContent =
      letters.length > room ? `${letters.slice(0, room - 1).join("")}…` : box.name;
  }
}

/** @param {Box[]} boxes */
function heightOf(boxes) {
  const deepest = boxes.reduce((most, { depth }) => Math.max(most, depth), 0);
  return (deepest + 1) * ROW_HEIGHT + MARKS_HEIGHT;
}

/**
 * A bar for each pixel, as high as the part of it that matches.
 * @param {Box} zoom
 * @param {Matches} matches
 * @param {(stack: number) => number} xOf
 */
function marksPath({ from, to }, matches, xOf) {
  const parts = new Float64Array(Math.ceil(xOf(to)));
  for (let stack = from; stack < to; stack++) {
    if (!matches.stacks[stack]) continue;
    const [left, right] = [xOf(stack), xOf(stack + 1)];
    for (let x = Math.floor(left); x < right; x++) {
      parts[x] += Math.min(right, x + 1) - Math.max(left, x);
    }
  }
  /** @type {(part: number, x: number) => string} */
  const bar = (part, x) => (part ? `M${x} 2h1v${Math.max(part * (MARKS_HEIGHT - 2), 1)}h-1z` : "");
  return Array.from(parts, bar).join("");
}
