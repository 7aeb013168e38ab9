// Connects the controls to the views.

import { element, isShortcut, typedElement } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { formatAmount, formatShare } from "./format.js";
import { showHeader, showLegend, tonesOf } from "./header.js";
import { Histogram } from "./histogram.js";
import { isDark } from "./palette.js";
import { ProcessFilter } from "./processes.js";
import { decodeProfile } from "./profile.js";
import { Search, Totals } from "./selection.js";
import { FunctionTable } from "./table.js";
import { Timeline } from "./timeline.js";

/** @import { Profile } from "./profile.js" */

const VIEWS = /** @type {const} */ (["top-down", "bottom-up", "functions"]);

class Page {
  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    /** @type {(typeof VIEWS)[number]} */
    this.view = "top-down";
    /** @type {Search | null} */
    this.search = null;
    this.query = typedElement("search", HTMLInputElement);
    this.keys = typedElement("keys", HTMLDialogElement);
    this.viewButtons = [...element("views").querySelectorAll("button")];
    this.filter = new ProcessFilter(profile, () => this.update());
    this.timeline = new Timeline(profile, () => this.update());
    this.histogram =
      profile.latencies && new Histogram(profile, profile.latencies, () => this.update());
    this.tones = tonesOf(profile);
    this.flame = new FlameGraph(profile);
    this.table = new FunctionTable(profile, (name) => this.showFunction(name));
  }

  start() {
    this.viewButtons.forEach((button, index) => {
      button.addEventListener("click", () => this.setView(VIEWS[index]));
    });
    this.query.addEventListener("input", () => this.setQuery(this.query.value));
    element("theme").addEventListener("click", () => this.setTheme(!isDark()));
    element("show-keys").addEventListener("click", () => this.keys.showModal());
    document.addEventListener("keydown", (event) => this.press(event));
    const prefersDark = matchMedia("(prefers-color-scheme: dark)");
    prefersDark.addEventListener("change", () => this.setTheme(prefersDark.matches));
    showHeader(this.profile);
    this.setTheme(prefersDark.matches);
    this.focusView();
  }

  update() {
    const { profile, view, search, histogram } = this;
    const comparison = histogram?.compare() ?? null;
    const totals = new Totals(profile, this.filtersFor(comparison !== null), search);
    // Calls are not counted by time or by process, so a mean is always over the whole recording.
    element("timeline-panel").hidden = !this.timeline.isShown || comparison !== null;
    this.filter.list.disabled = comparison !== null;
    const wakerTone = this.tones.filter((tone) => tone === "waker");
    showLegend(comparison ? ["slower", "same", "faster", ...wakerTone] : this.tones);
    histogram?.show();
    for (const button of this.viewButtons) button.ariaPressed = String(button.value === view);
    element("flame").hidden = element("legend").hidden = view === "functions";
    element("functions").hidden = view !== "functions";
    element("notice").hidden = totals.all > 0 || (view !== "functions" && comparison !== null);
    element("notice").textContent = profile.samples.value.length
      ? `No samples in ${histogram ? "these calls, " : ""}this process and time range.`
      : "This profile has no samples.";
    element("matches").textContent = search ? this.describeMatches(totals) : "";
    this.timeline.show(totals);
    if (view === "functions") {
      this.flame.draw();
      this.table.show(totals, search);
    } else {
      this.flame.show(view, totals, search, comparison);
    }
  }

  /** @param {boolean} isComparison */
  filtersFor(isComparison) {
    const groups = this.histogram?.shownGroups ?? null;
    if (isComparison) return { processes: null, range: null, groups };
    return { processes: this.filter.processes, range: this.timeline.range, groups };
  }

  /** @param {Totals} totals */
  describeMatches({ matched, all }) {
    if (!matched) return "No match";
    return `${formatShare(matched, all)} match · ${formatAmount(matched, this.profile.unit)}`;
  }

  /** @param {(typeof VIEWS)[number]} view */
  setView(view) {
    this.view = view;
    this.update();
    this.focusView();
  }

  focusView() {
    if (this.view === "functions") this.table.focusRow(0);
    else this.flame.box.focus();
  }

  /** @param {string} query */
  setQuery(query) {
    if (this.query.value !== query) this.query.value = query;
    this.search = query ? new Search(this.profile, query) : null;
    this.update();
  }

  /** @param {boolean} dark */
  setTheme(dark) {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    element("theme").textContent = dark ? "Light" : "Dark";
    this.update();
  }

  /** @param {string} name */
  showFunction(name) {
    this.setView("top-down");
    this.flame.resetZoom();
    this.setQuery(`^${name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`);
  }

  /** Undoes one narrowing at a time. */
  widen() {
    const accounting = typedElement("accounting", HTMLDetailsElement);
    if (accounting.open) accounting.open = false;
    else if (this.flame.isZoomed) this.flame.resetZoom();
    else if (this.search) this.setQuery("");
    else if (this.histogram?.isNarrowed) this.histogram.clear();
    else this.timeline.picker.clear();
    this.focusView();
  }

  /**
   * What each key does, given where the focus is.
   * @param {EventTarget | null} target
   * @returns {Record<string, (() => void) | undefined>}
   */
  bindings(target) {
    if (target instanceof HTMLSelectElement) return { Escape: () => this.focusView() };
    if (target === this.query) {
      const leave = () => this.focusView();
      return { Enter: leave, Escape: () => (this.setQuery(""), leave()) };
    }
    return {
      ...Object.fromEntries(VIEWS.map((view, index) => [index + 1, () => this.setView(view)])),
      "/": () => (this.query.focus(), this.query.select()),
      "?": () => this.keys.showModal(),
      c: () => this.histogram?.button.click(),
      h: () => this.histogram?.canvas.focus(),
      p: () => this.filter.list.focus(),
      r: () => this.timeline.canvas.focus(),
      t: () => this.setTheme(!isDark()),
      Escape: () => this.widen(),
    };
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (event.defaultPrevented || isShortcut(event) || this.keys.open) return;
    const action = this.bindings(event.target)[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}

try {
  new Page(await decodeProfile(element("profile").textContent ?? "")).start();
} catch (error) {
  element("notice").hidden = false;
  element("notice").textContent = `This file is damaged, or the browser is too old: ${error}`;
}
