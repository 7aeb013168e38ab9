// Connects the controls and the address to the views.

import { Address } from "./address.js";
import { CallersView } from "./callers.js";
import { element, typedElement } from "./dom.js";
import { Filters } from "./filters.js";
import { FlameGraph } from "./flame.js";
import { changeSheet, functionSheet } from "./functions.js";
import { showHeader, showLegend, tonesOf } from "./header.js";
import { bindKeys } from "./keys.js";
import { isDark } from "./palette.js";
import { decodeProfile } from "./profile.js";
import { describeMatches } from "./query.js";
import { Scene } from "./scene.js";
import { Search } from "./selection.js";
import { GraphView, TableView } from "./views.js";
import { waitSheet } from "./waits.js";
import { bottomUp, topDown } from "./walks.js";

/**
 * @import { Settings } from "./address.js"
 * @import { Profile } from "./profile.js"
 * @import { Shown } from "./selection.js"
 * @import { Sheet } from "./table.js"
 * @import { View } from "./views.js"
 */

const FIRST_VIEW = "top-down";

export class Page {
  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    this.tones = tonesOf(profile);
    this.query = typedElement("search", HTMLInputElement);
    /** @type {Search | null} */
    this.search = null;
    this.filters = new Filters(profile, () => this.change());
    /** @type {Shown | null} */
    this.shown = null;
    this.address = new Address(
      () => this.settings,
      (settings) => this.restore(settings),
    );

