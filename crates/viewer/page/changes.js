// The Changes tab: a tree of the changed files, and their diffs.

import { link } from "./address.js";
import { h } from "./dom.js";
import { commitList, fileCard, hasHitInLines, lineCounts, totalCounts } from "./files.js";
import { hitsIn } from "./marks.js";
import { ask } from "./source.js";
import { amendAddress, isOn, redraw, setSwitch, state, whenChanged } from "./state.js";
import {
  commandLine,
  nothing,
  notice,
  paged,
  pane,
  pending,
  searchBox,
  table,
  wantedText,
} from "./widgets.js";
import { counted, fileName } from "./words.js";

/** @typedef {{file: api.FileChange, key: string, name: string}} Entry `name` is the file's in the address. */

/** Only so many files start unfolded. */
const MAX_OPEN_FILES = 40;

/** The files that the search lets through, in the order of their tree. @param {string} run @param {api.FileChange[]} files @param {string} prefix @returns {Entry[]} */
function entriesOf(run, files, prefix) {
  const wanted = wantedText();
  return files
    .map((file) => ({ file, name: prefix + file.text, key: `${run} file ${prefix}${file.text}` }))
    .filter(
      ({ file, key }) =>
        !wanted ||
        hitsIn(`${file.text}\n${file.old_path ?? ""}`, wanted).length ||
        hasHitInLines(file, key),
    );
}

/** @param {Entry} entry */
const elementId = (entry) => `file-${encodeURIComponent(entry.name)}`;

/** @param {Entry} entry */
function reveal(entry) {
  document.getElementById(elementId(entry))?.scrollIntoView();
}

/** @param {Entry[]} entries @param {string} folder The start that their paths share. @returns {View} */
function tree(entries, folder = "") {
  /** @type {Map<string, Entry[]>} */
  const groups = new Map();
  for (const entry of entries) {
    const end = entry.file.text.indexOf("/", folder.length + 1);
    const path = end < 0 ? entry.file.text : entry.file.text.slice(0, end + 1);
    if (!groups.get(path)?.push(entry)) groups.set(path, [entry]);
  }
  return h(
    "ul",
    {},
    [...groups].map(([path, inside]) => {
      const [entry] = inside;
      if (!path.endsWith("/")) {
        const props = {
          href: link({ ...state.address, file: entry.name }),
          title: `${path}, ${entry.file.kind}`,
          "aria-current": entry.name === state.address.file,
          onclick: () => reveal(entry),
        };
        return h(
          "li",
          { key: path },
          h(
            "a",
            props,
            h(`span.kind.${entry.file.kind}`, {}, entry.file.kind[0].toUpperCase()),
            h("span.grow.cut", {}, fileName(path)),
            lineCounts(entry.file),
          ),
        );
      }
      const key = `${state.address.run} folder ${path}`;
      const isOpen = isOn(key, true);
      return h(
        "li",
        { key: path },
        h(
          "button.fold",
          { "aria-expanded": String(isOpen), onclick: () => setSwitch(key, !isOpen) },
          h("span.cut", {}, path.slice(folder.length, -1)),
        ),
        isOpen && tree(inside, path),
      );
    }),
  );
}

/** @param {api.Run} run */
export function changesTab(run) {
  const { id } = run.card;
  const answer = ask(`runs/${id}/changes`);
  /** @type {api.Changes | undefined} */
  const changes = answer.value;
  if (!changes) return pane(false, "stack", pending(answer));
  if (run.card.files === null)
    return pane(
      false,
      "stack",
      notice(
        "warn",
        run.card.is_live
          ? "No changes to files are recorded so far."
          : "Changes to files were not recorded, so this run may have made any.",
      ),
    );

  const own = entriesOf(id, changes.files, "");
  const outside = entriesOf(id, changes.outside_files, "outside:");
  const all = [...own, ...outside];
  const chosen = all.findIndex((entry) => entry.name === state.address.file);
  const [shown, more] = paged(`${id} files`, all, 200, chosen + 1);
  const isSplit = state.address.view === "split";
  whenChanged(`${id} file`, state.address.file, () => {
    if (chosen < 0) return;
    setSwitch(all[chosen].key, true);
    queueMicrotask(() => reveal(all[chosen]));
  });
  whenChanged(`${id} file hit`, `${wantedText()} ${wantedText() && all[0]?.name}`, () =>
    document.querySelector(".pane mark")?.scrollIntoView({ block: "center" }),
  );

  /** @param {string} label @param {boolean} isOpen */
  function foldAll(label, isOpen) {
    function onclick() {
      for (const entry of shown) state.switches.set(entry.key, isOpen);
      redraw();
    }
    return h("button", { onclick }, label);
  }
  /** @param {string} label @param {string} view */
  const viewButton = (label, view) =>
    h(
      "button",
      { "aria-pressed": String(isSplit === !!view), onclick: () => amendAddress({ view }) },
      label,
    );
  const isSettled = run.card.states.some(({ label }) => label === "undone" || label === "applied");
  const cards = shown.map((entry, index) => [
    index === own.length && h("h2", { key: "outside" }, "Changed from outside the run"),
    fileCard(isSettled ? { ...entry.file, undo_line: null } : entry.file, {
      key: entry.key,
      id: elementId(entry),
      run: index < own.length ? id : undefined,
      isSplit,
      isFolded: index >= MAX_OPEN_FILES,
    }),
  ]);
  const isEmpty = !changes.files.length && !changes.without_diff.length;
  return h(
    ".split-view.changes",
    { key: "changes" },
    h(
      ".side",
      {},
      h(
        ".side-head",
        {},
        searchBox("Search the changes", () => {
          const marks = [...document.querySelectorAll(".pane mark")];
          const next = marks.find((mark) => mark.getBoundingClientRect().bottom > innerHeight);
          (next ?? marks[0])?.scrollIntoView({ block: "center" });
        }),
        h(
          "p.found",
          { role: "status" },
          wantedText() &&
            `${all.length} of ${changes.files.length + changes.outside_files.length} match`,
        ),
      ),
      h(
        "nav.tree",
        { "aria-label": "Changed files", "data-scroll": `${id} tree` },
        tree(own),
        outside.length > 0 && [h("h2", {}, "From outside the run"), tree(outside)],
      ),
    ),
    pane(
      `${id} changes`,
      "stack",
      h(
        ".bar.wraps",
        {},
        h("h2", {}, `${counted(changes.files.length, "file")} changed`),
        totalCounts(changes.files),
        h("span.grow"),
        all.length > 0 && [
          foldAll("Fold all", false),
          foldAll("Unfold all", true),
          h("span.segments", {}, viewButton("Unified", ""), viewButton("Side by side", "split")),
        ],
      ),
      state.address.file &&
        chosen < 0 &&
        !wantedText() &&
        notice("warn", `This run did not change ${state.address.file}.`),
      isEmpty &&
        nothing(
          run.card.is_live ? "The run has changed no file so far." : "The run changed no file.",
        ),
      changes.commits.length > 0 && commitList(changes.commits),
      cards,
      more,
      changes.without_diff.length > 0 && [
        h("h2", {}, "Changed, with no diff"),
        table(
          ["Path", "Why"],
          changes.without_diff.map(([path, why]) => [h("code", {}, path), why]),
        ),
      ],
      !isEmpty &&
        !isSettled &&
        changes.next_line && [h("h3", {}, "For the whole run"), commandLine(changes.next_line)],
    ),
  );
}
