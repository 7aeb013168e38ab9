// Makes pages with the real binary, and opens them in headless Chromium.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

const ROW_HEIGHT = 20;
const WORKSPACE = fileURLToPath(new URL("../../..", import.meta.url));
const TARGET = process.env.CARGO_TARGET_DIR ?? join(WORKSPACE, "target");
const PROFILER = process.env.PROFILER_BIN ?? join(TARGET, "debug/profiler");

const scratch = mkdtempSync(join(tmpdir(), "profiler-page-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));
let pagesMade = 0;

export function launch() {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((dir) => join(dir, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  assert.ok(executablePath, "install chromium, or set CHROMIUM");
  return chromium.launch({ executablePath, args: ["--disable-quic"] });
}

/**
 * Converts folded text, and returns the page's path.
 * @param {string} folded
 */
export function convert(folded) {
  const stem = join(scratch, `page-${++pagesMade}`);
  writeFileSync(`${stem}.folded`, folded);
  execFileSync(PROFILER, ["report", "-q", `${stem}.folded`, "-o", `${stem}.html`]);
  return `${stem}.html`;
}

/**
 * Converts a saved profile of `tests/fixtures`, and returns the page's path.
 * @param {string} name
 * @param {string[]} flags
 */
export function convertFixture(name, ...flags) {
  const [saved, page] = [
    join(WORKSPACE, "tests/fixtures", name),
    join(scratch, `page-${++pagesMade}.html`),
  ];
  execFileSync(PROFILER, ["report", "-q", saved, ...flags, "-o", page]);
  return page;
}

/**
 * Records, and returns the page's path with the same recording's other outputs.
 * @param {string[]} args
 */
export function record(args) {
  const stem = join(scratch, `page-${++pagesMade}`);
  const outputs = ["html", "folded", "txt"].flatMap((extension) => ["-o", `${stem}.${extension}`]);
  execFileSync(PROFILER, ["-q", ...outputs, "--stats", `${stem}.json`, ...args]);
  /** @param {string} extension */
  const read = (extension) => readFileSync(`${stem}.${extension}`, "utf8");
  const lines = read("folded").trimEnd().split("\n");
  return {
    path: `${stem}.html`,
    table: read("txt"),
    stats: JSON.parse(read("json")),
    /** @param {RegExp} pattern */
    sum: (pattern) =>
      lines
        .filter((line) => pattern.test(line))
        .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0),
  };
}

/**
 * Builds `known.c` under `name`, which is then its processes' name.
 * @param {string} name
 */
export function buildKnown(name) {
  const [source, output] = [join(WORKSPACE, "tests/workloads/known.c"), join(scratch, name)];
  execFileSync("gcc", ["-O2", "-pthread", source, "-o", output]);
  return output;
}

/** A page as its user sees it. */
export class Viewer {
  /**
   * @param {import("playwright-core").Browser} browser
   * @param {string} path
   * @param {import("playwright-core").BrowserContextOptions} options
   */
  static async open(browser, path, options = {}) {
    const viewport = { width: 1200, height: 800 };
    const viewer = new Viewer(await browser.newPage({ viewport, offline: true, ...options }), path);
    await viewer.page.goto(pathToFileURL(path).href);
    await viewer.page.waitForSelector(":root[data-theme]");
    return viewer;
  }

  /**
   * @param {import("playwright-core").Page} page
   * @param {string} path
   */
  constructor(page, path) {
    this.page = page;
    /** @type {string[]} */
    this.faults = [];
    page.on("pageerror", (error) => this.faults.push(String(error)));
    page.on("console", (message) => this.faults.push(message.text()));
    page.on("request", (request) => {
      if (request.url() !== pathToFileURL(path).href) this.faults.push(`fetched ${request.url()}`);
    });
  }

  /** No page may fail, log or fetch anything. */
  async close() {
    await this.page.close();
    assert.deepEqual(this.faults, []);
  }

  /** @param {string} selector */
  async text(selector) {
    return (await this.page.textContent(selector)) ?? "";
  }

  /** What the footer says of the selected frame. */
  selected() {
    return this.text("#frame");
  }

  /** @param {string[]} keys */
  async press(...keys) {
    for (const key of keys) await this.page.keyboard.press(key);
  }

  /**
   * @param {string} selector
   * @param {number} across From 0 at the left edge to 1 at the right.
   * @param {number} row
   */
  async pointAt(selector, across, row) {
    const box = await this.page.locator(selector).boundingBox();
    assert.ok(box, `${selector} is not on screen`);
    await this.page.mouse.move(box.x + across * box.width, box.y + (row + 0.5) * ROW_HEIGHT);
  }

  /** @type {(across: number, row: number) => Promise<string | null>} */
  async nameAt(across, row) {
    await this.pointAt("#flame-canvas", across, row);
    return (await this.page.isVisible("#tooltip")) ? this.text("#tooltip b") : null;
  }

  /** @type {(across: number, row: number) => Promise<void>} */
  async clickAt(across, row) {
    await this.pointAt("#flame-canvas", across, row);
    await this.page.mouse.down();
    await this.page.mouse.up();
  }

  /** @type {(from: number, to: number) => Promise<void>} */
  dragTimeline(from, to) {
    return this.drag("#timeline", from, to);
  }

  /** @type {(selector: string, from: number, to: number) => Promise<void>} */
  async drag(selector, from, to) {
    await this.pointAt(selector, from, 1);
    await this.page.mouse.down();
    await this.pointAt(selector, to, 1);
    await this.page.mouse.up();
  }

  /** @type {(across: number, row: number) => Promise<{red: number, green: number, blue: number}>} */
  colourAt(across, row) {
    return this.page.$eval(
      "#flame-canvas",
      (canvas, [fraction, y]) => {
        const copy = new OffscreenCanvas(1, 1).getContext("2d");
        copy.drawImage(canvas, -Math.round(fraction * canvas.width), -y);
        const pixel = copy.getImageData(0, 0, 1, 1);
        return { red: pixel.data[0], green: pixel.data[1], blue: pixel.data[2] };
      },
      [across, row * ROW_HEIGHT + 2],
    );
  }

  /** The cells of the function table. */
  rows() {
    return this.page.$$eval("#rows tr", (rows) =>
      rows.map((row) => [...row.cells].map((cell) => cell.textContent)),
    );
  }
}

/**
 * 100,000 distinct stacks of 32 frames, over 3,000 functions, with skewed weights.
 */
export function manyStacks() {
  let seed = 1;
  /** @param {number} below */
  const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
  const lines = Array.from({ length: 100_000 }, (_, stack) => {
    let frame = 0;
    const frames = Array.from({ length: 30 }, (__, depth) => {
      frame = (frame * 7 + 1 + Math.min(random(depth < 12 ? 3 : 5), random(4))) % 2900;
      return `module_${frame % 40}::function_${frame}`;
    });
    return `app;${frames.join(";")};leaf_${stack % 100} ${1 + (stack % 3)}`;
  });
  return `${lines.join("\n")}\n`;
}
