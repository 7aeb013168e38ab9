// Colours. A frame's hue says what kind of code it is; its name picks the shade, so that it keeps
// its colour from one profile to the next.

/** @import { Frame, Kind } from "./profile.js" */

/** @typedef {Kind | "offCpu" | "offCpuKernel" | "offCpuScript" | "match" | "narrow" | Trend} Tone */
/** @typedef {"slower" | "same" | "faster" | "grew" | "noise" | "shrank"} Trend */

/**
 * The hues are those of the SVG flame graph.
 * @type {Record<Tone, {hue: number, saturation: number, opacity?: number, label: string}>}
 */
const TONES = {
  root: { hue: 220, saturation: 14, label: "" },
  script: { hue: 150, saturation: 58, label: "script" },
  user: { hue: 14, saturation: 92, label: "user" },
  inlined: { hue: 354, saturation: 62, label: "inlined" },
  kernel: { hue: 42, saturation: 92, label: "kernel" },
  jit: { hue: 88, saturation: 55, label: "JIT" },
  unnamed: { hue: 27, saturation: 32, label: "no symbol" },
  marker: { hue: 0, saturation: 0, label: "incomplete" },
  offCpu: { hue: 214, saturation: 85, label: "off CPU" },
  offCpuKernel: { hue: 246, saturation: 62, label: "off CPU, kernel" },
  offCpuScript: { hue: 222, saturation: 34, label: "off CPU, script" },
  wait: { hue: 188, saturation: 70, label: "wait state" },
  gilWait: { hue: 58, saturation: 100, label: "GIL wait" },
  stolen: { hue: 64, saturation: 30, label: "stolen" },
  waker: { hue: 328, saturation: 80, label: "waker" },
  slower: { hue: 4, saturation: 95, label: "more in slow calls" },
  same: { hue: 0, saturation: 0, label: "the same" },
  faster: { hue: 214, saturation: 95, label: "more in usual calls" },
  grew: { hue: 4, saturation: 95, label: "grew" },
  noise: { hue: 0, saturation: 0, label: "within noise" },
  shrank: { hue: 214, saturation: 95, label: "shrank" },
  narrow: { hue: 220, saturation: 14, opacity: 0.35, label: "too narrow to draw" },
  match: { hue: 300, saturation: 85, label: "match" },
};

export function isDark() {
  return document.documentElement.dataset.theme === "dark";
}

/**
 * One of the style sheet's colours.
 * @param {"page" | "panel" | "line" | "text" | "muted" | "accent" | "warning"} name
 */
export function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * @param {Kind} kind
 * @param {boolean} isOffCpu
 * @returns {Tone}
 */
export function toneOf(kind, isOffCpu) {
  if (!isOffCpu || ["root", "marker", "wait", "gilWait", "stolen", "waker"].includes(kind))
    return kind;
  if (kind === "script") return "offCpuScript";
  return kind === "kernel" ? "offCpuKernel" : "offCpu";
}

/** @param {Tone} tone */
export function toneLabel(tone) {
  return TONES[tone].label;
}

/**
 * @param {Tone} tone
 * @param {number} shade From -1 to 1.
 * @param {number} opacity
 */
export function toneColour(tone, shade = 0, opacity = 1) {
  const { hue, saturation, opacity: own = 1 } = TONES[tone];
  const [vividness, lightness] = isDark() ? [saturation * 0.72, 34] : [saturation, 75];
  return `hsl(${hue + 7 * shade} ${vividness}% ${lightness + 4 * shade}% / ${own * opacity})`;
}

/**
 * @param {number} trend From -1, where only the first side of a comparison has a frame, to 1.
 * @param {number} opacity
 */
export function trendColour(trend, opacity) {
  const vivid = toneColour(trend > 0 ? "grew" : "shrank", 0, opacity);
  const grey = toneColour("same", 0, opacity);
  return `color-mix(in srgb, ${vivid} ${Math.round(100 * Math.abs(trend))}%, ${grey})`;
}

/** @param {Frame} frame */
export function shadeOf({ name }) {
  let hash = 0;
  for (let at = 0; at < name.length; at++) hash = Math.imul(hash ^ name.charCodeAt(at), 0x9e3779b1);
  return hash / 2 ** 31;
}
