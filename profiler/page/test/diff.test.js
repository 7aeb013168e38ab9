// The page and the picture of a diff, whose every figure is known.

import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";

import { compare } from "./support.js";
import { VIEWPORTS, Viewer, launch } from "./viewer.js";

const BEFORE =
  "app;main;gone 200\napp;main;query;scan 200\napp;main;render 590\napp;main;tiny 10\n";
const AFTER = "app;main;query;scan 1380\napp;main;render 590\napp;main;tiny 30\n";
const [BY_SHARE, BY_TIME] = [compare(BEFORE, AFTER), compare(BEFORE, AFTER, "--by", "time")];

const browser = await launch();
/** @type {Viewer} */
let viewer;
afterEach(() => viewer.close());
after(() => browser.close());

for (const extension of ["svg", "html"]) {
  test(`a search in the ${extension} gives both shares`, async () => {
    viewer = await Viewer.open(browser, BY_SHARE[extension], { viewport: VIEWPORTS[1] });
    assert.equal(await viewer.search("scan"), "20.0% → 69.0% match");
    assert.equal(await viewer.search("gone"), "20.0% → 0.0% match");
    await viewer.close();
    viewer = await Viewer.open(browser, BY_TIME[extension], { viewport: VIEWPORTS[1] });
    assert.equal(await viewer.search("render"), "59.0% → 59.0% match");
    await (extension === "svg" ? viewer.clickBox("main") : viewer.clickAt(0.5, 2));
    assert.equal(await viewer.search("scan"), "20.0% → 69.0% of the zoom · 20.0% → 138.0% of all");
    assert.ok(await viewer.isInSight("#matches"));
  });
}

test("the graph is red where time grew, blue where it shrank, and grey within noise", async () => {
  viewer = await Viewer.open(browser, BY_TIME.html);
  assert.match(await viewer.text("#recorded"), /^Total \+100\.0%/);
  const [gone, query, render] = await Promise.all(
    [0.05, 0.5, 0.9].map((x) => viewer.colourAt(x, 3)),
  );
  assert.ok(gone.blue > gone.red + 80 && query.red > query.blue + 80 && render.red === render.blue);
  assert.equal(await viewer.nameAt(0.9, 3), "render");
  assert.equal(await viewer.text("#tooltip div"), "59.0% → 59.0% · 0.0 points, within noise");
});

test("the page calls noise what the table does", async () => {
  const counts = (step) =>
    Array.from({ length: 12 }, (_, at) => `app;f${10 + at} ${200 + step * at}\n`);
  viewer = await Viewer.open(browser, BY_SHARE.html);
  for (const basis of ["share", "time"]) {
    await viewer.close();
    const { html } = compare(counts(0).join(""), counts(25).join(""), "--by", basis);
    viewer = await Viewer.open(browser, html, {}, "#view=functions");
    const rows = (await viewer.rows()).filter((row) => row[4] !== "app");
    const inTable = Object.fromEntries(rows.map((row) => [row[4], row[0].startsWith("~")]));
    assert.equal(new Set(Object.values(inTable)).size, 2, "some changes are noise, and some not");
    await viewer.press("1", "ArrowDown", "ArrowDown");
    const inGraph = {};
    for (let step = 0; step < rows.length; step++) {
      inGraph[await viewer.text("#frame b")] = (await viewer.selected()).endsWith("within noise");
      await viewer.press("ArrowLeft");
    }
    assert.deepEqual(inGraph, inTable);
  }
});

test("the table leads with the function that changed, and each side can be seen alone", async () => {
  viewer = await Viewer.open(browser, BY_TIME.html);
  await viewer.press("3");
  const rows = (await viewer.rows()).map((row) => row.join(" "));
  assert.equal(rows[0], "+118.0 20.0% 138.0% +118.0 scan");
  await viewer.press("Enter");
  assert.equal(await viewer.text("#function-heading"), "scan · 20.0% → 138.0% · +118.0 points");
  assert.equal(await viewer.nameAt(0.5, 1, "#callers"), "query");
  await viewer.page.click("#sides >> text=After");
  await viewer.reload();
  assert.equal(await viewer.text("#function-heading"), "scan · total 69.0% · self 69.0%");
  await viewer.press("d", "d", "3");
  assert.deepEqual((await viewer.rows())[0], ["59.0%", "59.0%", "590", "render", ""]);
});
