// Pages made from folded text, whose every figure is known.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { after, afterEach, test } from "node:test";

import { convert, manyStacks } from "./support.js";
import { VIEWPORTS, Viewer, launch } from "./viewer.js";

const SHOP = convert(`shop;main;parse;alloc 10
shop;main;parse;parse;lex 20
shop;main;render 10
shop;main;render;alloc 30
shop;main;render;write_[k] 10
worker;run;operator[] 20
`);

const browser = await launch();
/** @type {Viewer} */
let viewer;
afterEach(() => viewer.close());
after(() => browser.close());

test("a click zooms in, and an ancestor or the button zooms out", async () => {
  viewer = await Viewer.open(browser, SHOP);
  assert.equal(await viewer.selected(), "all · 100.0% · 100 samples");
  assert.equal(await viewer.nameAt(0.9, 1), "worker");
  assert.equal(await viewer.nameAt(0.35, 4), null, "render's own time has nothing under it");
  await viewer.clickAt(0.5, 3);
  assert.equal(await viewer.selected(), "render · 50.0% · 50 samples · self 10.0%");
  assert.equal(await viewer.nameAt(0.9, 1), "shop");
  assert.equal(await viewer.nameAt(0.9, 4), "write");
  assert.match(await viewer.text("#tooltip"), /10 samples.*20\.0% of the zoom.*kernel/);
  await viewer.clickAt(0.5, 2);
  assert.equal(await viewer.nameAt(0.1, 3), "parse");
  await viewer.page.click("#reset-zoom");
  assert.equal(await viewer.nameAt(0.9, 1), "worker");
});

test("a search colours its frames, and counts each stack once", async () => {
  viewer = await Viewer.open(browser, SHOP);
  for (const [query, expected] of [
    ["parse", "30.0% match · 30 samples"],
    ["^(lex|write)$", "30.0% match · 30 samples"],
    ["operator[]", "20.0% match · 20 samples"],
    ["[sleeping]", "No match"],
    ["(", "No match"],
    ["Alloc", "No match"],
    ["alloc", "40.0% match · 40 samples"],
  ]) {
    await viewer.page.fill("#search", query);
    assert.equal(await viewer.text("#matches"), expected, query);
  }
  const [match, other] = [await viewer.colourAt(0.6, 4), await viewer.colourAt(0.6, 3)];
  assert.ok(match.blue > match.green + 50 && other.blue < other.green);
});

test("script frames have their own colour and their file, and hide the interpreter", async () => {
  const stack = "app;tally (shop/<b>.py:9)_[j];_PyEval_EvalFrameDefault;qsort;compiled_[j]";
  viewer = await Viewer.open(browser, convert(`${stack} 10\n`));
  assert.equal(await viewer.nameAt(0.5, 2), "tally (shop/<b>.py:9)");
  assert.equal(await viewer.nameAt(0.5, 3), "qsort");
  assert.match(await viewer.text("#legend"), /JIT.*script.*user/);
  const script = await viewer.colourAt(0.9, 2);
  assert.ok(script.green > script.blue && script.blue > script.red);
  for (const depth of [3, 4]) {
    const other = await viewer.colourAt(0.9, depth);
    assert.ok(other.red > other.blue);
  }
  await viewer.page.click("#views >> text=Functions");
  const row = (await viewer.rows()).find((cells) => cells[3] === "tally");
  assert.equal(row?.[4], "shop/<b>.py");
});

test("a wait for the GIL stands out, and takes no self time", async () => {
  const stack = "app;pay (a/b.py)_[j];[waiting for the GIL];[sleeping]";
  viewer = await Viewer.open(browser, convert(`${stack} 10\n`));
  assert.equal(await viewer.nameAt(0.5, 3), "[waiting for the GIL]");
  assert.match(await viewer.text("#legend"), /GIL wait/);
  assert.doesNotMatch(await viewer.text("#legend"), /incomplete/);
  const marker = await viewer.colourAt(0.9, 3);
  assert.ok(marker.red > marker.blue && marker.green > marker.blue);
  await viewer.page.click("#views >> text=Functions");
  assert.equal((await viewer.rows()).find((cells) => cells[4] === "pay")?.[0], "100.0%");
});

