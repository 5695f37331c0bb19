// The Steps tab: the list, its search, and the step that the address names.

import { link } from "./address.js";
import { h, memo } from "./dom.js";
import { rowAddress, rowList, stepCharts } from "./rows.js";
import { ask } from "./source.js";
import { afterDraw, amendAddress, redraw, state } from "./state.js";
import { stepView } from "./step.js";
import { nothing, notice, pane, searchBox, wantedText } from "./widgets.js";
import { counted } from "./words.js";

/** The rows that have the searched text. `undefined` while the search is under way. @param {api.Run} run */
function listedRows(run) {
  if (!wantedText()) return { rows: run.rows };
  const { value, error } = ask(
    `runs/${run.card.id}/search?${new URLSearchParams({ q: wantedText() })}`,
  );
  const matching = new Set(value);
  return {
    error,
    rows:
      value &&
      memo("matching rows", [run, value], () =>
        run.rows.filter((row) => matching.has(row.exchange)),
      ),
  };
}

/** @param {api.Run} run */
function chosenRow({ rows }) {
  const { part, number } = state.address;
  if (part === "latest") return rows.findLast((row) => row.step !== null);
  if (part === "") return rows.find((row) => row.step) ?? rows.at(0);
  if (part === "exchange") return rows.find((row) => String(row.exchange) === number);
  return ["step", "hit"].includes(part)
    ? rows.findLast((row) => String(row.step) === number)
    : undefined;
}

/** @param {api.Run} run @param {number} by */
export function moveStep(run, by) {
  /** @type {api.Row[]} */
  const rows = listedRows(run).rows ?? [];
  const exchange = chosenRow(run)?.exchange ?? -1;
  const ahead = rows.filter((row) => (by > 0 ? row.exchange > exchange : row.exchange < exchange));
  const row =
    by > 0 ? ahead.at(Math.min(by, ahead.length) - 1) : ahead.at(Math.max(by, -ahead.length));
  if (!row) return;
  const hadFocus = document.activeElement?.matches(".row");
  amendAddress(rowAddress(run, row));
  if (hadFocus)
    afterDraw(() =>
      /** @type {HTMLElement | null} */ (document.querySelector(".row[aria-current]"))?.focus(),
    );
}

/** Goes on to the hit that Enter, or a link from the search of all runs, asks for. @param {api.Run} run @param {api.Row[]} hits */
function seek(run, hits) {
  const { part, number } = state.address;
  const after = part ? (chosenRow(run)?.exchange ?? -1) : -1;
  const next =
    part === "hit"
      ? (hits.find((row) => row.during_step === Number(number)) ?? chosenRow(run))
      : (hits.find((row) => row.exchange > after) ?? hits.at(0));
  state.isSeeking = false;
  if (next) afterDraw(() => amendAddress({ ...rowAddress(run, next), pane: "", view: "" }));
}

/** @param {api.Run} run */
function missingStep(run) {
  const { part, number } = state.address;
  if (!run.rows.length && !number)
    return nothing(
      run.card.is_live
        ? "Waiting for the first step…"
        : "No model call, command or change is recorded.",
    );
  const what = number ? `${part} ${number}` : `view called “${part}”`;
  return notice(
    "warn",
    `This run has no ${what}${run.card.is_live ? " yet" : ""}. It has ${counted(run.card.steps, "step")}. `,
    h("a", { href: link({ run: run.card.id }) }, "Go to its start"),
  );
}

/** @param {api.Run} run */
export function stepsTab(run) {
  const { part, run: id } = state.address;
  const { rows, error } = listedRows(run);
  const chosen = chosenRow(run);
  if (rows && (state.isSeeking || part === "hit")) seek(run, rows);
  function onEnter() {
    state.isSeeking = !!wantedText();
    redraw();
  }
  const found =
    wantedText() && (error ?? (rows ? `${rows.length} of ${run.rows.length} match` : "Searching…"));
  const isFollowing = part === "latest";
  const follow =
    run.card.is_live &&
    h(
      "a.button",
      {
        href: link({
          run: id,
          ...(isFollowing && chosen ? rowAddress(run, chosen) : { part: "latest" }),
        }),
      },
      isFollowing ? "Stop following" : "Follow",
    );
  return h(
    `.split-view.${part && state.address.view !== "list" ? "shows-detail" : ""}`,
    { key: "steps" },
    h(
      ".side",
      {},
      h(
        ".side-head",
        {},
        h(".bar", {}, searchBox("Search this run", onEnter), follow),
        h("p.found", { role: "status" }, found),
      ),
      rowList(run, rows ?? [], chosen),
      stepCharts(run),
    ),
    chosen ? stepView(run, chosen) : h(".step", {}, pane(false, "stack", missingStep(run))),
  );
}
