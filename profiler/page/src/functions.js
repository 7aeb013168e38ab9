// The tables of functions: of one profile, and of a diff.

import { formatAmount, formatCount, formatPoints } from "./format.js";
import { sumByRow } from "./selection.js";
import { shareColumn } from "./table.js";

/**
 * @import { Change, ChangeRow, Changes, Profile } from "./profile.js"
 * @import { Shown } from "./selection.js"
 * @import { Column, Sheet } from "./table.js"
 *
 * @typedef {{id: number, name: string, file: string, self: number, total: number}} FunctionRow
 */

/**
 * The functions that have samples, hottest first.
 * @param {Profile} profile
 * @param {Float64Array} byStack
 * @returns {FunctionRow[]}
 */
export function functionRows(profile, byStack) {
  const rowOfFrame = Int32Array.from(profile.frames, (frame) => frame.function ?? -1);
  const { selves, totals } = sumByRow(profile, byStack, rowOfFrame, profile.functions.length);
  return profile.functions
    .map(({ name, file }, id) => ({ id, name, file, self: selves[id], total: totals[id] }))
    .filter(({ total }) => total > 0)
    .sort((a, b) => b.self - a.self || b.total - a.total);
}

/**
 * @param {Profile} profile
 * @param {Shown} shown
 * @param {(id: number) => void} choose
 * @returns {Sheet<FunctionRow>}
 */
export function functionSheet(profile, { totals, search }, choose) {
  const { unit } = profile;
  const what = unit === "bytes" ? "size" : "time";
  /** @type {Column<FunctionRow>[]} */
  const amounts =
    unit === "nanoseconds" || unit === "bytes"
      ? [
          { heading: `Self ${what}`, style: "amount", text: (it) => formatAmount(it.self, unit) },
          { heading: `Total ${what}`, style: "amount", text: (it) => formatAmount(it.total, unit) },
        ]
      : [{ heading: `Self ${unit}`, style: "amount wide", text: (it) => formatCount(it.self) }];
  return {
    columns: [
      shareColumn("Self", (it) => it.self, totals.all),
      shareColumn("Total", (it) => it.total, totals.all),
      ...amounts,
      { heading: "Function", style: "name", text: (it) => it.name, key: (it) => it.name },
      { heading: "File", style: "file", text: (it) => it.file, key: (it) => it.file },
    ],
    rows: functionRows(profile, totals.byStack).filter(({ id }) => !search || search.functions[id]),
    sortedBy: "Self",
    note: "Choose one to see its callers and callees",
    choose: ({ id }) => choose(id),
  };
}

/**
 * The rows that `profiler diff` prints.
 * @param {Changes} changes
 * @param {Shown} shown
 * @param {(id: number) => void} choose
 * @returns {Sheet<ChangeRow>}
 */
export function changeSheet({ rows }, { search }, choose) {
  /** @type {(heading: string, change: (row: ChangeRow) => Change) => Column<ChangeRow>} */
  const points = (heading, change) => ({
    heading,
    style: "amount",
    text: (row) => `${change(row).isNoise ? "~ " : ""}${formatPoints(change(row))}`,
    key: (row) => Math.abs(change(row).after - change(row).before),
  });
  return {
    columns: [
      points("Change", (row) => row.total),
      shareColumn("Before", (row) => row.total.before, 100),
      shareColumn("After", (row) => row.total.after, 100),
      points("Self change", (row) => row.own),
      { heading: "Function", style: "name", text: (it) => it.name, key: (it) => it.name },
    ],
    rows: rows.filter((it) => !search || (it.function !== null && search.functions[it.function])),
    sortedBy: "Change",
    note: "In points; ~ is within noise. Grey rows are that, or only pass on a callee's change",
    isMuted: ({ own, total, passesOn }) => passesOn || (own.isNoise && total.isNoise),
    choose: (row) => row.function !== null && choose(row.function),
  };
}
