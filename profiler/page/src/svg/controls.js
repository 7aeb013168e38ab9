// Lays the picture out to fit the window: a heading and controls that stay, and a graph that scrolls.

import { create, createSvg, svgElement } from "../dom.js";

export class Controls {
  /** @param {number} graphHeight The height of the deepest stack. */
  constructor(graphHeight) {
    const [title, subtitle] = ["title", "subtitle"].map((id) => {
      const text = svgElement(id).textContent ?? "";
      return Object.assign(create("div", `${id} shrinks`, text), { title: text });
    });
    const legend = [...svgElement("legend").querySelectorAll("rect")].map((rect) => {
      const swatch = create("div", "swatch");
      swatch.style.background = rect.getAttribute("fill") ?? "";
      return create("span", "", swatch, rect.nextElementSibling?.textContent ?? "");
    });
    this.search = Object.assign(/** @type {HTMLInputElement} */ (create("input", "")), {
      id: "search",
      type: "search",
      placeholder: "Search or regex ( / )",
      ariaLabel: "Search frames",
      spellcheck: false,
    });
    this.matches = Object.assign(create("span", "shrinks"), { id: "matches", role: "status" });
    this.reset = /** @type {HTMLButtonElement} */ (create("button", "", "Reset zoom"));
    this.reset.id = "reset-zoom";
    this.scroller = create("div", "", svgElement("graph"));
    Object.assign(this.scroller, { id: "scroller", tabIndex: 0 });
    this.scroller.style.height = `${graphHeight}px`;
    this.details = Object.assign(create("div", "bar"), { id: "details" });

    const layer = createSvg("foreignObject", { width: "100%", height: "100%" });
    const parts = [
      create("div", "", title, subtitle),
      create("div", "legend", ...legend),
      create("div", "bar", this.search, this.matches, this.reset),
      this.scroller,
      this.details,
    ];
    layer.append(create("div", "controls", ...parts));
    const picture = document.documentElement;
    for (const id of ["title", "subtitle", "legend"]) svgElement(id).remove();
    picture.removeAttribute("viewBox");
    picture.style.width = picture.style.height = "100%";
    picture.append(layer);
  }

  /**
   * A long name gives way to its figures.
   * @param {string} name
   * @param {string} figures
   */
  describe(name, figures) {
    this.details.replaceChildren(create("span", "shrinks", name), create("span", "", figures));
  }
}
