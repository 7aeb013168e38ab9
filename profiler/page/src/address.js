// Keeps the view in the address, so that a link, a reload and Back each bring it back.

/** @typedef {Record<string, string | undefined>} Settings One that is empty is left out. */

export class Address {
  /**
   * @param {() => Settings} current
   * @param {(settings: Settings) => void} restore
   */
  constructor(current, restore) {
    this.current = current;
    /** Typing a word or dragging a range changes the view many times, but is one step for Back. */
    this.isNewStep = true;
    /** Browsers limit how often the address may change, so a drag or a held key saves at its end. */
    this.isHeld = false;

    addEventListener("popstate", () => {
      this.isNewStep = true;
      restore(this.read());
    });
    const early = { capture: true };
    addEventListener("pointerdown", (event) => this.notePointer(event), early);
    addEventListener("keydown", (event) => this.noteKey(event), early);
    for (const type of ["focusin", "change"]) {
      addEventListener(type, () => (this.isNewStep = true), early);
    }
    for (const type of ["pointerup", "pointercancel", "keyup"]) {
      addEventListener(type, () => this.release());
    }
  }

  /** @param {PointerEvent} event */
  notePointer({ target, button }) {
    this.isNewStep = true;
    this.isHeld = target instanceof HTMLCanvasElement && button === 0;
  }

  /** @param {KeyboardEvent} event */
  noteKey({ target, key, repeat }) {
    const isTyping = target instanceof HTMLInputElement && key !== "Escape";
    const isPicking = target instanceof HTMLCanvasElement && key.startsWith("Arrow");
    this.isNewStep ||= !isTyping && !isPicking;
    this.isHeld = repeat;
  }

  release() {
    if (!this.isHeld) return;
    this.isHeld = false;
    this.save();
  }

  /** @returns {Settings} */
  read() {
    return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  }

  save() {
    if (this.isHeld) return;
    const settings = new URLSearchParams();
    for (const [key, value] of Object.entries(this.current())) if (value) settings.set(key, value);
    if (String(settings) === location.hash.slice(1)) return;
    const address = new URL(location.href);
    address.hash = String(settings);
    try {
      if (this.isNewStep) history.pushState(null, "", address);
      else history.replaceState(null, "", address);
    } catch {
      // A sandboxed frame has no address of its own, and the view works without one.
    }
    this.isNewStep = false;
  }
}

/**
 * A zoom as the address has it. The name makes sure that a file which was written again opens
 * whole, rather than on another frame.
 * @param {{from: number, depth: number}} place
 * @param {string} name
 */
export function zoomSetting({ from, depth }, name) {
  return depth ? `${from}.${depth}.${[...name.slice(0, 120)].slice(0, 60).join("")}` : "";
}

/**
 * The two numbers of a setting such as `1.5-4`.
 * @param {string | undefined} setting
 */
export function rangeOf(setting) {
  const ends = /^([\d.]+)-([\d.]+)$/
    .exec(setting ?? "")
    ?.slice(1)
    .map(Number);
  return ends && ends[0] <= ends[1] ? ends : null;
}