test("bottom-up starts from the running functions", async () => {
  viewer = await Viewer.open(browser, SHOP);
  await viewer.page.click("text=Bottom-up");
  await viewer.clickAt(0.2, 1);
  assert.equal(await viewer.selected(), "alloc · 40.0% · 40 samples");
  assert.equal(await viewer.nameAt(0.2, 2), "parse");
  assert.equal(await viewer.nameAt(0.3, 2), "render");
  assert.equal(await viewer.nameAt(0.3, 4), "shop");
});

test("the table sorts, counts recursion once, and leads to callers and callees", async () => {
  viewer = await Viewer.open(browser, SHOP);
  await viewer.page.click("#views >> text=Functions");
  assert.deepEqual((await viewer.rows())[0], ["40.0%", "40.0%", "40", "alloc", ""]);
  await viewer.page.click("th >> text=Total");
  assert.deepEqual((await viewer.rows())[0].slice(0, 2), ["0.0%", "80.0%"]);
  await viewer.page.fill("#search", "parse");
  assert.deepEqual(await viewer.rows(), [["0.0%", "30.0%", "0", "parse", ""]]);
  await viewer.search("");
  await viewer.chooseFunction("alloc");
  assert.equal(await viewer.text("#function-heading"), "alloc · total 40.0% · self 40.0%");
  assert.equal(await viewer.nameAt(0.2, 1, "#callers"), "parse");
  assert.equal(await viewer.nameAt(0.3, 1, "#callers"), "render");
  assert.match(await viewer.text("#tooltip"), /30.0% · 30 samples · 75.0% of the function/);
  assert.ok(await viewer.page.isHidden("#lines"));
  await viewer.travel(-1);
  assert.deepEqual((await viewer.rows())[0].slice(0, 2), ["0.0%", "80.0%"]);
  assert.equal(await viewer.text(":focus"), "alloc");
});

test("a function's callers and callees are merged, and its namesakes are not", async () => {
  const folded = `app;a;walk;leaf 10
app;b;walk_[i];leaf 20
app;b;walk;step;walk;leaf 30
app;b;walk 15
app;c;walk_[k];other_[k] 25
`;
  viewer = await Viewer.open(browser, convert(folded));
  await viewer.clickAt(0.05, 3);
  await viewer.page.click("#views >> text=Callers");
  assert.equal(await viewer.text("#function-heading"), "walk · total 75.0% · self 15.0%");
  assert.equal(await viewer.nameAt(0.99, 1, "#callers"), "b");
  assert.match(await viewer.text("#tooltip"), /65 samples/);
  assert.equal(await viewer.nameAt(0.99, 1, "#callees"), "leaf");
  assert.match(await viewer.text("#tooltip"), /60 samples/);
  await viewer.clickAt(0.5, 1, "#callees");
  await viewer.reload();
  assert.equal(await viewer.nameAt(0.01, 1, "#callees"), "leaf");
  await viewer.clickAt(0.5, 1, "#callees");
  await viewer.press("4");
  assert.equal(await viewer.text("#function-heading"), "leaf · total 60.0% · self 60.0%");
});

test("the process filter narrows every view, and leaves a zoom that it empties", async () => {
  viewer = await Viewer.open(browser, SHOP);
  await viewer.clickAt(0.5, 3);
  await viewer.page.selectOption("#process", { label: "worker · 20.0%" });
  assert.equal(await viewer.selected(), "all · 100.0% · 20 samples");
  assert.equal(await viewer.nameAt(0.1, 2), "run");
  await viewer.press("3");
  assert.deepEqual((await viewer.rows())[0], ["100.0%", "100.0%", "20", "operator[]", ""]);
});

