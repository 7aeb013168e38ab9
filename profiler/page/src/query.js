// What the text in a search box means, and what is said of its matches.

import { formatAmount, formatShare } from "./format.js";

/** The file and line after a function's name. */
const PLACE = / \([^()]*\)$/;

/**
 * A query is plain text if any of `names` holds it, so that `g++` and `operator|` find what was
 * typed. Otherwise it is a regular expression. A capital letter makes case matter.
 * @param {string} query
 * @param {string[]} names
 * @returns {(name: string) => boolean}
 */
export function matcherOf(query, names) {
  const ignoreCase = query === query.toLowerCase();
  /** @param {string} name */
  const holdsText = (name) => (ignoreCase ? name.toLowerCase() : name).includes(query);
  const pattern = names.some(holdsText) ? null : patternOf(query, ignoreCase);
  if (!pattern) return holdsText;
  return (name) => pattern.test(name) || pattern.test(name.replace(PLACE, ""));
}

/**
 * @param {string} query
 * @param {boolean} ignoreCase
 */
function patternOf(query, ignoreCase) {
  // `[sleeping]`, `operator()` and `operator|` are names, even in a profile that lacks them. As
  // patterns they would match far more.
  if (/^\[[^\]]*\]$|\(\)/.test(query)) return null;
  try {
    const pattern = new RegExp(query, ignoreCase ? "i" : "");
    return pattern.test("") ? null : pattern;
  } catch {
    return null;
  }
}

/**
 * @param {{values: ArrayLike<number>, whole: number}[]} sides Each stack's value, and what a share
 *   is of. A diff has two sides.
 * @param {Uint8Array} isMatch By stack.
 * @param {Uint32Array | null} zoomed The stacks under the zoomed frame, if there is one.
 * @param {string} unit
 */
export function describeMatches(sides, isMatch, zoomed, unit) {
  const matched = sides.map(({ values }) =>
    isMatch.reduce((sum, is, at) => sum + is * values[at], 0),
  );
  if (!matched.some(Boolean)) return "No match";
  const ofAll = sides.map(({ whole }, side) => formatShare(matched[side], whole)).join(" → ");
  if (!zoomed) {
    return `${ofAll} match${sides.length > 1 ? "" : ` · ${formatAmount(matched[0], unit)}`}`;
  }
  const ofZoom = sides.map(({ values }) =>
    formatShare(
      zoomed.reduce((sum, stack) => sum + isMatch[stack] * values[stack], 0),
      zoomed.reduce((sum, stack) => sum + values[stack], 0),
    ),
  );
  return `${ofZoom.join(" → ")} of the zoom · ${ofAll} of all`;
}
