// A table that sorts, grows by pages, and whose rows can be chosen.

import { create, element, isShortcut } from "./dom.js";
import { formatCount, formatShare } from "./format.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} heading
 * @property {string} style Its cells' class. The cell of the class `name` is the row's button.
 * @property {(row: Row) => string} text
 * @property {(row: Row) => number | string} [key] Numbers sort downwards, and text upwards.
 * @property {(row: Row) => number} [bar] From 0 to 1.
 */

/**
 * @template Row
 * @typedef {object} Sheet
 * @property {Column<Row>[]} columns
 * @property {Row[]} rows In the order that they have until the user sorts them.
 * @property {string} [sortedBy] The heading of the column that gives that order.
 * @property {boolean} [isWhole] Whether all rows show at once.
 * @property {string} [note]
 * @property {(row: Row) => boolean} [isMuted]
 * @property {(row: Row) => void} [choose]
 */

const ROWS_PER_PAGE = 200;

/**
 * @template Row
 * @param {string} heading
 * @param {(row: Row) => number} value
 * @param {number} all
 * @returns {Column<Row>}
 */
export function shareColumn(heading, value, all) {
  const text = (/** @type {Row} */ row) => formatShare(value(row), all);
  return { heading, style: "share", text, key: value, bar: (row) => value(row) / all };
}

/** @template Row */
export class Table {
  /**
   * @param {string} id The element that it fills.
   * @param {() => void} onSort
   */
  constructor(id, onSort) {
    this.onSort = onSort;
    /** @type {Sheet<Row>} */
    this.sheet = { columns: [], rows: [] };
    /** The heading that the user sorted by, if any. */
    this.sort = "";
    this.limit = ROWS_PER_PAGE;
    /** The name of the row that the user last chose. */
    this.chosenName = "";
    this.head = create("tr", "");
    this.body = create("tbody", "");
    this.more = create("button", "link more");
    this.box = element(id);
    this.box.append(create("table", "", create("thead", "", this.head), this.body), this.more);

    this.more.addEventListener("click", () => {
      const shown = this.limit;
      this.limit *= 2;
      this.draw();
      this.focusRow(shown);
    });
    this.body.addEventListener("keydown", (event) => this.press(event));
  }

  /** @param {Sheet<Row>} sheet */
  show(sheet) {
    this.sheet = sheet;
    this.limit = sheet.isWhole ? Infinity : ROWS_PER_PAGE;
    this.draw();
  }

  get focusedRow() {
    return [...this.body.children].findIndex((row) => row.matches(":focus-within"));
  }

  /** @param {number} index */
  focusRow(index) {
    this.body.children[index]?.querySelector("button")?.focus();
  }

  /** Someone who comes back from a row goes on from that row. */
  focus() {
    if (this.focusedRow >= 0) return;
    const buttons = [...this.body.querySelectorAll("button")];
    (buttons.find(({ textContent }) => textContent === this.chosenName) ?? buttons.at(0))?.focus();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const step = Number(event.key === "ArrowDown") - Number(event.key === "ArrowUp");
    if (!step || isShortcut(event)) return;
    event.preventDefault();
    this.focusRow(this.focusedRow + step);
  }

  draw() {
    const { columns, rows, sortedBy } = this.sheet;
    const sorting = columns.find(({ heading }) => heading === this.sort);
    const key = sorting?.key;
    const ordered = key ? rows.toSorted((a, b) => compareKeys(key(a), key(b))) : rows;
    const marked = sorting?.heading ?? sortedBy;
    const { focusedRow } = this;
    this.head.replaceChildren(...columns.map((it) => this.headingOf(it, it.heading === marked)));
    this.body.replaceChildren(...ordered.slice(0, this.limit).map((row) => this.rowOf(row)));
    this.focusRow(Math.min(focusedRow, this.body.children.length - 1));
    this.more.hidden = rows.length <= this.limit;
    this.more.textContent = `Show more (${formatCount(rows.length - this.limit)} left)`;
  }

  /**
   * @param {Column<Row>} column
   * @param {boolean} isSorted
   */
  headingOf({ heading, style, key }, isSorted) {
    if (!key) return create("th", style, heading);
    const button = create("button", "", heading);
    button.addEventListener("click", () => {
      this.sort = heading === this.sheet.sortedBy ? "" : heading;
      this.draw();
      this.focusRow(0);
      this.onSort();
    });
    const cell = create("th", style, button);
    if (isSorted) cell.ariaSort = ["name", "file"].includes(style) ? "ascending" : "descending";
    return cell;
  }

  /** @param {Row} row */
  rowOf(row) {
    const { columns, choose, isMuted } = this.sheet;
    const cells = columns.map(({ style, text, bar }) => {
      const cell = create(
        "td",
        style,
        style === "name" ? create("button", "", text(row)) : text(row),
      );
      if (bar) cell.style.setProperty("--share", `${100 * bar(row)}%`);
      else cell.title = text(row);
      return cell;
    });
    const created = create("tr", isMuted?.(row) ? "muted" : "", ...cells);
    created.addEventListener("click", () => {
      this.chosenName = created.querySelector("button")?.textContent ?? "";
      choose?.(row);
    });
    return created;
  }
}

/**
 * @param {number | string} a
 * @param {number | string} b
 */
function compareKeys(a, b) {
  const order = Number(a > b) - Number(a < b);
  return typeof a === "number" ? -order : order;
}
