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
const MARKS_HEIGHT = 6;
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
   * @param {Box} zoom
   * @param {Matches | null} matches
   * @param {number} width
   * @param {number} leastHeight
   */
  draw(zoom, matches, width, leastHeight) {
    const { edges } = this;
    const scale = width / (edges[zoom.to] - edges[zoom.from]);
    /** @param {number} stack */
    const xOf = (stack) => Math.min(Math.max((edges[stack] - edges[zoom.from]) * scale, 0), width);
    const shown = this.all.filter(({ from, to }) => xOf(to) - xOf(from) >= NARROWEST_BOX);
    const groups = document.createDocumentFragment();
    for (const box of shown) {
      this.place(box, xOf(box.from), xOf(box.to) - xOf(box.from));
      box.rect.classList.toggle("match", Boolean(matches?.frames[box.frame]));
      box.group.classList.toggle("caller", box.depth < zoom.depth);
      groups.append(box.group);
    }
    this.layer.replaceChildren(groups, this.marks);
    this.marks.setAttribute("d", matches ? marksPath(zoom, matches, xOf) : "");

    const height = Math.max(heightOf(shown), leastHeight);
    this.graph.setAttribute("width", String(width));
    this.graph.setAttribute("height", String(height));
    this.layer.setAttribute("transform", `translate(0 ${height - MARKS_HEIGHT})`);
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
 * @param {Box} zoom
 * @param {Matches} matches
 * @param {(stack: number) => number} xOf
 */
function marksPath({ from, to }, matches, xOf) {
  let [path, reached] = ["", 0];
  for (let stack = from; stack < to; stack++) {
    if (!matches.stacks[stack]) continue;
    const [left, right] = [Math.max(Math.floor(xOf(stack)), reached), Math.ceil(xOf(stack + 1))];
    if (right > left) path += `M${left} 2H${right}V${MARKS_HEIGHT}H${left}z`;
    reached = right;
  }
  return path;
}
