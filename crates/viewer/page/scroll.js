// Remembers how far each box is scrolled, by its `data-scroll` key.
//
// A box with `data-virtual` is redrawn as it scrolls. One with `data-follows` stays at its end.

import { redraw } from "./state.js";

/** @type {Map<string, {top: number, width: number, height: number, isAtEnd: boolean}>} */
const places = new Map();
/** The key whose place each element has been given. @type {WeakMap<Element, string>} */
const restored = new WeakMap();

/** @param {string} key */
export const placeOf = (key) =>
  places.get(key) ?? { top: 0, width: 800, height: 800, isAtEnd: false };

/** @param {HTMLElement} box */
function measure(box) {
  const key = box.dataset.scroll;
  if (!key || restored.get(box) !== key || !box.clientHeight) return;
  const before = placeOf(key);
  const { scrollTop: top, clientWidth: width, clientHeight: height } = box;
  const isAtEnd =
    box.scrollHeight - top - height < 8 && (top > 0 || box.dataset.follows === "always");
  places.set(key, { top, width, height, isAtEnd });
  const hasMoved = top !== before.top || width !== before.width || height !== before.height;
  if (hasMoved && box.dataset.virtual) redraw();
}

/** @param {Event} event */
export function noteScroll({ target }) {
  if (target instanceof HTMLElement) measure(target);
}

/** Call it after each drawing. */
export function settleScrolls() {
  for (const box of document.querySelectorAll("[data-scroll]")) {
    if (!(box instanceof HTMLElement)) continue;
    const key = box.dataset.scroll ?? "";
    if (!box.clientHeight) {
      restored.delete(box);
      continue;
    }
    const place = placeOf(key);
    if (restored.get(box) !== key) box.scrollTop = place.top;
    restored.set(box, key);
    if (box.dataset.follows && place.isAtEnd && box.scrollTop >= place.top)
      box.scrollTop = box.scrollHeight;
    measure(box);
  }
}

/** @param {string} key @param {(box: HTMLElement) => number} topFor */
export function scrollBox(key, topFor) {
  const box = document.querySelector(`[data-scroll="${CSS.escape(key)}"]`);
  if (!(box instanceof HTMLElement)) return;
  box.scrollTop = topFor(box);
  measure(box);
}
