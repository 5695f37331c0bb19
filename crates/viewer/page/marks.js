// Finds the hits of a search, and draws a text with its styles and its hits.

import { h } from "./dom.js";

const MAX_HITS = 10000;

/** Where `wanted` is in `text`, in any letter case. @param {string} text @param {string} wanted @returns {Stretch[]} */
export function hitsIn(text, wanted) {
  /** @type {Stretch[]} */
  const hits = [];
  if (!wanted) return hits;
  for (const match of text.matchAll(
    new RegExp(wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi"),
  )) {
    if (hits.push([match.index, match.index + match[0].length, ""]) === MAX_HITS) break;
  }
  return hits;
}

/** The first index below `length` for which `isPast` holds, or else `length`. @param {number} length @param {(index: number) => boolean} isPast */
export function firstIndex(length, isPast) {
  let low = 0;
  let high = length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/**
 * Draws a range of `text`. Each list of stretches is in order, and has no overlap.
 * @param {string} text @param {Stretch[]} styles @param {Stretch[]} hits @returns {Child[]}
 */
export function styled(text, styles, hits, start = 0, end = text.length) {
  /** @param {number} from @param {number} to */
  const withStyles = (from, to) =>
    divide(
      styles,
      from,
      to,
      (a, b) => text.slice(a, b),
      (a, b, classes) => h(`span.${classes}`, {}, text.slice(a, b)),
    );
  return divide(hits, start, end, withStyles, (a, b) => h("mark", {}, withStyles(a, b)));
}

/**
 * @param {Stretch[]} stretches @param {number} start @param {number} end
 * @param {(start: number, end: number) => Child} outside
 * @param {(start: number, end: number, classes: string) => Child} inside
 * @returns {Child[]}
 */
function divide(stretches, start, end, outside, inside) {
  /** @type {Child[]} */
  const parts = [];
  const first = firstIndex(stretches.length, (index) => stretches[index][1] > start);
  for (let index = first; index < stretches.length && stretches[index][0] < end; index++) {
    const from = Math.max(stretches[index][0], start);
    const to = Math.min(stretches[index][1], end);
    parts.push(outside(start, from), inside(from, to, stretches[index][2]));
    start = to;
  }
  return [parts, outside(start, end)];
}

/** @param {string} text @param {string} wanted */
export const marked = (text, wanted) => styled(text, [], hitsIn(text, wanted));
