// Calls and wakers. `Folder::with_calls` in tests/tests/reports says what the profile holds.

import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";

import { convert, convertFixture } from "./support.js";
import { Viewer, launch } from "./viewer.js";

const CALLS = convertFixture("format-2.pb.gz");

const browser = await launch();
/** @type {Viewer} */
let viewer;
afterEach(() => viewer.close());
after(() => browser.close());

test("dragging over the histogram shows those calls alone", async () => {
  viewer = await Viewer.open(browser, CALLS);
  assert.match(await viewer.text("#call-summary"), /^600 calls.*1 still running, for 2.00 s$/);
  await viewer.page.selectOption("#call", "work");
  assert.match(await viewer.text("#call-summary"), /^500 calls · p50 .* longest 100 ms$/);
  assert.match(await viewer.selected(), /^all · 100.0% · 995 ms/);
  await viewer.drag("#histogram", 0.5, 1.01);
  assert.match(await viewer.text("#call-range"), /^Showing 5 calls/);
  assert.match(await viewer.selected(), /^all · 100.0% · 500 ms · 40.0% of it off CPU/);
  await viewer.drag("#histogram", 0.5, 0.001);
  assert.match(await viewer.text("#call-range"), /^Showing 495 calls/);
  assert.equal(await viewer.nameAt(0.1, 4), "parse");
  await viewer.press("Escape");
  assert.match(await viewer.selected(), /995 ms/);
  await viewer.press("h", "End");
  assert.ok(await viewer.page.isVisible("#notice"));
});

test("one click compares the mean slow call with the mean usual one", async () => {
  viewer = await Viewer.open(browser, CALLS);
  await viewer.page.selectOption("#call", "work");
  await viewer.dragTimeline(0.1, 0.2);
  await viewer.page.click("#compare");
  assert.match(await viewer.text("#call-range"), /^Comparing 5 calls .* with 495 faster$/);
  assert.equal(await viewer.selected(), "all · slow 100 ms per call · usual 1 ms · +99 ms");
  assert.equal(await viewer.nameAt(0.3, 4), "compress");
  assert.match(await viewer.text("#tooltip"), /slow 59 ms per call · usual 0 s · \+59 ms/);
  assert.equal(await viewer.nameAt(0.594, 4), "parse");
  assert.match(await viewer.text("#tooltip"), /slow 1 ms per call · usual 1 ms/);
  const [slower, same] = [await viewer.colourAt(0.3, 4), await viewer.colourAt(0.594, 4)];
  assert.ok(slower.red > slower.blue + 80 && same.red === same.blue);
  assert.match(await viewer.text("#legend"), /more in slow calls/);
  await viewer.press("c");
  assert.match(await viewer.selected(), /^all · 100.0%/);
});

test("the address holds the call, its lengths and the comparison", async () => {
  viewer = await Viewer.open(browser, CALLS);
  await viewer.page.selectOption("#call", "work");
  await viewer.drag("#histogram", 0.5, 1.01);
  await viewer.press("c");
  const [range, figures] = [await viewer.text("#call-range"), await viewer.selected()];
  await viewer.reload();
  assert.deepEqual([await viewer.text("#call-range"), await viewer.selected()], [range, figures]);
  await viewer.travel(-1);
  assert.match(await viewer.text("#call-range"), /^Showing 5 calls/);
  await viewer.travel(-1);
  assert.match(await viewer.selected(), /^all · 100.0% · 995 ms/);
});

test("a running call can be shown, but is in no mean", async () => {
  viewer = await Viewer.open(browser, CALLS);
  await viewer.page.selectOption("#call", "fetch");
  await viewer.drag("#histogram", 0.9, 1.01);
  assert.equal(await viewer.nameAt(0.5, 4), "hang");
  await viewer.press("Escape", "c");
  assert.equal(await viewer.selected(), "all · slow 20 ms per call · usual 3 ms · +17 ms");
});

test("there is no comparison without the usual calls, and no histogram without calls", async () => {
  viewer = await Viewer.open(browser, convertFixture("format-2.pb.gz", "--slower-than", "50ms"));
  assert.ok(await viewer.page.isDisabled("#compare"));
  assert.match(await viewer.text("#call-range"), /only those slower than 50ms/);
  await viewer.close();
  viewer = await Viewer.open(browser, convert("app;main 1\n"));
  await viewer.press("c", "h");
  assert.ok(await viewer.page.isHidden("#calls-panel"));
});

test("a waker has its own colour, and no time in the table or the bottom-up graph", async () => {
  const folded = "app;lock;[sleeping];[woken by b];flush_[w] 900\napp;spin;[stolen] 100\n";
  viewer = await Viewer.open(browser, convert(folded));
  assert.equal(await viewer.nameAt(0.5, 5), "flush");
  assert.match(await viewer.text("#tooltip"), /ended 900 µs of waiting.*waker/);
  const [waker, waiter] = [await viewer.colourAt(0.5, 5), await viewer.colourAt(0.5, 2)];
  assert.ok(waker.red > waker.blue && waker.blue > waker.green && waiter.blue > waiter.red);
  assert.match(await viewer.text("#legend"), /stolen.*waker/);
  await viewer.press("2");
  assert.equal(await viewer.nameAt(0.5, 1), "[woken by b]");
  await viewer.press("3");
  const selves = Object.fromEntries((await viewer.rows()).map((cells) => [cells[4], cells[0]]));
  assert.deepEqual([selves.lock, selves.flush], ["90.0%", undefined]);
});