test("the keyboard alone does everything", async () => {
  viewer = await Viewer.open(browser, SHOP);
  await viewer.press("ArrowDown", "ArrowDown", "ArrowDown");
  assert.match(await viewer.selected(), /^render/);
  await viewer.press("ArrowLeft", "ArrowLeft", "Enter", "ArrowDown");
  assert.equal(await viewer.selected(), "parse · 20.0% · 20 samples · 66.7% of the zoom");
  await viewer.press("Backspace");
  assert.match(await viewer.selected(), /^main/);
  await viewer.press("/", "l", "e", "x", "Enter");
  assert.equal(await viewer.text("#matches"), "25.0% of the zoom · 20.0% of all");
  await viewer.press("Escape");
  assert.match(await viewer.selected(), /^all/);
  await viewer.press("Escape", "2", "ArrowDown");
  assert.equal(await viewer.text("#matches"), "");
  assert.match(await viewer.selected(), /^alloc/);
  await viewer.press("3", "ArrowDown", "Enter");
  assert.match(await viewer.text("#function-heading"), /^lex /);
  await viewer.press("p", "ArrowDown", "1");
  assert.equal(await viewer.selected(), "all · 100.0% · 80 samples");
  await viewer.page.click("#theme");
  await viewer.press("ArrowDown");
  assert.match(await viewer.selected(), /^shop/);
  await viewer.press("?");
  assert.ok(await viewer.page.isVisible("#keys"));
});

test("the arrows pass over frames that are too narrow to see", async () => {
  const folded = "app;a;x 5000\napp;b;x 1\napp;c;x 1\napp;d;y 4000\napp;d;y;hair 1\n";
  viewer = await Viewer.open(browser, convert(folded));
  await viewer.press("ArrowDown", "ArrowDown", "ArrowRight");
  assert.match(await viewer.selected(), /^d /);
  await viewer.press("ArrowDown", "ArrowDown");
  assert.match(await viewer.selected(), /^y /);
  await viewer.press("ArrowLeft");
  assert.match(await viewer.selected(), /^x · 55.5%/);
});

test("a double click low in a scrolled graph stays on its frame", async () => {
  const tower = (name, depth) => Array.from({ length: depth }, (_, at) => name + at).join(";");
  const folded = `${tower("deep", 200)} 1\n${tower("low", 50)} 1\n`;
  viewer = await Viewer.open(browser, convert(folded), { viewport: VIEWPORTS[1] });
  await viewer.page.$eval("#flame", (box) => box.scrollTo(0, 400));
  for (const row of [28, 2]) {
    await viewer.page.waitForFunction(() => new Promise(requestAnimationFrame));
    const name = await viewer.nameAt(0.75, row);
    await viewer.clickAt(0.75, row);
    await viewer.clickAt(0.75, row);
    assert.equal(await viewer.text("#frame b"), name);
  }
});

test("an address that fits no part of the page opens it whole", async () => {
  const hashes = [
    "#view=__proto__&zoom=1.3.other&range=1-2&process=gone&thread=x/1&side=after&call=f",
    "#zoom=99999.1e9.x&range=.-.&sort=constructor&%=%",
  ];
  viewer = await Viewer.open(browser, SHOP);
  for (const hash of hashes) {
    await viewer.close();
    viewer = await Viewer.open(browser, SHOP, {}, hash);
    assert.equal(await viewer.selected(), "all · 100.0% · 100 samples");
  }
});

test("the theme follows the system, and can be switched", async () => {
  viewer = await Viewer.open(browser, SHOP, { colorScheme: "dark" });
  const dark = await viewer.colourAt(0.5, 0);
  await viewer.page.click("#theme");
  assert.ok(dark.red < 128 && (await viewer.colourAt(0.5, 0)).red > 128);
});

