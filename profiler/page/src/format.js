// Figures as text.

const WHOLE_NUMBERS = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const THREE_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

/** @param {number} count */
export function formatCount(count) {
  return WHOLE_NUMBERS.format(count);
}

/** @param {number} number */
export function formatRounded(number) {
  return number >= 1000 ? formatCount(number) : THREE_DIGITS.format(number);
}

/** @param {number} seconds */
function formatSeconds(seconds) {
  if (seconds >= 1 || seconds === 0) return `${formatRounded(seconds)} s`;
  return seconds >= 1e-3
    ? `${formatRounded(seconds * 1e3)} ms`
    : `${formatRounded(seconds * 1e6)} µs`;
}

/** @param {number} bytes */
function formatBytes(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), BYTE_UNITS.length - 1);
  return `${formatRounded(bytes / 1024 ** power)} ${BYTE_UNITS[power]}`;
}

/**
 * A moment on the timeline, as in `2.5 s`, `1:30` or `2:05:00`.
 * @param {number} seconds
 */
export function formatOffset(seconds) {
  if (seconds < 60) return `${Number(seconds.toFixed(2))} s`;
  const whole = Math.round(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const parts = hours ? [hours, minutes, whole % 60] : [minutes, whole % 60];
  return parts.map((part, index) => String(part).padStart(index ? 2 : 1, "0")).join(":");
}

/**
 * A moment in the reader's zone, as in `2030-01-31 06:31:30 CET`.
 * @param {string} moment
 */
export function formatDate(moment) {
  // Swedish writes dates as ISO 8601 does.
  return new Date(moment).toLocaleString("sv-SE", { dateStyle: "short", timeStyle: "long" });
}

/**
 * The time of day in the reader's zone, as in `06:31` or `06:31:30`.
 * @param {number} seconds Since the epoch.
 */
export function formatClock(seconds) {
  return new Date(Math.round(seconds) * 1000).toLocaleTimeString("sv-SE").replace(/:00$/, "");
}

/**
 * @param {number} value
 * @param {string} unit
 */
export function formatAmount(value, unit) {
  if (unit === "nanoseconds") return formatSeconds(value / 1e9);
  if (unit === "bytes") return formatBytes(value);
  return `${formatCount(value)} ${value === 1 && unit === "samples" ? "sample" : unit}`;
}

/**
 * Never rounds to none or to all: one lost sample must show.
 * @param {number} part
 * @param {number} whole
 */
export function formatShare(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  if (percent > 0 && percent < 0.05) return "<0.1%";
  if (percent >= 99.95 && percent < 100 - 1e-9) return ">99.9%";
  return `${percent.toFixed(1)}%`;
}

/**
 * The difference of two percentages, as in `+2.5` or `−0.1`.
 * @param {{before: number, after: number}} pair
 */
export function formatPoints({ before, after }) {
  const size = Math.abs(after - before).toFixed(1);
  return Number(size) ? `${after < before ? "−" : "+"}${size}` : size;
}
