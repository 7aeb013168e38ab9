// Pages of real recordings: only those have a timeline, pids, waits and accounting.

import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";

import { build, record } from "./support.js";
import { Viewer, launch } from "./viewer.js";

const [early, late] = [build("known", "early"), build("known", "late")];
// Each phase fills time slices of its own, however slow the machine is.
const script = 'timeout 1.2 "$0" split 60000; timeout 1.2 "$1" deep 60000 5; "$1" deep 50 5';
const phases = record(["--", "sh", "-c", script, early, late]);

const browser = await launch();
/** @type {Viewer} */
let viewer;
afterEach(() => viewer.close());
after(() => browser.close());

/** @param {string} figures */
function samplesIn(figures) {
  const [, digits] = /^all · [\d.]+% · ([\d,]+) sample/.exec(figures) ?? [];
  return Number(digits.replaceAll(",", ""));
}

/** The samples that the graph shows. */
async function shownSamples() {
  return samplesIn(await viewer.selected());
}

test("the totals, the accounting and the table are the recording's", async () => {
  viewer = await Viewer.open(browser, phases.path);
  assert.equal(await shownSamples(), phases.stats.samples);
  await viewer.page.click("#accounting-summary");
  const counts = await viewer.page.locator("#accounting-rows td:nth-child(2)").allTextContents();
  const { whole, truncated, lost } = phases.stats;
  const expected = [whole, truncated, lost].map((count) => count.toLocaleString("en-US"));
  assert.deepEqual(counts.slice(0, 3), expected);
  await viewer.press("3");
  const [, , samples, ...nameAndFile] = (await viewer.rows())[0];
  const hottest = phases.table.split("\n").find((line) => !line.startsWith("#")) ?? "";
  const cells = hottest.trim().split(/\s+/).slice(2);
  assert.deepEqual([samples.replaceAll(",", ""), ...nameAndFile], cells);
});

test("dragging on the timeline selects the range that the graph shows", async () => {
  viewer = await Viewer.open(browser, phases.path);
  await viewer.page.fill("#search", "^descend$");
  await viewer.dragTimeline(0.25, -0.005);
  assert.match(await viewer.text("#range"), /^Showing 0 s to /);
  assert.equal(await viewer.nameAt(0.5, 1), "early");
  assert.equal(await viewer.text("#matches"), "No match");
  await viewer.dragTimeline(0.99, 0.75);
  assert.equal(await viewer.nameAt(0.5, 1), "late");
  assert.ok((await shownSamples()) < phases.stats.samples);
  await viewer.page.click("#clear-range");
  assert.equal(await shownSamples(), phases.stats.samples);
});

test("the keyboard steps through time slices that add up to the whole", async () => {
  viewer = await Viewer.open(browser, phases.path);
  await viewer.press("r");
  const bySlice = await viewer.page.evaluate(() => {
    const seen = new Map();
    const text = (id) => document.getElementById(id).textContent;
    for (let size = -1; size < seen.size; seen.set(text("range"), text("frame"))) {
      size = seen.size;
      document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" }));
    }
    return [...seen.values()];
  });
  assert.ok(bySlice.length >= 100, `${bySlice.length} slices`);
  const sum = bySlice.reduce((all, figures) => all + samplesIn(figures), 0);
  assert.equal(sum, phases.stats.samples);
  await viewer.press("Shift+Home");
  assert.equal(await shownSamples(), sum);
  await viewer.press("Escape");
  assert.equal(await viewer.text("#range"), "Drag to select a time range");
});

test("the process filter takes a name or a pid, and combines with the range", async () => {
  viewer = await Viewer.open(browser, phases.path);
  const labels = await viewer.page.locator("#process option").allTextContents();
  const index = labels.findIndex((label) => label.startsWith("late (2 processes)"));
  const samples = [];
  for (const offset of [0, 1, 2]) {
    await viewer.page.selectOption("#process", { index: index + offset });
    samples.push(await shownSamples());
  }
  assert.equal(samples[0], phases.sum(/^late;/));
  assert.equal(samples[1] + samples[2], samples[0]);
  await viewer.dragTimeline(0.01, 0.02);
  assert.ok(await viewer.page.isVisible("text=No samples in this process and time range"));
});