test("hostile names stay text", async () => {
  const names = [
    "</script><script>console.log('ran')</script>",
    "<img src=missing.png onerror=console.log('ran')>",
    "<!--<script>",
    "\"'`${1}\\ &amp",
    "__proto__",
    "constructor",
    "火焰🔥",
    "x".repeat(500),
  ];
  viewer = await Viewer.open(browser, convert(names.map((it) => `${it};${it} 1\n`).join("")));
  const shown = [];
  for (const index of names.keys()) shown.push(await viewer.nameAt((index + 0.5) / 8, 2));
  assert.deepEqual(shown.sort(), names.toSorted());
  for (const index of names.keys()) {
    await viewer.press("3");
    assert.deepEqual((await viewer.rows()).map((row) => row[3]).sort(), names.toSorted());
    const name = (await viewer.rows())[index][3];
    await viewer.page.locator("#functions tbody tr").nth(index).click();
    await viewer.reload();
    assert.equal(await viewer.text("#function-heading"), `${name} · total 12.5% · self 12.5%`);
  }
  assert.equal(await viewer.page.locator("img, script").count(), 2, "the data and our script");
});

test("hostile names stay text in the picture", async () => {
  const names = [
    "</script><script>console.log('ran')</script>",
    "]]><img src=x>",
    "&amp\"'",
    "火焰🔥",
  ];
  viewer = await Viewer.open(browser, convert(names.map((it) => `${it} 1\n`).join(""), "svg"));
  for (const name of names) {
    assert.equal(await viewer.search(name), "25.0% match · 1 sample");
    await viewer.clickBox(name);
    await viewer.reload();
    assert.equal(await viewer.text("#details"), `${name} (1 sample, 25.00%)`);
    await viewer.page.click("#reset-zoom");
  }
  assert.equal(await viewer.page.locator("img, script").count(), 1);
});

test("the page's policy forbids fetching", async () => {
  viewer = await Viewer.open(browser, SHOP);
  const attempt = () => fetch("data:,text").then(String, (error) => error.name);
  assert.equal(await viewer.page.evaluate(attempt), "TypeError");
  assert.ok(viewer.faults.splice(0).some((fault) => fault.includes("Content Security Policy")));
});

test("the selection scrolls a deep stack into view", async () => {
  const frames = Array.from({ length: 1000 }, (_, depth) => `level_${depth + 1}`);
  viewer = await Viewer.open(browser, convert(`${frames.join(";")} 1\n`));
  await viewer.press(...Array(50).fill("ArrowDown"));
  assert.match(await viewer.selected(), /^level_50 /);
  assert.ok(await viewer.page.$eval("#flame", (box) => box.scrollTop > 0));
  await viewer.page.$eval("#flame", async (box) => {
    box.scrollTop = 900 * 20;
    await new Promise(requestAnimationFrame);
  });
  assert.equal(await viewer.nameAt(0.5, 5), "level_905");
});

test("100,000 distinct stacks add up in every view", async () => {
  const folded = manyStacks();
  assert.equal(new Set(folded.match(/^\S+/gm)).size, 100_000);
  viewer = await Viewer.open(browser, convert(folded));
  assert.equal(await viewer.selected(), "all · 100.0% · 199,999 samples");
  await viewer.press("2", "ArrowDown");
  assert.match(await viewer.selected(), /^leaf_\d+ · 1\.0% · 2,001 samples/);
  await viewer.press("3");
  assert.deepEqual((await viewer.rows())[0].slice(0, 3), ["1.0%", "1.0%", "2,001"]);
  await viewer.press("Enter");
  assert.match(await viewer.selected(), /^leaf_\d+ · 1\.0% · 2,001 samples/);
  await viewer.close();
  viewer = await Viewer.open(browser, convert(folded, "svg"));
  assert.equal(await viewer.search("leaf_"), "100.0% match · 199,999 samples");
});

test("a damaged file says so", async () => {
  const path = convert("a;b 1\n");
  viewer = await Viewer.open(browser, path);
  writeFileSync(path, readFileSync(path, "utf8").replace(">H4sI", ">AAAA"));
  await viewer.page.reload();
  await viewer.page.waitForSelector("text=This file is damaged");
});
