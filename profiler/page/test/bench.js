// Times the page at 100,000 distinct stacks: from each action to the end of its drawing.

import { statSync } from "node:fs";

import { convert, manyStacks } from "./support.js";
import { Viewer, launch } from "./viewer.js";

const ROUNDS = 21;

const path = convert(manyStacks());
const browser = await launch();
const viewer = await Viewer.open(browser, path, { viewport: { width: 1600, height: 900 } });
const loaded = await viewer.page.evaluate(() => performance.now());
console.log(`${(statSync(path).size / 1e6).toFixed(1)} MB, drawn after ${loaded.toFixed(0)} ms`);

/**
 * Runs in the page, and returns milliseconds.
 * @param {string} key A key to press, or `/` and a search.
 */
async function timed(key) {
  await new Promise(requestAnimationFrame);
  const start = performance.now();
  if (key.startsWith("/")) {
    const search = document.querySelector("#search");
    search.value = key.slice(1);
    search.dispatchEvent(new Event("input"));
  } else {
    document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  }
  // A canvas draws lazily, and a copy makes it finish.
  (await createImageBitmap(document.querySelector("#flame canvas"))).close();
  return performance.now() - start;
}

/** The keys that prepare each action, and then its own. */
const ACTIONS = {
  "move the selection": ["1", "Escape", "ArrowDown"],
  "zoom in": ["Escape", "ArrowDown", "ArrowDown", "ArrowDown", "Enter"],
  "zoom out": ["ArrowDown", "Enter", "Escape"],
  search: ["Escape", "/function_12"],
  "bottom-up": ["Escape", "1", "2"],
  "function table": ["1", "3"],
  callers: ["1", "Escape", "ArrowDown", "ArrowDown", "4"],
};
for (const [action, keys] of Object.entries(ACTIONS)) {
  const times = [];
  for (let round = 0; round < ROUNDS; round++) {
    await viewer.press(...keys.slice(0, -1));
    times.push(await viewer.page.evaluate(timed, keys.at(-1)));
  }
  const [first, median] = [times[0], times.sort((a, b) => a - b)[ROUNDS >> 1]];
  console.log(`${action}: median ${median.toFixed(0)} ms, first ${first.toFixed(0)} ms`);
}
await viewer.close();
await browser.close();