    const save = () => this.address.save();
    const onZoom = () => (this.showZoom(), save());
    const scene = new Scene(profile, topDown(profile));
    const graph = new FlameGraph(profile, "flame", scene, onZoom);
    this.topDown = new GraphView(graph, () => scene);
    this.callers = new CallersView(profile, onZoom);
    /** @type {[string, View][]} */
    const views = [
      [FIRST_VIEW, this.topDown],
      ["bottom-up", new GraphView(graph, () => new Scene(profile, bottomUp(profile)))],
      ["functions", new TableView("functions", (shown) => this.functionsOf(shown), save)],
      ["callers", this.callers],
    ];
    const { waits } = profile;
    if (waits) {
      /** @param {Shown} shown */
      const sheet = (shown) => waitSheet(profile, waits, shown, (stack) => this.showStack(stack));
      views.push(["waits", new TableView("waits", sheet, save)]);
    }
    this.views = new Map(views);
    this.viewName = FIRST_VIEW;
    this.buttons = [...element("views").querySelectorAll("button")];
  }

  start() {
    for (const button of this.buttons) {
      button.hidden = !this.views.has(button.value);
      button.addEventListener("click", () => button.hidden || this.open(button.value));
    }
    this.query.addEventListener("input", () => this.find(this.query.value));
    element("reset-zoom").addEventListener("click", () => (this.resetZoom(), this.view.focus()));
    element("theme").addEventListener("click", () => this.switchTheme());
    bindKeys(this);
    showHeader(this.profile);
    const prefersDark = matchMedia("(prefers-color-scheme: dark)");
    prefersDark.addEventListener("change", () => (setTheme(prefersDark.matches), this.update()));
    setTheme(prefersDark.matches);
    this.restore(this.address.read());
  }

  get view() {
    return this.views.get(this.viewName) ?? this.topDown;
  }

  /** The graph that the keys act on, if the view has any. */
  get graph() {
    return this.view.graphs.toSorted((a, b) => b.focusedAt - a.focusedAt).at(0);
  }

  /** @returns {Settings} */
  get settings() {
    const view = this.viewName === FIRST_VIEW ? "" : this.viewName;
    return { view, search: this.query.value, ...this.filters.settings, ...this.view.settings };
  }

  /** @param {Settings} settings */
  restore(settings) {
    const { view = "", search = "" } = settings;
    this.viewName = this.views.has(view) ? view : FIRST_VIEW;
    this.setQuery(search);
    this.filters.restore(settings);
    this.view.restore(settings);
    this.update();
    this.view.focus();
  }

  change() {
    this.update();
    this.address.save();
  }

  update() {
    const { view } = this;
    this.shown = this.filters.apply(this.search);
    const { totals, comparison } = this.shown;
    for (const button of this.buttons) button.ariaPressed = String(button.value === this.viewName);
    for (const { box } of this.views.values()) box.hidden = box !== view.box;
    const wakerTone = this.tones.filter((tone) => tone === "waker");
    showLegend(comparison ? [...comparison.tones, ...wakerTone] : this.tones);
    element("tooltip").hidden = true;
    view.show(this.shown);
    element("legend").classList.toggle("invisible", !view.graphs.length);
    element("notice").hidden = totals.all > 0 || (view.graphs.length > 0 && comparison !== null);
    element("notice").textContent = this.profile.samples.value.length
      ? `${this.profile.isLevel ? "Nothing was gained" : "No samples"} in ${this.filters.histogram ? "these calls, " : ""}this process and time range.`
      : "This profile has no samples.";
    this.showZoom();
  }

  get isZoomed() {
    return this.view.graphs.some((graph) => graph.isZoomed);
  }

  /** Shows what depends on the zoom, outside the graph. */
  showZoom() {
    element("reset-zoom").classList.toggle("invisible", !this.isZoomed);
    element("matches").textContent = element("matches").title = this.matchesInWords();
  }

  matchesInWords() {
    if (!this.shown?.search) return "";
    const { totals, search, comparison } = this.shown;
    const sides =
      comparison && this.profile.changes
        ? [comparison.before, comparison.after].map((values) => ({ values, whole: 100 }))
        : [{ values: totals.byStack, whole: totals.all }];
    const scene = this.view.graphs.map((it) => it.scene).find(({ zoom }) => zoom.depth);
    const zoomed = scene ? scene.tree.order.subarray(scene.zoom.from, scene.zoom.to) : null;
    return describeMatches(sides, search.stacks, zoomed, this.profile.unit);
  }

  /** @param {Shown} shown */
  functionsOf(shown) {
    const { profile } = this;
    const choose = (/** @type {number} */ id) => this.open("callers", id);
    const sheet =
      profile.changes && shown.comparison
        ? changeSheet(profile.changes, shown, choose)
        : functionSheet(profile, shown, choose);
    return /** @type {Sheet<unknown>} */ (sheet);
  }

  /**
   * @param {string} name
   * @param {number | null} id The function for the view of callers.
   */
  open(name, id = this.graph?.selectedFunction ?? null) {
    if (name === "callers" && id !== null) this.callers.choose(id);
    this.viewName = name;
    this.change();
    this.view.focus();
  }

  /**
   * Zooms to the frame that has the stack's self time.
   * @param {number} stack
   */
  showStack(stack) {
    const { starts, selfAt } = this.profile.stacks;
    const { scene, graphs } = this.topDown;
    scene.chosen = scene.tree.path(stack, selfAt[stack] - starts[stack] + 1).pop() ?? scene.chosen;
    graphs[0].isNew = true;
    this.open(FIRST_VIEW);
  }

  /** @param {string} query */
  setQuery(query) {
    if (this.query.value !== query) this.query.value = query;
    this.search = query ? new Search(this.profile, query) : null;
  }

  /** @param {string} query */
  find(query) {
    this.setQuery(query);
    this.change();
  }

  switchTheme() {
    setTheme(!isDark());
    this.update();
  }

  resetZoom() {
    for (const graph of this.view.graphs) graph.resetZoom();
  }

  /** Undoes one narrowing at a time. */
  widen() {
    const accounting = typedElement("accounting", HTMLDetailsElement);
    if (accounting.open) accounting.open = false;
    else if (this.isZoomed) this.resetZoom();
    else if (this.search) this.find("");
    else this.filters.widen();
    this.view.focus();
  }
}

/** @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  element("theme").textContent = dark ? "Light" : "Dark";
}

try {
  new Page(await decodeProfile(element("profile").textContent ?? "")).start();
} catch (error) {
  element("notice").hidden = false;
  element("notice").textContent = `This file is damaged, or the browser is too old: ${error}`;
}
