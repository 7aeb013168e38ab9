// What each button of the toolbar shows. `callers.js` has one more view.

import { formatCount } from "./format.js";
import { showStatus } from "./header.js";
import { Table } from "./table.js";

/**
 * @import { Settings } from "./address.js"
 * @import { FlameGraph } from "./flame.js"
 * @import { Scene } from "./scene.js"
 * @import { Shown } from "./selection.js"
 * @import { Sheet } from "./table.js"
 *
 * @typedef {object} View
 * @property {HTMLElement} box
 * @property {FlameGraph[]} graphs
 * @property {Settings} settings
 * @property {(settings: Settings) => void} restore
 * @property {(shown: Shown) => void} show
 * @property {() => void} focus
 */

/** Top-down and bottom-up share one graph, and each keeps its own zoom. */
export class GraphView {
  /**
   * @param {FlameGraph} graph
   * @param {() => Scene} makeScene Sorting the stacks takes a while, so it waits until it is needed.
   */
  constructor(graph, makeScene) {
    this.box = graph.box;
    this.graphs = [graph];
    this.makeScene = makeScene;
    /** @type {Scene | null} */
    this.made = null;
  }

  get scene() {
    return (this.made ??= this.makeScene());
  }

  /** @returns {Settings} */
  get settings() {
    return { zoom: this.scene.setting };
  }

  /** @param {Settings} settings */
  restore({ zoom }) {
    this.scene.restore(zoom);
    this.graphs[0].isNew = true;
  }

  /** @param {Shown} shown */
  show(shown) {
    this.graphs[0].show(this.scene, shown);
  }

  focus() {
    this.box.focus();
  }
}

/** @template Row */
export class TableView {
  /**
   * @param {string} id
   * @param {(shown: Shown) => Sheet<Row>} makeSheet
   * @param {() => void} onSort
   */
  constructor(id, makeSheet, onSort) {
    this.makeSheet = makeSheet;
    /** @type {Table<Row>} */
    this.table = new Table(id, onSort);
    this.box = this.table.box;
    /** @type {FlameGraph[]} */
    this.graphs = [];
  }

  /** @returns {Settings} */
  get settings() {
    return { sort: this.table.sort };
  }

  /** @param {Settings} settings */
  restore({ sort = "" }) {
    this.table.sort = sort;
  }

  /** @param {Shown} shown */
  show(shown) {
    const sheet = this.makeSheet(shown);
    this.table.show(sheet);
    const count = sheet.rows.length;
    showStatus(`${formatCount(count)} ${count === 1 ? "row" : "rows"}`, [sheet.note ?? ""]);
  }

  focus() {
    this.table.focus();
  }
}
