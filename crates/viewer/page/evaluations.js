// The results of `runpen eval`: for each suite, a grid of its tasks and variants.

import { link } from "./address.js";
import { h } from "./dom.js";
import { badge, card, table } from "./widgets.js";
import { dateOf, duration } from "./words.js";

/** @param {api.GridTrial} trial */
function trialBadge({ state, run, note }) {
  const props = { title: note, href: run && link({ run }) };
  return h(`${run ? "a" : "span"}.badge.${state.tone}`, props, state.label);
}

/** @param {api.EvaluationGrid} grid */
function gridTable({ tasks, variants }) {
  /** @param {string} label @param {(variant: api.GridVariant) => string} cell */
  const sumRow = (label, cell) => [h("b", {}, label), ...variants.map(cell)];
  const taskRows = tasks.map((task) => [
    [task.name, task.passes_at_start && h("p.dim", {}, "its check passes at its start")],
    ...task.trials.map((trials) => h(".bar.wraps", {}, trials.map(trialBadge))),
  ]);
  const differences = sumRow("Points from the first", (variant) => variant.difference);
  return table(
    ["Task", ...variants.map((variant) => variant.name)],
    [
      ...taskRows,
      sumRow("Pass rate (95% interval)", (variant) => variant.rate),
      ...(variants.length > 1 ? [differences] : []),
      sumRow("Cost", (variant) => variant.cost),
      sumRow("Time of a trial", (variant) => duration(variant.mean_duration_ms)),
    ],
  );
}

/** Only the newest is open at first. @param {api.EvaluationGrid[]} grids */
export const evaluationCards = (grids) =>
  grids.map((grid, index) =>
    card(
      {
        key: `evaluation ${grid.project} ${grid.name}`,
        title: [grid.name, " ", h("span.dim", {}, dateOf(grid.started_ms))],
        aside: badge(grid.state),
        isOpen: index === 0,
      },
      () => h(".grid", { tabindex: 0, role: "group", "aria-label": grid.name }, gridTable(grid)),
    ),
  );
