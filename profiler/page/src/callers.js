// The view of one function: its merged callers, its merged callees and its source lines.

import { create, element } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { formatShare } from "./format.js";
import { functionRows } from "./functions.js";
import { lineSheet } from "./lines.js";
import { Scene } from "./scene.js";
import { Table } from "./table.js";
import { around } from "./walks.js";

/**
 * @import { Settings } from "./address.js"
 * @import { LineRow } from "./lines.js"
 * @import { Profile } from "./profile.js"
 * @import { Shown } from "./selection.js"
 * @import { Sheet } from "./table.js"
 */

const RELATIONS = ["callers", "callees"];

export class CallersView {
  /**
   * @param {Profile} profile
   * @param {() => void} onZoom
   */
  constructor(profile, onZoom) {
    this.profile = profile;
    this.onZoom = onZoom;
    this.box = element("function");
    /** @type {number | null} An index into the functions. */
    this.id = null;
    /** @type {Scene[]} One for each relation, once a function is chosen. */
    this.scenes = [];
    /** @type {FlameGraph[]} */
    this.graphs = [];
    /** @type {Table<LineRow>} */
    this.lines = new Table("lines", () => {});
  }

  /** @param {number} id */
  choose(id) {
    this.id = id;
    const { callers, callees } = around(this.profile, id);
    this.scenes = [callers, callees].map((walks) => new Scene(this.profile, walks));
    this.graphs = RELATIONS.map(
      (relation, at) =>
        this.graphs[at] ?? new FlameGraph(this.profile, relation, this.scenes[at], this.onZoom),
    );
  }

  /** @returns {Settings} */
  get settings() {
    if (this.id === null) return {};
    const { name, file } = this.profile.functions[this.id];
    const [callers, callees] = this.scenes.map((scene) => scene.setting);
    return { function: name, file, callers, callees };
  }

  /** @param {Settings} settings */
  restore(settings) {
    const id = this.profile.functions.findIndex(
      ({ name, file }) => name === settings.function && file === (settings.file ?? file),
    );
    if (id >= 0) this.choose(id);
    this.scenes.forEach((scene, at) => scene.restore(settings[RELATIONS[at]]));
  }

  /** @param {Shown} shown */
  show(shown) {
    const { totals, comparison } = shown;
    const rows = functionRows(this.profile, totals.byStack);
    if (this.id === null && rows.length) this.choose(rows[0].id);
    this.box.hidden = this.id === null;
    if (this.id === null) return;

    const sheet = comparison ? null : lineSheet(this.profile, this.id, totals);
    element("lines-pane").hidden = !sheet;
    if (sheet) this.showLines(sheet);
    this.graphs.forEach((graph, at) => graph.show(this.scenes[at], shown));
    const { self = 0, total = 0 } = rows.find(({ id }) => id === this.id) ?? {};
    const [{ tree }] = this.scenes;
    const figures = comparison?.describe(tree.pair(tree.root)) ?? [
      `total ${formatShare(total, totals.all)}`,
      `self ${formatShare(self, totals.all)}`,
    ];
    const { name, file } = this.profile.functions[this.id];
    element("function-heading").replaceChildren(
      Object.assign(create("b", "shrinks", name), { title: name }),
      create("span", "", ["", ...figures].join(" · ")),
      create("span", "muted shrinks", file && ` · ${file}`),
    );
  }

  /** @param {Sheet<LineRow>} sheet */
  showLines(sheet) {
    this.lines.show(sheet);
    element("lines-note").textContent = `Lines of ${sheet.note}`;
    const most = sheet.rows.reduce((a, b) => Math.max(a, b.total), 0);
    const hottest = this.lines.body.children[sheet.rows.findIndex(({ total }) => total === most)];
    hottest?.scrollIntoView({ block: "center" });
  }

  focus() {
    const isFocused = this.graphs.some(({ box }) => box === document.activeElement);
    if (!isFocused) this.graphs[0]?.box.focus();
  }
}
