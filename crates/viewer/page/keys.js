// The keyboard's shortcuts. None of them leaves the tab that is open.

import { tabOf } from "./address.js";
import { askRun } from "./run.js";
import { amendAddress, isOn, setSwitch, state, toggleTheme } from "./state.js";
import { moveStep } from "./steps.js";

/** @type {[string, string][]} */
export const SHORTCUTS = [
  ["j  k", "next or previous step, file or run"],
  ["g  G", "first or last"],
  ["/", "search, then Enter for the next step that matches"],
  ["1 to 4", "tabs"],
  ["v", "next view of the step"],
  ["t", "light or dark"],
  ["?", "these keys"],
];

/** @param {string} selector */
const all = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);

/** @param {number} by */
function move(by) {
  const run = state.address.run ? askRun().value : undefined;
  if (run && !tabOf(state.address)) return moveStep(run, by);
  const stops = all("a.run, a.hit, .pane .card-head .fold");
  const focused = document.activeElement;
  const current = stops.findIndex((stop) => (stop.closest(".card") ?? stop).contains(focused));
  const top = (all(".pane")[0]?.getBoundingClientRect().top ?? 0) + 16;
  const inSight = stops.findIndex(
    (stop) => (stop.closest(".card") ?? stop).getBoundingClientRect().bottom > top,
  );
  const from = current < 0 ? inSight - Number(by > 0) : current;
  const next = stops[Math.max(0, Math.min(stops.length - 1, from + by))];
  next?.focus();
  next?.closest(".card")?.scrollIntoView();
}

/** @param {number} pages */
function scrollPane(pages) {
  const [pane] = all(".pane");
  pane?.scrollBy(0, pages * pane.clientHeight * 0.9);
}

/** @param {KeyboardEvent} event @returns {Record<string, () => void>} */
function keysFor({ target, shiftKey }) {
  if (!(target instanceof HTMLElement)) return {};
  if (target.matches("input:not([type=checkbox])"))
    return { Escape: () => all(".row[tabindex='0'], .pane")[0]?.focus() };
  const openTab = (/** @type {number} */ index) => () => all(".run-head .tabs a")[index]?.click();
  return {
    j: () => move(1),
    k: () => move(-1),
    g: () => move(-Infinity),
    G: () => move(Infinity),
    "/": () => {
      if (all("a.back")[0]?.checkVisibility()) amendAddress({ view: "list" });
      queueMicrotask(() =>
        /** @type {HTMLInputElement | undefined} */ (all("input.search")[0])?.select(),
      );
    },
    v: () => (all(".step .tabs [aria-current] + a")[0] ?? all(".step .tabs a")[0])?.click(),
    t: toggleTheme,
    "?": () => setSwitch("keys", !isOn("keys", false)),
    Escape: () => setSwitch("keys", false),
    ...Object.fromEntries([0, 1, 2, 3].map((index) => [index + 1, openTab(index)])),
    // Within a pane or a box, these keys scroll that as usual.
    ...(target.matches("body, .row") && { ArrowDown: () => move(1), ArrowUp: () => move(-1) }),
    ...(!target.closest(".pane, .output, button, input") && {
      PageDown: () => scrollPane(1),
      PageUp: () => scrollPane(-1),
      " ": () => scrollPane(shiftKey ? -1 : 1),
    }),
    ...(target.matches(".row") && {
      PageDown: () => move(10),
      PageUp: () => move(-10),
      Home: () => move(-Infinity),
      End: () => move(Infinity),
    }),
  };
}

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const action = !event.ctrlKey && !event.metaKey && !event.altKey && keysFor(event)[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}
