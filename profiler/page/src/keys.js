// The keys that work wherever the focus is.

import { isShortcut, typedElement } from "./dom.js";

/** @import { Page } from "./main.js" */

/** @param {Page} page */
export function bindKeys(page) {
  const help = typedElement("keys", HTMLDialogElement);
  typedElement("show-keys", HTMLButtonElement).addEventListener("click", () => help.showModal());
  /** Each arrow in a closed list is a choice, and must not take the focus from it. */
  let isStepping = false;
  document.addEventListener("keydown", (event) => {
    isStepping = !event.altKey && /^(Arrow|Page|Home|End)/.test(event.key);
    if (event.defaultPrevented || isShortcut(event) || help.open) return;
    const action = bindings(page, help, event)[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  });
  for (const type of ["keyup", "pointerdown"]) {
    document.addEventListener(type, () => (isStepping = false));
  }
  document.addEventListener("change", ({ target }) => {
    if (target instanceof HTMLSelectElement && !isStepping) page.view.focus();
  });
}

/**
 * What each key does, given where the focus is.
 * @param {Page} page
 * @param {HTMLDialogElement} help
 * @param {KeyboardEvent} event
 * @returns {Record<string, (() => void) | undefined>}
 */
function bindings(page, help, event) {
  const { query, filters } = page;
  const leave = () => page.view.focus();
  if (event.target === query) return { Enter: leave, Escape: () => (page.find(""), leave()) };
  const anywhere = {
    ...Object.fromEntries(page.buttons.map((button, at) => [at + 1, () => button.click()])),
    "/": () => (query.focus(), query.select()),
    "?": () => help.showModal(),
    c: () => filters.histogram?.button.click(),
    d: () => filters.sides?.chooseNext(),
    h: () => filters.histogram?.canvas.focus(),
    p: () => filters.tasks.processes.list.focus(),
    P: () => filters.tasks.threads.list.focus(),
    r: () => filters.timeline.canvas.focus(),
    t: () => page.switchTheme(),
    Escape: () => page.widen(),
  };
  if (event.target instanceof HTMLSelectElement)
    return { ...anywhere, Enter: leave, Escape: leave };
  if (event.target instanceof Element && event.target.closest("#lines")) return anywhere;
  // A button has no use for these, so they go to the view.
  const move = () => (leave(), page.graph?.press(event));
  const moves = ["ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight", "Backspace"];
  return { ...anywhere, ...Object.fromEntries(moves.map((key) => [key, move])) };
}
