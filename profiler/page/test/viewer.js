// Opens pages and pictures in headless Chromium.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

const ROW_HEIGHT = 20;

/** A laptop's window, and half of a wider screen. */
export const VIEWPORTS = [1280, 800].map((width) => ({ width, height: 800 }));

export function launch() {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((dir) => join(dir, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  assert.ok(executablePath, "install chromium, or set CHROMIUM");
  return chromium.launch({ executablePath, args: ["--disable-quic"] });
}

/** A page or an SVG as its user sees it. */
export class Viewer {
  /**
   * @param {import("playwright-core").Browser} browser
   * @param {string} path
   * @param {import("playwright-core").BrowserContextOptions} options
   * @param {string} hash
   */
  static async open(browser, path, options = {}, hash = "") {
    const viewport = { width: 1200, height: 800 };
    const viewer = new Viewer(await browser.newPage({ viewport, offline: true, ...options }), path);
    await viewer.page.goto(pathToFileURL(path).href + hash);
    await viewer.ready();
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
      const [url] = request.url().split("#");
      if (url !== pathToFileURL(path).href) this.faults.push(`fetched ${url}`);
    });
  }

  /** The page sets its theme, and the SVG adds its controls, in the task that first draws them. */
  async ready() {
    await this.page.waitForFunction(() => {
      const isDrawn = document.documentElement.dataset.theme || document.getElementById("scroller");
      return Boolean(isDrawn) || !document.querySelector("script");
    });
  }

  async reload() {
    await this.page.reload();
    await this.ready();
  }

  /** @param {number} steps -1 is Back, and 1 is Forward. */
  travel(steps) {
    return this.page.evaluate(async (by) => {
      history.go(by);
      await new Promise((resolve) => addEventListener("popstate", resolve, { once: true }));
    }, steps);
  }

  get hash() {
    return this.page.evaluate(() => location.hash);
  }

  /**
   * Returns what is said of the matches.
   * @param {string} query
   */
  async search(query) {
    await this.page.fill("#search", query);
    return this.text("#matches");
  }

  /**
   * Whether all of the element is in the window, with nothing cut from it or laid over it.
   * @param {string} selector
   */
  isInSight(selector) {
    return this.page.$eval(selector, (it) => {
      const { left, right, top, bottom } = it.getBoundingClientRect();
      const isWhole = it.scrollWidth <= it.clientWidth + 1 || it.matches("input");
      const ends = [left + 4, right - 4].map((x) =>
        document.elementFromPoint(x, (top + bottom) / 2),
      );
      return isWhole && top >= 0 && bottom <= innerHeight && ends.every((end) => it.contains(end));
    });
  }

  /** @param {string} list */
  options(list) {
    return this.page.locator(`${list} option`).allTextContents();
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

  /** @type {(across: number, row: number, graph?: string) => Promise<string | null>} */
  async nameAt(across, row, graph = "#flame") {
    await this.pointAt(`${graph} canvas`, across, row);
    return (await this.page.isVisible("#tooltip")) ? this.text("#tooltip b") : null;
  }

  /** @type {(across: number, row: number, graph?: string) => Promise<void>} */
  async clickAt(across, row, graph = "#flame") {
    await this.pointAt(`${graph} canvas`, across, row);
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

  /** The cells of a table. */
  rows(table = "#functions") {
    return this.page.$$eval(`${table} tbody tr`, (rows) =>
      rows.map((row) => [...row.cells].map((cell) => cell.textContent)),
    );
  }

  /** @param {string} name */
  chooseFunction(name) {
    return this.page.locator("#functions td").getByRole("button", { name, exact: true }).click();
  }

  /**
   * Clicks the SVG's widest box of this name.
   * @param {string} name
   */
  async clickBox(name) {
    const label = (await this.labels()).find((it) => it.name === name);
    assert.ok(label, `${name} has no label in sight`);
    await this.page.mouse.click(label.x, label.y);
  }

  /** The SVG's labels in sight, of the boxes that take a twentieth of the width or more. */
  labels() {
    return this.page.evaluate(() =>
      [...document.querySelectorAll("#boxes g > text")].flatMap((text) => {
        const [title, rect] = text.parentElement.children;
        const share = rect.width.baseVal.value / rect.ownerSVGElement.width.baseVal.value;
        const { left, top, width, height } = text.getBoundingClientRect();
        const [x, y] = [left + width / 2, top + height / 2];
        if (share < 0.05 || document.elementFromPoint(x, y) !== text) return [];
        const name = title.textContent.replace(/ \([^()]*\)$/, "");
        const depth = Number(rect.dataset.at.split(" ")[2]);
        return [{ name, label: text.textContent, depth, share, x, y }];
      }),
    );
  }
}
