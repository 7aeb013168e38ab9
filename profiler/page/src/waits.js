// The table of waits: what a recording prints, under the page's filters.

import { formatAmount, formatCount, formatShare } from "./format.js";
import { shareColumn } from "./table.js";

/**
 * @import { Profile, Waits } from "./profile.js"
 * @import { Shown } from "./selection.js"
 * @import { Column, Sheet } from "./table.js"
 *
 * @typedef {object} WaitRow
 * @property {string} name
 * @property {number} count
 * @property {number} total
 * @property {number} longest
 * @property {number} idle The part of the total that was spent waiting for work.
 * @property {Map<number, number>} byStack
 */

/**
 * One row for each process name, callers and state. The longest come first, and idle ones last.
 * @param {Profile} profile
 * @param {Waits} waits
 * @param {Shown} shown
 */
function waitRows({ samples, threads, processes }, waits, { totals, search }) {
  /** @type {Map<string, WaitRow>} */
  const rows = new Map();
  samples.value.forEach((value, sample) => {
    const stack = samples.stack[sample];
    const place = waits.place[stack];
    if (place === null || !totals.passes[sample] || (search && !search.stacks[stack])) return;
    const name = `${processes[threads[samples.thread[sample]].process].name}: ${waits.names[place]}`;
    const row = rows.get(name) ?? {
      name,
      count: 0,
      total: 0,
      longest: 0,
      idle: 0,
      byStack: new Map(),
    };
    row.count += samples.count[sample];
    row.total += value;
    row.longest = Math.max(row.longest, samples.longest[sample]);
    if (waits.isIdle[stack]) row.idle += value;
    row.byStack.set(stack, (row.byStack.get(stack) ?? 0) + value);
    rows.set(name, row);
  });
  return [...rows.values()].sort((a, b) => +isIdle(a) - +isIdle(b) || b.total - a.total);
}

/** @param {WaitRow} row */
function isIdle({ idle, total }) {
  return idle > total / 2;
}

/** @param {Map<number, number>} values */
function heaviest(values) {
  return [...values].reduce((most, entry) => (entry[1] > most[1] ? entry : most));
}

/**
 * Who ended the most of a row's waiting, as in `80.0% [woken by app] in unlock`.
 * @param {WaitRow} row
 * @param {Waits} waits
 */
function mainWaker({ byStack, total }, { waker: wakers, names }) {
  /** @type {Map<number, number>} */
  const byWaker = new Map();
  for (const [stack, value] of byStack) {
    const waker = wakers[stack];
    if (waker !== null) byWaker.set(waker, (byWaker.get(waker) ?? 0) + value);
  }
  if (!byWaker.size) return "";
  const [waker, ended] = heaviest(byWaker);
  return `${formatShare(ended, total)} ${names[waker]}`;
}

/**
 * @param {Profile} profile
 * @param {Waits} waits
 * @param {Shown} shown
 * @param {(stack: number) => void} choose
 * @returns {Sheet<WaitRow>}
 */
export function waitSheet(profile, waits, shown, choose) {
  /** @type {(heading: string, key: (row: WaitRow) => number) => Column<WaitRow>} */
  const time = (heading, key) => ({
    heading,
    style: "amount narrow",
    // Folded text has no counts and no longest waits, and a wait that never ended has neither.
    text: (row) => (key(row) ? formatAmount(key(row), "nanoseconds") : "–"),
    key,
  });
  /** @type {Column<WaitRow>[]} */
  const columns = [
    shareColumn("Share", (it) => it.total, shown.totals.all),
    { ...time("Count", (it) => it.count), text: (it) => formatCount(it.count) },
    time("Total", (it) => it.total),
    time("Mean", (it) => it.count && it.total / it.count),
    time("Longest", (it) => it.longest),
    { heading: "Wait", style: "name", text: (it) => it.name + (isIdle(it) ? " (idle)" : "") },
  ];
  if (waits.waker.some((waker) => waker !== null)) {
    columns.push({ heading: "Main waker", style: "file", text: (it) => mainWaker(it, waits) });
  }
  return {
    columns,
    rows: waitRows(profile, waits, shown),
    sortedBy: "Total",
    note: "Choose one to see its main stack in the graph",
    isMuted: isIdle,
    choose: (row) => choose(heaviest(row.byStack)[0]),
  };
}
