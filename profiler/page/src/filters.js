// All that narrows the profile before a view shows it: time, processes, threads, calls and sides.

import { element } from "./dom.js";
import { Histogram } from "./histogram.js";
import { Totals } from "./selection.js";
import { Sides } from "./sides.js";
import { TaskFilter } from "./tasks.js";
import { Timeline } from "./timeline.js";

/**
 * @import { Settings } from "./address.js"
 * @import { Profile } from "./profile.js"
 * @import { Search, Shown } from "./selection.js"
 */

export class Filters {
  /**
   * @param {Profile} profile
   * @param {() => void} onChange
   */
  constructor(profile, onChange) {
    this.profile = profile;
    this.tasks = new TaskFilter(profile, onChange);
    this.timeline = new Timeline(profile, onChange);
    this.histogram = profile.latencies && new Histogram(profile, profile.latencies, onChange);
    this.sides = profile.changes && new Sides(profile, profile.changes, onChange);
  }

  /** @returns {Settings} */
  get settings() {
    const { tasks, timeline, histogram, sides } = this;
    return { ...tasks.settings, ...timeline.settings, ...histogram?.settings, side: sides?.side };
  }

  /** @param {Settings} settings */
  restore(settings) {
    for (const it of [this.tasks, this.timeline, this.histogram, this.sides]) it?.restore(settings);
  }

  /**
   * Draws the controls, and returns what they leave for the views.
   * @param {Search | null} search
   * @returns {Shown}
   */
  apply(search) {
    const { tasks, timeline, histogram, sides } = this;
    const comparison = (sides && !sides.range ? sides.comparison : histogram?.compare()) ?? null;
    // Neither calls nor noise are counted by time or by process, so a comparison is of everything.
    const filters = {
      threads: comparison ? null : tasks.shownThreads,
      range: comparison ? null : (sides?.range ?? timeline.range),
      groups: histogram?.shownGroups ?? null,
    };
    const totals = new Totals(this.profile, filters, search);
    element("timeline-panel").hidden = !timeline.isShown || comparison !== null;
    tasks.show(totals.byThread, comparison !== null);
    timeline.show(totals);
    histogram?.show();
    sides?.show();
    return { totals, search, comparison };
  }

  /** Undoes one narrowing. */
  widen() {
    if (this.histogram?.isNarrowed) this.histogram.clear();
    else this.timeline.picker.clear();
  }
}
