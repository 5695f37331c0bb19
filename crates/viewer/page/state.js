// All that the page knows besides the server's answers. Whatever changes it calls `redraw`.

import { link, readAddress, tabOf } from "./address.js";

export const state = {
  address: readAddress(),
  /** Where the user last was in each tab of each run. @type {Map<string, string>} */
  tabAddresses: new Map(),
  /** The folds and switches that the user has set. @type {Map<string, boolean>} */
  switches: new Map(),
  /** For each diff, the ranges of old lines that the user has asked for. @type {Map<string, number[][]>} */
  context: new Map(),
  /** How many entries of each long list are shown, and which hit of each text. @type {Map<string, number>} */
  counts: new Map(),
  /** Whether Enter was pressed in the search, and its next hit is not shown yet. */
  isSeeking: false,
  /** What a button has just copied, or failed to. @type {{text: string, word: string} | null} */
  copied: null,
  /** @type {"connecting" | "open" | "lost"} */
  connection: "connecting",
  theme: storedTheme(),
};

/** A browser may refuse a file its storage. */
function storedTheme() {
  try {
    return localStorage.getItem("runpen-theme");
  } catch {
    return null;
  }
}

export const isDark = () =>
  state.theme ? state.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;

export function toggleTheme() {
  state.theme = isDark() ? "light" : "dark";
  try {
    localStorage.setItem("runpen-theme", state.theme);
  } catch {
    // The theme then lasts until the page is closed.
  }
  redraw();
}

let draw = () => {};
let isDue = false;
/** @type {(() => void)[]} */
const effects = [];

/** @param {() => void} drawPage */
export function drawWith(drawPage) {
  draw = drawPage;
  redraw();
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    draw();
    for (const effect of effects.splice(0)) effect();
  });
}

/** @param {() => void} effect */
export const afterDraw = (effect) => void effects.push(effect);

/** @type {Map<string, string>} */
const lastValues = new Map();

/** Runs `effect` after this drawing, unless `name` had this value last time. @param {string} name @param {string} value @param {() => void} effect */
export function whenChanged(name, value, effect) {
  if (lastValues.get(name) !== value) afterDraw(effect);
  lastValues.set(name, value);
}

export function followAddress() {
  state.address = readAddress();
  state.tabAddresses.set(`${state.address.run} ${tabOf(state.address)}`, link(state.address));
  redraw();
}

/** Changes a part of the address, and adds nothing to the browser's history. @param {Partial<Address>} change */
export function amendAddress(change) {
  history.replaceState(null, "", link({ ...state.address, ...change }));
  followAddress();
}

/** @param {string} key @param {boolean} byDefault */
export const isOn = (key, byDefault) => state.switches.get(key) ?? byDefault;

/** @param {string} key @param {boolean} value */
export function setSwitch(key, value) {
  state.switches.set(key, value);
  redraw();
}

/** @param {string} key @param {number} count */
export function setCount(key, count) {
  state.counts.set(key, count);
  redraw();
}
