// What a user first sees of a real build and of a program with threads, in a wide window and in a
// narrow one. The recording's folded text is the truth.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, test } from "node:test";

import { WORKLOADS, build, record, report } from "./support.js";
import { VIEWPORTS, Viewer, launch } from "./viewer.js";

const source = join(WORKLOADS, "names/templates.cpp");
const compiler = record(["-F", "7919", "--", "g++", "-c", source, "-o", "templates.o"]);
// Its shares are checked against its own clock, so the rate is `HIGH_RATE` of tests/src/lib.rs.
const crew = record(["-F", "3989", "--", build("crew"), "3200"]);

/** Each recording, a wide frame near its root, and searches with what they mean. */
const SUBJECTS = {
  "a build": [compiler, "cc1plus", { "g++": /g\+\+/i, "cc1plus+0x": /cc1plus\+0x/ }],
  threads: [crew, "pack", { "^burn$": /^burn$/, "^(load|main)$": /^(load|main)$/ }],
};
const SEARCHES = {
  memset: /memset/i,
  page_fault: /page_fault/i,
  sample: /sample/i,
  "[sleeping]": /\[sleeping]/,
  "%": /%/,
};

const browser = await launch();
/** @type {Viewer} */
let viewer;
afterEach(() => viewer.close());
after(() => browser.close());

/** The frames of at least a tenth of the samples, by their depth and name. */
function wideFrames({ stacks, sum }, deepest) {
  const all = sum(/./);
  const under = (holders, depth) => {
    if (depth > deepest) return [];
    const byName = new Map();
    for (const stack of holders.filter(({ names }) => names.length >= depth)) {
      const name = stack.names[depth - 1];
      if (!byName.has(name)) byName.set(name, []);
      byName.get(name).push(stack);
    }
    return [...byName].flatMap(([name, through]) => {
      const share = through.reduce((total, { value }) => total + value, 0) / all;
      return share < 0.1 ? [] : [{ name, depth, share }, ...under(through, depth + 1)];
    });
  };
  return under(stacks, 1);
}

/** Checks a percentage as the page prints it. */
function assertShare(text, part, whole) {
  const shown = parseFloat(text.replace(/^[<>]/, ""));
  assert.ok(Math.abs(shown - (100 * part) / whole) <= 0.1001, `${text}, for ${part} of ${whole}`);
}

async function assertSearches(recording, searches) {
  for (const [query, meaning] of Object.entries({ ...SEARCHES, ...searches })) {
    const matched = recording.sumThrough(meaning);
    const said = await viewer.search(query);
    assert.ok(await viewer.isInSight("#matches"), query);
    if (!matched) assert.equal(said, "No match", query);
    else assert.match(said, new RegExp(` · ${matched.toLocaleString("en-US")} samples?$`), query);
    if (matched) assertShare(said, matched, recording.sum(/./));
  }
}

/** Checks the share of a search under the zoomed frame, which is the only one of its name. */
async function assertZoomedSearch(recording, zoomed, query) {
  const under = ({ names }) => names.includes(zoomed);
  const matches = ({ names }) => names.some((name) => name.includes(query));
  const [ofZoom, ofAll] = (await viewer.search(query)).split(" of the zoom · ");
  const matched = recording.sumWhere((stack) => under(stack) && matches(stack));
  assertShare(ofZoom, matched, recording.sumWhere(under));
  assertShare(ofAll, recording.sumWhere(matches), recording.sum(/./));
  assert.ok(await viewer.isInSight("#matches"));
}

/** Checks that a link, a reload, Back and Forward each bring back what `look` sees. */
async function assertRestored(path, viewport, look, oneStepBack) {
  const now = await look();
  assert.notDeepEqual(now, oneStepBack);
  await viewer.reload();
  assert.deepEqual(await look(), now, "after a reload");
  await viewer.travel(-1);
  assert.deepEqual(await look(), oneStepBack, "after Back");
  await viewer.travel(1);
  assert.deepEqual(await look(), now, "after Forward");
  const hash = await viewer.hash;
  await viewer.close();
  viewer = await Viewer.open(browser, path, { viewport }, hash);
  assert.deepEqual(await look(), now, "from a link");
}

/** Zooms the page to the frame of this name that the most samples pass through. */
async function zoomTo(name) {
  for (let row = 0; row < 8 && (await viewer.text("#frame b")) !== name; row++) {
    await viewer.press("ArrowDown");
  }
  await viewer.press("Enter");
  assert.equal(await viewer.text("#frame b"), name);
}

/** Where each part of the page is. */
function places() {
  return viewer.page.$$eval("header, #timeline, nav *, main, footer", (all) =>
    all
      .filter((it) => !it.matches("option, #matches"))
      .map((it) => JSON.stringify(it.getBoundingClientRect())),
  );
}

