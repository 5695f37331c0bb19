// The list of a run's steps, and their charts. Only the rows in sight exist, and the chosen one.

import { link } from "./address.js";
import { chart } from "./chart.js";
import { h, memo } from "./dom.js";
import { marked } from "./marks.js";
import { placeOf, scrollBox } from "./scroll.js";
import { amendAddress, state, whenChanged } from "./state.js";
import { badge, wantedText } from "./widgets.js";
import { counted, duration, rowTitle, short } from "./words.js";

/** As in the style sheet. */
const ROW_HEIGHT = 54;
const LANE_COLOURS = 3;
const MAX_BARS = 80;

/** A retry and a side thread have no step of their own, so they go by exchange. @param {api.Run} run @param {api.Row} row */
export function rowAddress(run, row) {
  const ends = memo(
    "step ends",
    [run],
    () => new Map(run.rows.map((other) => [other.step, other])),
  );
  const isStep = row.step !== null && ends.get(row.step) === row;
  return { part: isStep ? "step" : "exchange", number: String(isStep ? row.step : row.exchange) };
}

/** Two lines on what happened in a row. @param {api.Row} row */
export function rowWords(row) {
  const isAside = row.step === null && !row.lane;
  const wanted = wantedText();
  const lines = [
    isAside ? rowTitle(row) : row.prompt && h("span.prompt", {}, marked(row.prompt, wanted)),
    row.said && marked(row.said.replace(/\*\*|`|^#+ /gm, ""), wanted),
    row.actions.length > 0 &&
      h(
        "code",
        {},
        row.actions.map(([name, subject]) => [
          h("b", {}, name),
          " ",
          marked(subject, wanted),
          "  ",
        ]),
      ),
  ].filter(Boolean);
  if (lines.length > 2) lines.splice(1, 1);
  const otherwise = row.is_under_way
    ? "Waiting for the model…"
    : row.step === 0
      ? rowTitle(row)
      : "The model said nothing";
  return h(
    "span.words",
    {},
    lines.length ? lines.map((line) => h("span", {}, line)) : h("span.dim", {}, otherwise),
  );
}

/** @param {api.Run} run @param {api.Row[]} rows @param {api.Row | undefined} chosen */
export function rowList(run, rows, chosen) {
  const key = `${run.card.id} rows ${rows === run.rows ? "" : wantedText()}`;
  const place = placeOf(key);
  const chosenIndex = chosen ? rows.indexOf(chosen) : -1;
  const tabStop = Math.max(chosenIndex, 0);
  const first = Math.floor(place.top / ROW_HEIGHT) - 8;
  const end = first + 17 + place.height / ROW_HEIGHT;
  whenChanged(key, String(chosen?.exchange), () => {
    if (chosenIndex < 0) return;
    const top = chosenIndex * ROW_HEIGHT;
    scrollBox(key, (box) =>
      Math.min(top, Math.max(box.scrollTop, top + ROW_HEIGHT - box.clientHeight)),
    );
  });
  const drawn = rows.map((row, index) => {
    if (index !== tabStop && (index < first || index > end)) return null;
    const lane = row.lane ? `lane-${row.lane % LANE_COLOURS}` : row.step === null ? "aside" : "";
    const props = {
      key: row.exchange,
      href: link({ ...state.address, ...rowAddress(run, row), view: "" }),
      "aria-current": row === chosen && "step",
      tabindex: index === tabStop ? 0 : -1,
      "--top": `${index * ROW_HEIGHT}px`,
    };
    return h(
      `a.row.${lane}`,
      props,
      h(
        "span.number",
        { title: rowTitle(row) },
        row.step === null ? (row.lane ? `S${row.lane}` : "·") : String(row.step),
      ),
      rowWords(row),
      h(
        "span.marks",
        {},
        row.is_under_way && badge({ label: "running", tone: "live" }),
        row.has_failed && badge({ label: "failed", tone: "bad" }),
        row.files > 0 && badge({ label: counted(row.files, "file"), tone: "plain" }),
      ),
    );
  });
  const props = {
    "data-scroll": key,
    "data-virtual": true,
    "data-follows": run.card.is_live,
    "aria-label": "Steps",
  };
  return h(
    "nav.rows",
    props,
    h(".rows-sheet", { "--height": `${rows.length * ROW_HEIGHT}px` }, drawn),
  );
}

/** @param {api.Run} run */
export function stepCharts(run) {
  return memo("charts", [run], () => {
    const steps = run.rows.filter((row) => row.step);
    const size = Math.ceil(steps.length / MAX_BARS);
    const groups = steps.flatMap((_, index) =>
      index % size ? [] : [steps.slice(index, index + size)],
    );
    /** @param {string} title @param {(value: number) => string} spell @param {Record<string, (row: api.Row) => number>} series */
    function stepChart(title, spell, series) {
      const names = Object.keys(series);
      const bars = groups.map((group) => {
        const parts = names.map(
          (name) => group.reduce((sum, row) => sum + series[name](row), 0) / group.length,
        );
        const which =
          group.length > 1
            ? `Mean of steps ${group[0].step} to ${group.at(-1)?.step}`
            : rowTitle(group[0]);
        const label = `${which}: ${names.map((name, index) => `${spell(parts[index])} ${name}`).join(", ")}`;
        return { parts, label, onclick: () => amendAddress(rowAddress(run, group[0])) };
      });
      return chart(title, "by step", bars, names);
    }
    return (
      steps.length > 1 &&
      h(
        ".charts",
        {},
        stepChart("Tokens", short, {
          cached: (row) => row.usage.cache_read,
          in: (row) => row.usage.input + row.usage.cache_write,
          out: (row) => row.usage.output,
        }),
        stepChart("Time", duration, {
          commands: (row) => row.command_ms,
          model: (row) => row.model_ms,
        }),
      )
    );
  });
}
