// Pages and pictures of each mode, and of recordings that went badly.

import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";

import { build, record } from "./support.js";
import { VIEWPORTS, Viewer, launch } from "./viewer.js";

const [known, waits] = [build("known"), build("waits")];

const browser = await launch();
/** @type {Viewer} */
let viewer;
afterEach(() => viewer.close());
after(() => browser.close());

/** Each has a frame that the recording must hold. */
const MODES = {
  "off-cpu": [["--mode", "off-cpu", "--wakers", "--", waits, "mutex"], "[woken by"],
  lock: [["--mode", "lock", "--", waits, "mutex"], "pthread_mutex_lock"],
  event: [["-e", "page-faults", "-c", "1", "--", known, "split", "10"], "_dl_start"],
  call: [["--call", "sixty", "--", known, "split", "200"], "burn"],
  truncated: [["--", known, "deep", "200", "5000"], "[truncated"],
};
for (const [mode, [args, frame]] of Object.entries(MODES)) {
  test(`every view of ${mode} opens, and gives the folded text's share`, async () => {
    const recording = record(args);
    const matched = recording.sumWhere(({ line }) => line.includes(frame));
    assert.ok(matched > 0);
    for (const path of [recording.svg, recording.path]) {
      if (path === recording.path) await viewer.close();
      viewer = await Viewer.open(browser, path, { viewport: VIEWPORTS[1] });
      const share = parseFloat((await viewer.search(frame)).replace(/^[<>]/, ""));
      assert.ok(Math.abs(share - (100 * matched) / recording.sum(/./)) < 0.2, `${share}%`);
    }
    await viewer.press("Escape", "2", "ArrowDown", "3", "Enter", "ArrowDown");
    assert.ok(await viewer.page.isVisible("#callees"));
    await viewer.press("5");
    assert.equal(await viewer.page.isVisible("#waits"), ["off-cpu", "lock", "call"].includes(mode));
  });
}

test("wall time is in seconds, waiting is blue, and the code that waited has the self time", async () => {
  const wall = record(["--mode", "wall", "--", known, "wall", "1200"]);
  viewer = await Viewer.open(browser, wall.path, { viewport: VIEWPORTS[1] });
  const [, seconds] = /^all · 100\.0% · ([\d.]+) s · /.exec(await viewer.selected()) ?? [];
  assert.ok(Math.abs(Number(seconds) / (wall.sum(/./) / 1e6) - 1) < 0.01, seconds);
  assert.ok(await viewer.isInSight("#frame"));
  const { red, blue } = await viewer.colourAt(0.75, 3);
  assert.ok(blue > red + 30);
  assert.match(await viewer.text("#legend"), /off CPU.*wait state/);
  await viewer.press("3");
  const [, , selfTime, totalTime, name] = (await viewer.rows())[0];
  assert.doesNotMatch(name, /^\[|schedule/);
  assert.match(`${selfTime}, ${totalTime}`, /^[1-9][\d.]* m?s, [1-9][\d.]* m?s$/);
});

test("the table of waits has each wait's count and length, and follows the range", async () => {
  viewer = await Viewer.open(browser, record(["--mode", "off-cpu", "--", waits, "naps"]).path);
  await viewer.page.click("#views >> text=Waits");
  const naps = async () =>
    (await viewer.rows("#waits")).find((row) => /sleep.*\[sleeping]/.test(row[5]));
  const [, count, , mean, , name] = await naps();
  assert.match(name, /^waits: .*main > /);
  assert.equal(count, "100");
  assert.match(mean, /^1\d(\.\d)? ms$/);
  await viewer.dragTimeline(0.25, 0.75);
  const inRange = Number((await naps())[1]);
  assert.ok(inRange > 20 && inRange < 80, `${inRange} naps`);
  await viewer.page.click("#waits >> text=[sleeping]");
  assert.match(await viewer.selected(), /^\w*sleep/);
});

test("a profile without samples says so", async () => {
  const empty = record(["-d", "0.1", "--comm", "no-such-name"]);
  viewer = await Viewer.open(browser, empty.svg);
  assert.match(await viewer.text("svg"), /No samples/);
  await viewer.close();
  viewer = await Viewer.open(browser, empty.path);
  assert.equal(await viewer.text("#notice"), "This profile has no samples.");
  await viewer.press("ArrowDown", "Enter", "2", "4", "ArrowDown", "5", "3", "/", "a");
  assert.deepEqual(await viewer.rows(), []);
});
