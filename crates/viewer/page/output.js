// A text in a box, as a terminal showed it. Of a long one, only the rows in sight exist.

import { h, memo } from "./dom.js";
import { firstIndex, hitsIn, styled } from "./marks.js";
import { placeOf, scrollBox } from "./scroll.js";
import { setCount, state, whenChanged } from "./state.js";
import { wantedText } from "./widgets.js";
import { counted } from "./words.js";

const MAX_SHORT_LENGTH = 20000;
/** So much output is seen with no scrolling. */
const MAX_LENGTH_IN_SIGHT = 1000;
/** These three are as in the style sheet. */
const ROW_HEIGHT = 19;
const CHARACTER_WIDTH = 7.6;
const GUTTER_WIDTH = 92;
/** Browsers draw nothing much taller. Beyond this, a pixel of scrolling passes more than a pixel of text. */
const MAX_HEIGHT = 8_000_000;

/** @param {string} text @returns {api.Output} */
export const plain = (text) => ({ text, styles: [] });

/** @param {api.Output} output @returns {Stretch[]} */
function stretchesOf({ text, styles }) {
  return styles.map(([start, classes], index) => [
    start,
    styles[index + 1]?.[0] ?? text.length,
    classes,
  ]);
}

/** Text that flows with what is around it, less the blank lines at its start. @param {api.Output} output */
export function inline(output) {
  const { text } = output;
  return styled(text, stretchesOf(output), hitsIn(text, wantedText()), text.search(/[^\n]|$/));
}

/** @param {string} key @param {string} label @param {api.Output} output @param {boolean} [isGrowing] */
export function outputBox(key, label, output, isGrowing = false) {
  if (!output.text) return null;
  const props = {
    "data-scroll": key,
    "data-follows": isGrowing && "always",
    tabindex: 0,
    role: "group",
    "aria-label": label,
  };
  // Only a long box counts its hits, and steps through them.
  const hasSeveralHits = hitsIn(output.text.slice(0, MAX_SHORT_LENGTH), wantedText()).length > 1;
  if (output.text.length > (hasSeveralHits ? MAX_LENGTH_IN_SIGHT : MAX_SHORT_LENGTH))
    return longBox(key, props, output);
  return h(
    "pre.output",
    props,
    memo(key, [output, wantedText()], () => inline(output)),
  );
}

/** Where each row starts, and which line it is a part of. @param {string} text @param {number} columns */
function wrap(text, columns) {
  const starts = [];
  const lines = [];
  for (let start = 0, line = 1; start <= text.length; line++) {
    const lineFeed = text.indexOf("\n", start);
    const end = lineFeed < 0 ? text.length : lineFeed;
    do {
      starts.push(start);
      lines.push(line);
      start += columns;
      // A character of two units stays whole.
      if ((text.charCodeAt(start) & 0xfc00) === 0xdc00) start++;
    } while (start < end);
    start = end + 1;
  }
  return { starts, lines };
}

/** @param {string} key @param {Props} props @param {api.Output} output */
function longBox(key, props, output) {
  const { text } = output;
  const place = placeOf(key);
  const wanted = wantedText();
  const columns = Math.max(20, Math.floor((place.width - GUTTER_WIDTH) / CHARACTER_WIDTH));
  const { starts, lines } = memo(`${key} rows`, [text, columns], () => wrap(text, columns));
  const styles = memo(`${key} styles`, [output], () => stretchesOf(output));
  const hits = memo(`${key} hits`, [text, wanted], () => hitsIn(text, wanted));

  const fullHeight = starts.length * ROW_HEIGHT;
  const height = Math.min(fullHeight, MAX_HEIGHT);
  const scale = fullHeight > height ? (fullHeight - place.height) / (height - place.height) : 1;
  const textTop = place.top * scale;
  const first = Math.max(0, Math.min(Math.floor(textTop / ROW_HEIGHT), starts.length) - 10);
  const end = Math.min(starts.length, first + 22 + Math.ceil(place.height / ROW_HEIGHT));
  const rows = [];
  for (let row = first; row < end; row++) {
    const rowEnd =
      lines[row + 1] === lines[row] ? starts[row + 1] : (starts[row + 1] ?? text.length + 1) - 1;
    const number = lines[row - 1] !== lines[row] && lines[row];
    rows.push(
      h(
        ".output-row",
        { key: row, "data-line": number },
        styled(text, styles, hits, starts[row], rowEnd),
      ),
    );
  }

  const showRow = (/** @type {number} */ row) =>
    scrollBox(key, (box) => (row * ROW_HEIGHT - box.clientHeight / 2) / scale);
  const hitKey = `${key} ${wanted}`;
  const hit = Math.min(state.counts.get(hitKey) ?? 0, hits.length - 1);
  whenChanged(key, `${wanted} ${hit} ${columns}`, () => {
    if (hit >= 0) showRow(firstIndex(starts.length, (row) => starts[row] > hits[hit][0]) - 1);
  });
  /** @param {string} label @param {number} by */
  const hitButton = (label, by) =>
    h("button", { onclick: () => setCount(hitKey, (hit + by + hits.length) % hits.length) }, label);
  const bar = h(
    ".output-bar",
    {},
    h("span.grow", {}, counted(lines.at(-1) ?? 0, "line")),
    hits.length > 0 && [
      h("span", { role: "status" }, `hit ${hit + 1} of ${hits.length}`),
      hitButton("Previous", -1),
      hitButton("Next", 1),
    ],
    h("input", {
      type: "number",
      min: 1,
      placeholder: "Go to line",
      "aria-label": "Go to line",
      onchange: (event) =>
        showRow(firstIndex(lines.length, (row) => lines[row] >= Number(event.target.value))),
    }),
    h("button.end", { onclick: () => showRow(starts.length) }, "End"),
    h("button.save", { onclick: () => save(text) }, "Save"),
  );
  const sheet = h(
    ".output-sheet",
    { "--height": `${height}px` },
    h(".output-rows", { "--top": `${place.top + first * ROW_HEIGHT - textTop}px` }, rows),
  );
  return h(".long-output", {}, bar, h(".output", { ...props, "data-virtual": true }, sheet));
}

/** @param {string} text */
function save(text) {
  const anchor = document.createElement("a");
  anchor.href = URL.createObjectURL(new Blob([text, "\n"], { type: "text/plain" }));
  anchor.download = "output.txt";
  anchor.click();
  URL.revokeObjectURL(anchor.href);
}