for (const viewport of VIEWPORTS) {
  for (const [subject, [recording, wide, searches]] of Object.entries(SUBJECTS)) {
    const where = `${subject} at ${viewport.width} px`;
    const query = recording === crew ? "burn" : "alloc";

    test(`the SVG of ${where} opens on its widest frames, searches truly and can be linked to`, async () => {
      assert.ok(recording.stats.samples > 10_000, `${recording.stats.samples} samples`);
      viewer = await Viewer.open(browser, recording.svg, { viewport });
      const [labels, widest] = [await viewer.labels(), wideFrames(recording, 30)];
      assert.ok(widest.length >= 5);
      for (const { name, depth, share } of widest) {
        const isIt = (it) =>
          it.name === name && it.depth === depth && Math.abs(it.share - share) < 0.005;
        const label = labels.find(isIt)?.label ?? assert.fail(`${name} is out of sight`);
        assert.ok(name.startsWith(label.replace(/…$/, "")), label);
      }
      for (const part of ["#search", "#details"]) assert.ok(await viewer.isInSight(part), part);
      await assertSearches(recording, searches);

      const look = async () => [await viewer.text("#matches"), await viewer.labels()];
      await viewer.search("");
      await viewer.clickBox(wide);
      const zoomed = await look();
      await assertZoomedSearch(recording, wide, query);
      await assertRestored(recording.svg, viewport, look, zoomed);
    });

    test(`the page of ${where} searches truly, stays still and can be linked to`, async () => {
      viewer = await Viewer.open(browser, recording.path, { viewport });
      const atFirst = await places();
      await assertSearches(recording, searches);
      await viewer.press("Escape");
      await zoomTo(wide);
      await assertZoomedSearch(recording, wide, query);
      await viewer.page.selectOption(recording === crew ? "#thread" : "#process", { index: 1 });

      const look = async () => [
        ...(await viewer.page.locator("#frame, #matches, #range, :checked").allTextContents()),
        await viewer.page.inputValue("#search"),
      ];
      const whole = await look();
      await viewer.dragTimeline(0.05, 0.8);
      assert.equal(await viewer.text("#frame b"), wide, "the zoom stays");
      assert.deepEqual(await places(), atFirst);
      assert.ok(await viewer.isInSight("#frame"));
      await assertRestored(recording.path, viewport, look, whole);
    });
  }
}

test("threads are listed by name, and their shares follow the range", async () => {
  viewer = await Viewer.open(browser, crew.path);
  const [, packers, first, second, loader] = await viewer.options("#thread");
  const shares = [packers, first, second, loader].map((it) => parseFloat(it.split(" · ")[1]));
  assert.match(
    `${packers}|${first}|${loader}`,
    /^packer \(2 threads\).*packer \(\d+\).*loader \(\d+\)/,
  );
  [70, 35, 35, 30].forEach((share, at) => assert.ok(Math.abs(shares[at] - share) < 4, `${shares}`));
  await viewer.page.selectOption("#thread", { label: loader });
  assert.equal(await viewer.search("^pack$"), "No match");
  await viewer.page.selectOption("#thread", { index: 0 });
  // The middle of the last turn: at its end, the main thread runs too.
  await viewer.dragTimeline(0.85, 0.75);
  assert.match(
    (await viewer.options("#thread")).join("|"),
    /^All threads\|packer \(\d+\) · 100.0%$/,
  );
});

test("a function's lines have their shares, and their text only on request", async () => {
  const text = readFileSync(join(WORKLOADS, "crew.c"), "utf8").split("\n");
  const sorting = text.findIndex((line) => line.includes("<b>sort</b>")) + 1;
  for (const flag of ["--lines", "--embed-source"]) {
    if (flag !== "--lines") await viewer.close();
    viewer = await Viewer.open(
      browser,
      report(crew.saved, flag),
      {},
      "#view=callers&function=pack",
    );
    const rows = await viewer.rows("#lines");
    for (const [number, share] of [
      [sorting, 50],
      [sorting + 1, 20],
    ]) {
      const [, total, , shown] = rows.find((row) => row[2] === String(number));
      assert.ok(Math.abs(parseFloat(total) - share) < 4, total);
      assert.equal(shown, flag === "--lines" ? "" : text[number - 1]);
    }
    assert.equal(await viewer.nameAt(0.5, 1, "#callees"), "burn");
    const [share] = (await viewer.text("#tooltip div")).split(" · ");
    assertShare(share, crew.sum(/;pack;burn/), crew.sum(/./));
    const page = await viewer.page.evaluate(async () => {
      const bytes = Uint8Array.from(atob(document.querySelector("#profile").text), (it) =>
        it.charCodeAt(0),
      );
      return new Response(
        new Response(bytes).body.pipeThrough(new DecompressionStream("gzip")),
      ).text();
    });
    assert.equal(page.includes("weigh"), flag === "--embed-source");
    assert.ok(!page.includes("Named threads"), "text far from any sample stays out");
  }
});
