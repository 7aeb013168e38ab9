// What was recorded, what became of its samples, and what the colours mean.

import { create, element } from "./dom.js";
import { formatAmount, formatCount, formatDate, formatShare } from "./format.js";
import { toneColour, toneLabel, toneOf } from "./palette.js";

/**
 * @import { Tone } from "./palette.js"
 * @import { Accounting, Profile } from "./profile.js"
 */

/** @param {Profile} profile */
export function showHeader({ title, subtitle, start, accounting, accountsTime }) {
  document.title = element("subject").textContent = element("subject").title = title;
  element("recorded").append(subtitle);
  if (start) element("recorded").append(" · ", create("time", "", formatDate(start)));
  showAccounting(accounting, accountsTime);
}

/**
 * @param {Accounting} accounting
 * @param {boolean} isTime
 */
function showAccounting({ samples, whole, truncated, lost, missed, reasons }, isTime) {
  element("accounting").hidden = !samples;
  /** @type {(count: number, fate: string) => HTMLElement} */
  const flaw = (count, fate) =>
    create("span", count ? "warning" : "muted", ` · ${formatShare(count, samples)} ${fate}`);
  element("accounting-summary").append(
    `${formatShare(whole, samples)} whole`,
    flaw(truncated, "truncated"),
    flaw(lost, "lost"),
  );
  /** @type {[string, number][]} */
  const rows = [
    ["Whole: the stack reaches its root", whole],
    ["Truncated: the outer frames are missing", truncated],
    ["Lost: counted, with no stack", lost],
    ...Object.entries(reasons).map(
      ([reason, count]) => /** @type {[string, number]} */ ([`\u2003${reason}`, count]),
    ),
  ];
  if (missed) rows.push(["Missed: ticks that the kernel skipped, not counted", missed]);
  for (const [label, count] of rows) {
    const amount = isTime ? formatAmount(count * 1000, "nanoseconds") : formatCount(count);
    const cells = [label, amount, formatShare(count, samples)];
    element("accounting-rows").append(create("tr", "", ...cells.map((c) => create("td", "", c))));
  }
}

/**
 * The colours that this profile uses.
 * @param {Profile} profile
 */
export function tonesOf({ frames, stacks }) {
  const kinds = new Set(frames.map(({ kind }) => kind));
  const states = [0, 1].filter((state) => stacks.offCpu.includes(state));
  const tones = new Set(states.flatMap((state) => [...kinds].map((kind) => toneOf(kind, !!state))));
  tones.delete("root");
  return [...tones].sort();
}

/** @param {Tone[]} tones */
export function showLegend(tones) {
  const entries = [...tones, /** @type {const} */ ("narrow")].map((tone) => {
    const swatch = create("i", "");
    swatch.style.background = toneColour(tone);
    return create("span", "", swatch, toneLabel(tone));
  });
  element("legend").replaceChildren(...entries);
}

/**
 * Fills the footer. A long name gives way to its figures.
 * @param {string} name
 * @param {string[]} figures
 */
export function showStatus(name, figures) {
  const text = ["", ...figures].join(" · ");
  element("frame").replaceChildren(create("b", "shrinks", name), create("span", "", text));
}
