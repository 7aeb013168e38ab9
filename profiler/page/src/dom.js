// Small helpers over the document.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function typedElement(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no #${id}`);
  return found;
}

/** @param {string} id */
export function element(id) {
  return typedElement(id, HTMLElement);
}

/**
 * Strings among `children` become text, never markup.
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function create(tag, className, ...children) {
  // In an SVG file, elements are not HTML unless they say so.
  const created = document.createElementNS("http://www.w3.org/1999/xhtml", tag);
  if (className) created.className = className;
  created.append(...children);
  return created;
}

/** @param {string} id */
export function svgElement(id) {
  const found = document.querySelector(`#${id}`);
  if (!(found instanceof SVGElement)) throw new Error(`the picture has no #${id}`);
  return found;
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
export function createSvg(tag, attributes) {
  const created = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) created.setAttribute(name, value);
  return created;
}

/**
 * Clears `canvas`, and returns a context that draws in CSS pixels at the screen's resolution.
 * @param {HTMLCanvasElement} canvas
 */
export function blankContext(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = canvas.getContext("2d");
  if (!context) throw new Error("this browser cannot draw on a canvas");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  context.textBaseline = "middle";
  return context;
}

/**
 * Whether the key belongs to the browser's own shortcuts.
 * @param {KeyboardEvent} event
 */
export function isShortcut(event) {
  return event.ctrlKey || event.metaKey || event.altKey;
}
