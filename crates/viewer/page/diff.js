// The lines of a diff, unified or side by side, in hunks.

import { link } from "./address.js";
import { h, memo } from "./dom.js";
import { hitsIn, styled } from "./marks.js";
import { redraw, setSwitch, state } from "./state.js";
import { paged, wantedText } from "./widgets.js";
import { counted } from "./words.js";

const CONTEXT_LINES = 3;
const MORE_CONTEXT = 20;
const PAGE_LINES = 1000;
/** The browser lays out only the blocks that are in sight. */
const BLOCK_LINES = 100;
const MAX_LINE_LENGTH = 3000;

/**
 * @typedef {object} DiffOptions
 * @property {string} key
 * @property {number} [oldLength] The file's length before, if the lines have numbers.
 * @property {boolean} [canExpand]
 * @property {string} [run] The run to whose steps the hunks link.
 * @property {string} [file] The file to which such a link scrolls.
 * @property {boolean} [isSplit]
 */

/** @param {api.DiffLine} line */
export const hasHit = (line) => hitsIn(line.text, wantedText()).length > 0;

/** @param {api.DiffLine[]} lines With all of their context, or only some. @param {DiffOptions} options */
export function diffView(lines, options) {
  const { key, isSplit } = options;
  const ranges = state.context.get(key);
  const inputs = [
    lines,
    ranges,
    isSplit,
    wantedText(),
    state.counts.get(key),
    state.switches.get(`${key} long`),
  ];
  return memo(`${key} diff`, inputs, () => {
    const all = options.oldLength === undefined ? lines : shownLines(lines, ranges ?? []);
    // A search goes straight to its first hit, however far down that is.
    const skipped = Math.max(
      0,
      wantedText() && !state.counts.has(key) ? all.findIndex(hasHit) - PAGE_LINES / 2 : 0,
    );
    const [shown, more] = paged(key, all, PAGE_LINES, skipped && skipped + PAGE_LINES);
    const parts = [];
    let lastOld = 0;
    for (const hunk of hunksOf(shown)) {
      const numbers = hunk.flatMap((line) => line.old ?? []);
      parts.push(hunkHead(lastOld + 1, (numbers[0] ?? lastOld + 1) - 1, hunk, options));
      const rows = isSplit ? splitRows(hunk, key) : hunk.map((line) => unifiedRow(line, key));
      for (let start = 0; start < rows.length; start += BLOCK_LINES) {
        const block = rows.slice(start, start + BLOCK_LINES);
        parts.push(h(".diff-block", { "--rows": block.length }, block));
      }
      lastOld = numbers.at(-1) ?? lastOld;
    }
    const tail =
      more ||
      (options.canExpand &&
        shown.length > 0 &&
        hunkHead(lastOld + 1, options.oldLength ?? 0, [], options));
    return h(`.diff.${options.oldLength === undefined ? "bare" : ""}`, {}, parts, tail);
  });
}

/** @param {api.DiffLine[]} lines @param {number[][]} ranges */
function shownLines(lines, ranges) {
  return lines.filter(
    ({ old }, index) =>
      lines
        .slice(Math.max(0, index - CONTEXT_LINES), index + CONTEXT_LINES + 1)
        .some((near) => near.kind !== "same") ||
      ranges.some(([from, to]) => old !== null && from <= old && old <= to),
  );
}

/** @param {api.DiffLine[]} lines */
function hunksOf(lines) {
  /** @type {api.DiffLine[][]} */
  const hunks = [];
  let lastOld = null;
  for (const line of lines) {
    if (!hunks.length || (line.old && lastOld && line.old > lastOld + 1)) hunks.push([]);
    hunks.at(-1)?.push(line);
    lastOld = line.old ?? lastOld;
  }
  return hunks;
}

/**
 * Stands for the hidden old lines `from` to `to`, and names the steps of the hunk below them.
 * @param {number} from @param {number} to @param {api.DiffLine[]} hunk @param {DiffOptions} options
 */
function hunkHead(from, to, hunk, { key, canExpand, run, file }) {
  const hidden = to - from + 1;
  const steps = run
    ? [...new Set(hunk.flatMap((line) => line.step ?? []))].sort((a, b) => a - b)
    : [];
  if (hidden <= 0 && !steps.length) return null;
  /** @param {string} label @param {string} name @param {number[]} range */
  function expander(label, name, range) {
    function onclick() {
      state.context.set(key, [...(state.context.get(key) ?? []), range]);
      redraw();
    }
    return h("button", { onclick, title: name, key: label[0] }, label);
  }
  const isLong = canExpand && hidden > MORE_CONTEXT;
  return h(
    ".hunk",
    {},
    isLong &&
      from > 1 &&
      expander(`↓ ${MORE_CONTEXT}`, "Show more lines after the hunk above", [
        from,
        from + MORE_CONTEXT - 1,
      ]),
    isLong &&
      hunk.length > 0 &&
      expander(`↑ ${MORE_CONTEXT}`, "Show more lines before this hunk", [
        to - MORE_CONTEXT + 1,
        to,
      ]),
    hidden > 0 &&
      (canExpand
        ? expander(`Show ${counted(hidden, "unchanged line")}`, "", [from, to])
        : counted(hidden, "unchanged line")),
    h("span.grow"),
    steps.map((step) =>
      h("a", { href: link({ run, part: "step", number: String(step), file }) }, `step ${step}`),
    ),
  );
}

/** @param {api.DiffLine} line @param {string} key */
function code(line, key) {
  const { text, words, ending, kind } = line;
  const hits = hitsIn(text, wantedText());
  const end = state.switches.get(`${key} long`)
    ? text.length
    : Math.min(text.length, MAX_LINE_LENGTH + (hits[0]?.[0] ?? 0));
  return h(
    `span.code.${kind}`,
    {},
    styled(
      text,
      words.map(([from, to]) => [from, to, "word"]),
      hits,
      0,
      end,
    ),
    end < text.length &&
      h(
        "button",
        { onclick: () => setSwitch(`${key} long`, true) },
        `Show ${counted(text.length - end, "more character")}`,
      ),
    ending && h("span.ending", {}, ending),
  );
}

/** The number is drawn by the style sheet, so that it is not copied with the text. @param {number | null} number @param {string} kind */
const gutter = (number, kind) => h(`span.gutter.${kind}`, { "data-line": number });

/** @param {api.DiffLine} line @param {string} key */
const unifiedRow = (line, key) =>
  h(".diff-row", {}, gutter(line.old, line.kind), gutter(line.new, line.kind), code(line, key));

/** @param {api.DiffLine[]} lines @param {string} key */
function splitRows(lines, key) {
  /** @type {{left?: api.DiffLine, right?: api.DiffLine}[]} */
  const pairs = [];
  let unpaired = 0;
  for (const line of lines) {
    if (line.kind === "same") unpaired = pairs.push({ left: line, right: line });
    else if (line.kind === "removed") pairs.push({ left: line });
    else (pairs[unpaired++] ??= {}).right = line;
  }
  /** @param {api.DiffLine | undefined} line @param {"old" | "new"} number */
  const half = (line, number) =>
    line
      ? [gutter(line[number], line.kind), code(line, key)]
      : [gutter(null, "absent"), h("span.code.absent")];
  return pairs.map(({ left, right }) =>
    h(".diff-row.split", {}, half(left, "old"), half(right, "new")),
  );
}
