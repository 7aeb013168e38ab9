// The table of one function's source lines.

import { formatShare } from "./format.js";
import { sumByRow } from "./selection.js";
import { shareColumn } from "./table.js";

/**
 * @import { Profile } from "./profile.js"
 * @import { Totals } from "./selection.js"
 * @import { Column, Sheet } from "./table.js"
 *
 * @typedef {object} LineRow
 * @property {number} source -1 for the samples whose line is not known.
 * @property {number} number
 * @property {string} text
 * @property {number} self
 * @property {number} total
 */

/** As many as `output/html/sources.rs` embeds. */
const CONTEXT_LINES = 5;

/**
 * The function's sampled lines and the embedded ones around them, in the order of their files.
 * @param {Profile} profile
 * @param {number} id
 * @param {Float64Array} byStack
 */
function lineRows(profile, id, byStack) {
  /** @type {Map<string, LineRow & {index: number}>} */
  const rows = new Map();
  /** @type {(source: number, number: number) => number} */
  const add = (source, number) => {
    const text = profile.sources[source]?.text[number] ?? "";
    const fresh = { source, number, text, self: 0, total: 0, index: rows.size };
    const row = rows.get(`${source} ${number}`) ?? fresh;
    rows.set(`${source} ${number}`, row);
    return row.index;
  };
  const rowOfFrame = Int32Array.from(profile.frames, (frame) =>
    frame.function === id ? add(...(frame.line ?? [-1, 0])) : -1,
  );
  for (const { source, number } of [...rows.values()]) {
    for (let near = number - CONTEXT_LINES; near <= number + CONTEXT_LINES; near++) {
      if (profile.sources[source]?.text[near] !== undefined) add(source, near);
    }
  }
  const { selves, totals } = sumByRow(profile, byStack, rowOfFrame, rows.size);
  return [...rows.values()]
    .map((row) => ({ ...row, self: selves[row.index], total: totals[row.index] }))
    .sort((a, b) => b.source - a.source || a.number - b.number);
}

/**
 * Returns `null` if none of the function's lines is known.
 * @param {Profile} profile
 * @param {number} id
 * @param {Totals} totals
 * @returns {Sheet<LineRow> | null}
 */
export function lineSheet(profile, id, { byStack, all }) {
  if (!profile.frames.some((frame) => frame.function === id && frame.line)) return null;
  const rows = lineRows(profile, id, byStack);
  const files = new Set(rows.flatMap(({ source }) => profile.sources[source]?.name ?? []));
  const hasText = rows.some(({ text }) => text);
  /** @type {(heading: string, value: (row: LineRow) => number) => Column<LineRow>} */
  const share = (heading, value) => ({
    ...shareColumn(heading, value, all),
    text: (row) => (value(row) ? formatShare(value(row), all) : ""),
    key: undefined,
  });
  /** @param {LineRow} row */
  const place = ({ source, number }) => {
    if (source < 0) return "unknown";
    return files.size > 1 ? `${profile.sources[source].name}:${number}` : String(number);
  };
  return {
    columns: [
      share("Self", (it) => it.self),
      share("Total", (it) => it.total),
      { heading: "Line", style: files.size > 1 ? "file" : "amount narrow", text: place },
      { heading: "", style: "code", text: (it) => it.text },
    ],
    rows,
    isWhole: true,
    note: `${[...files].join(", ")}${hasText ? "" : "; for the text, use report --embed-source"}`,
    isMuted: ({ total }) => !total,
  };
}
