// A changed file as a card, with its diff.

import { stepLink } from "./address.js";
import { diffView, hasHit } from "./diff.js";
import { h, memo } from "./dom.js";
import { marked } from "./marks.js";
import { ask } from "./source.js";
import { state } from "./state.js";
import { badge, card, commandLine, pending, wantedText } from "./widgets.js";

/** A file with more changed lines than this starts folded. */
const MAX_OPEN_LINES = 400;

/** @param {{added: number, removed: number}} counts */
export function lineCounts({ added, removed }) {
  return h(
    "span.counts",
    {},
    added > 0 && h("span.good", {}, `+${added.toLocaleString("en")}`),
    removed > 0 && h("span.bad", {}, `−${removed.toLocaleString("en")}`),
  );
}

/** @param {api.FileChange[]} files */
export function totalCounts(files) {
  const sum = (/** @type {"added" | "removed"} */ field) =>
    files.reduce((total, file) => total + file[field], 0);
  return lineCounts({ added: sum("added"), removed: sum("removed") });
}

/** The file with all of its lines, which a server gives on demand. @param {api.FileChange} file @returns {{value?: api.FileChange, error?: string}} */
const whole = (file) => (file.whole ? ask(file.whole) : {});

/** Whether a changed line has the text that is searched for. @param {api.FileChange} file @param {string} key */
export function hasHitInLines(file, key) {
  if (!wantedText()) return false;
  const lines = file.lines ?? whole(file).value?.lines;
  return memo(
    `${key} has hit`,
    [lines, wantedText()],
    () => !!lines?.some((line) => line.kind !== "same" && hasHit(line)),
  );
}

/**
 * @param {api.FileChange} file
 * @param {{key: string, id?: string, run?: string, isSplit?: boolean, isFolded?: boolean}} options With `run`, the file links to its steps.
 */
export function fileCard(file, { key, id, run, isSplit, isFolded }) {
  const title = h(
    "code",
    {},
    file.old_path && `${file.old_path} → `,
    marked(file.text, wantedText()),
  );
  const aside = [
    file.notes.map((label) => badge({ label, tone: "warn" })),
    file.kind !== "modified" && badge({ label: file.kind, tone: "plain" }),
    lineCounts(file),
  ];
  const hasLines = file.added + file.removed > 0;
  const isSmall = !isFolded && file.lines !== null && file.added + file.removed <= MAX_OPEN_LINES;
  return card({ key, id, title, aside, isOpen: isSmall || hasHitInLines(file, key) }, () => {
    const loaded = state.context.has(key) || !file.lines ? whole(file) : {};
    const lines = loaded.value?.lines ?? file.lines;
    const steps =
      run &&
      file.steps.length > 0 &&
      h(
        "span.grow",
        {},
        "Changed in ",
        file.steps.map((step, index) => [
          index > 0 && ", ",
          h("a", { href: stepLink(run, step) }, `step ${step}`),
        ]),
      );
    return [
      hasLines &&
        (lines
          ? diffView(lines, {
              key,
              oldLength: file.old_len,
              canExpand: !!file.whole,
              run,
              isSplit,
              file: file.text,
            })
          : pending(loaded)),
      (steps || file.undo_line) && h(".card-foot", {}, steps, commandLine(file.undo_line)),
    ];
  });
}

/** @param {api.BranchCommits[]} branches */
export function commitList(branches) {
  return h(
    "ul.commits",
    {},
    branches.flatMap(({ branch, commits }) =>
      (commits.length ? commits : [["", "moved to another commit"]]).map(([id, subject]) =>
        h(
          "li",
          {},
          h("code.dim", {}, id),
          h("span.grow", {}, subject),
          badge({ label: branch, tone: "plain" }),
        ),
      ),
    ),
  );
}
