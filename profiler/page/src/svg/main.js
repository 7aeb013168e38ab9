// Zoom and search for the SVG flame graph.

import { Address, zoomSetting } from "../address.js";
import { svgElement } from "../dom.js";
import { StackList, decodeData } from "../embedded.js";
import { describeMatches, matcherOf } from "../query.js";
import { Boxes } from "./boxes.js";
import { Controls } from "./controls.js";

/**
 * @import { Settings } from "../address.js"
 * @import { Box, Matches } from "./boxes.js"
 *
 * @typedef {object} SearchData As `output/svg/search.rs` writes it.
 * @property {string[]} names
 * @property {number[]} stacks
 * @property {{values: number[], percent: number}[]} sides A differential graph has two.
 * @property {string} unit
 */

class Picture {
  /** @param {SearchData} data */
  constructor(data) {
    this.data = data;
    this.stacks = new StackList(data.stacks);
    this.sides = data.sides.map(({ values, percent }) => ({
      values,
      whole: (values.reduce((sum, value) => sum + value, 0) * 100) / percent,
    }));
    this.boxes = new Boxes(data.names, this.stacks, this.edges());
    this.controls = new Controls(this.boxes.fullHeight);
    this.root = this.zoom = this.boxes.all[0];
    /** @type {Matches | null} */
    this.matches = null;
    this.address = new Address(
      () => ({ zoom: zoomSetting(this.zoom, this.zoom.name), search: this.controls.search.value }),
      (settings) => this.restore(settings),
    );
  }

  start() {
    const { search, reset, scroller } = this.controls;
    search.addEventListener("input", () => this.find(search.value));
    reset.addEventListener("click", () => this.zoomTo(this.root));
    scroller.addEventListener("click", (event) => this.zoomTo(this.boxes.under(event)));
    scroller.addEventListener("mouseover", (event) => this.describe(this.boxes.under(event)));
    scroller.addEventListener("mouseleave", () => this.describe(null));
    addEventListener("keydown", (event) => this.press(event));
    addEventListener("resize", () => this.draw());
    // Other flame graphs, and ours of the last release, are linked to with `?s=`.
    const linked = new URLSearchParams(location.search).get("s") ?? "";
    this.restore({ search: linked, ...this.address.read() });
    scroller.focus({ preventScroll: true });
  }

  edges() {
    const edges = new Float64Array(this.stacks.count + 1);
    for (const { values, whole } of this.sides) {
      values.forEach((value, stack) => (edges[stack + 1] += value / (whole || 1)));
    }
    for (let stack = 0; stack < this.stacks.count; stack++) edges[stack + 1] += edges[stack];
    return edges;
  }

  /** @param {Settings} settings */
  restore({ zoom, search = "" }) {
    const zoomed = zoom && this.boxes.all.find((box) => zoomSetting(box, box.name) === zoom);
    this.zoom = zoomed || this.root;
    this.setQuery(search);
    this.draw();
    const { scroller } = this.controls;
    scroller.scrollTop = 0;
    if (zoomed && zoomed.rect.getBoundingClientRect().top < scroller.getBoundingClientRect().top) {
      zoomed.rect.scrollIntoView({ block: "center" });
    }
  }

  /** @param {string} query */
  setQuery(query) {
    const { search } = this.controls;
    if (search.value !== query) search.value = query;
    const matches = matcherOf(query, this.data.names);
    const frames = Uint8Array.from(this.data.names, (name) => Number(matches(name)));
    this.matches = query ? { frames, stacks: this.stacks.holding(frames) } : null;
  }

  /** @param {string} query */
  find(query) {
    this.setQuery(query);
    this.showMatches();
    this.address.save();
  }

  /** @param {Box | null} box */
  zoomTo(box) {
    if (!box) return;
    this.zoom = box;
    if (box === this.root) this.controls.scroller.scrollTop = 0;
    this.draw();
    this.address.save();
  }

  draw() {
    const { scroller, reset } = this.controls;
    // A graph that got shorter must not slide under the pointer. `scrollTop` counts down from 0.
    const inView = scroller.clientHeight - scroller.scrollTop;
    this.boxes.draw(this.zoom, scroller.clientWidth, inView);
    reset.disabled = this.zoom === this.root;
    this.showMatches();
    this.describe(null);
  }

  showMatches() {
    const { scroller, matches } = this.controls;
    this.boxes.mark(this.zoom, scroller.clientWidth, this.matches);
    matches.textContent = matches.title = this.matchesInWords();
  }

  matchesInWords() {
    if (!this.matches) return "";
    const { from, to, depth } = this.zoom;
    const zoomed = depth ? new Uint32Array(to - from).map((_, index) => from + index) : null;
    return describeMatches(this.sides, this.matches.stacks, zoomed, this.data.unit);
  }

  /** @param {Box | null} pointedAt */
  describe(pointedAt) {
    const { name, group } = pointedAt ?? this.zoom;
    this.controls.describe(name, group.firstChild?.textContent?.slice(name.length) ?? "");
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { search, scroller } = this.controls;
    const isTyping = event.target === search;
    const isFind = event.key === "f" && (event.ctrlKey || event.metaKey);
    if (isFind || (event.key === "/" && !isTyping)) {
      search.focus();
      search.select();
    } else if (event.key === "Escape") {
      if (isTyping || this.zoom === this.root) this.find("");
      else this.zoomTo(this.root);
      scroller.focus();
    } else if (event.key === "Enter" && isTyping) {
      scroller.focus();
    } else {
      return;
    }
    event.preventDefault();
  }
}

decodeData(svgElement("stacks").textContent ?? "").then((data) =>
  new Picture(/** @type {SearchData} */ (data)).start(),
);
