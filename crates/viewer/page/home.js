// The home page: live runs, spending, branches, and all runs with a search through them.

import { link } from "./address.js";
import { chart } from "./chart.js";
import { h, memo } from "./dom.js";
import { evaluationCards } from "./evaluations.js";
import { hitsIn, marked } from "./marks.js";
import { rowWords } from "./rows.js";
import { ask } from "./source.js";
import {
  badge,
  commandLine,
  joined,
  nothing,
  notice,
  paged,
  pane,
  pending,
  searchBox,
  table,
  wantedText,
} from "./widgets.js";
import { counted, dateOf, duration, fileName } from "./words.js";

const CHART_DAYS = 30;
const DAY_MS = 86_400_000;
/** @type {api.Badge} */
const WAITING = { label: "waiting for you", tone: "warn" };

/** @param {api.LiveRun} live */
function liveCard({ run, is_waiting_for_user, rows }) {
  return h(
    `a.live-run.${is_waiting_for_user ? "waiting" : ""}`,
    { key: run.id, href: link({ run: run.id, part: "latest" }) },
    h(
      "span.bar",
      {},
      h("b.grow.cut", { title: run.title }, run.title),
      is_waiting_for_user ? badge(WAITING) : run.states.map(badge),
    ),
    h(
      "span.dim",
      {},
      joined([fileName(run.project), run.branch, run.agent, counted(run.steps, "step"), run.cost]),
    ),
    rows.map((row) =>
      h("span.bar.live-row", {}, h("span.number", {}, String(row.step)), rowWords(row)),
    ),
  );
}

/** The days up to the last one on which something was spent. @param {api.Home} home */
function spending({ days, cost }) {
  const last = Date.parse(days.at(-1)?.date ?? "");
  if (!last) return null;
  if (days.every((day) => !day.dollars)) return h("p.dim", {}, `Spending: ${cost}.`);
  const dates = Array.from({ length: CHART_DAYS }, (_, index) =>
    new Date(last - (CHART_DAYS - 1 - index) * DAY_MS).toISOString().slice(0, 10),
  );
  const shown = dates.map((date) => days.find((day) => day.date === date));
  const bars = shown.map((day, index) => ({
    parts: [0, day?.dollars ?? 0],
    label: `${dates[index]}: ${day ? `${day.cost}, ${counted(day.runs, "run")}` : "nothing"}`,
  }));
  const peak = shown.reduce(
    (most, day) => (day && day.dollars >= (most?.dollars ?? 0) ? day : most),
    undefined,
  );
  return h(
    ".spending",
    {},
    chart("Spending by day", `${cost} in all; the tallest bar is ${peak?.cost}`, bars),
    h(".bar.dim", {}, h("span.grow", {}, dates[0]), dates.at(-1)),
  );
}

/** @param {api.Home} home @param {api.LiveRun[]} live */
function branchTable(home, live) {
  return table(
    ["Branch", "State", "Cost", "To bring it in"],
    home.branches.map((branch) => [
      [
        branch.runs.length
          ? h("a", { href: link({ run: branch.runs[0] }) }, branch.name)
          : branch.name,
        h(
          "p.dim",
          {},
          joined([!home.project && fileName(branch.project), counted(branch.runs.length, "run")]),
        ),
      ],
      badge(
        live.some((other) => other.is_waiting_for_user && branch.runs.includes(other.run.id))
          ? WAITING
          : branch.state,
      ),
      h("span.run-cost", {}, branch.cost),
      commandLine(branch.apply_line),
    ]),
  );
}

/** @param {api.RunCard} run @param {api.Home} home @param {api.LiveRun | undefined} live @param {api.RunHits} [found] */
function runItem(run, home, live, found) {
  const q = wantedText();
  const files = live?.run.files ?? run.files;
  const facts = [
    run.id,
    !home.project && run.project,
    run.branch && `branch ${run.branch}`,
    run.parent && `fork of ${run.parent}`,
    run.is_imported && "imported",
    run.agent,
    run.model,
    counted(run.steps, "step"),
    files !== null && counted(files, "file"),
    duration(run.duration_ms),
  ];
  return h(
    "li",
    { key: run.id },
    h(
      "a.run",
      { href: link({ run: run.id }) },
      h(
        "span.run-name",
        {},
        h("b", {}, marked(run.title || run.id, q)),
        h("span.dim", {}, joined(facts)),
      ),
      h("span.bar.wraps", {}, live?.is_waiting_for_user ? badge(WAITING) : run.states.map(badge)),
      h("span.run-cost", {}, run.cost),
      h("span.run-date.dim", {}, dateOf(run.started_ms)),
    ),
    found?.hits.map(({ step, kind, text }) =>
      h(
        "a.hit",
        { href: link({ run: run.id, part: "hit", number: String(step), q }) },
        h("span.dim", {}, `step ${step}, ${kind}`),
        h("code", {}, marked(text, q)),
      ),
    ),
    found &&
      found.total > found.hits.length &&
      h(
        "a.hit",
        { href: link({ run: run.id, q }) },
        h("span"),
        `${counted(found.total - found.hits.length, "more line")}`,
      ),
  );
}

/** @param {api.Home} home @param {api.LiveRun[]} live */
function runList(home, live) {
  const q = wantedText();
  const answer = q ? ask(`search?${new URLSearchParams({ q })}`) : {};
  /** @type {api.Found | undefined} */
  const found = answer.value;
  const hits = new Map(found?.runs.map((run) => [run.id, run]));
  const matching = q
    ? home.runs.filter(
        (run) =>
          hits.has(run.id) ||
          hitsIn([run.id, run.title, run.branch, run.model].join("\n"), q).length,
      )
    : home.runs;
  const [runs, more] = paged(`runs ${q}`, matching, 100);
  const cut =
    found && found.total > found.runs.length
      ? `; of the ${found.total} that have the text, only the newest are shown`
      : "";
  const status = !q
    ? counted(home.runs.length, "run")
    : (answer.error ??
      (found
        ? `${matching.length} of ${counted(home.runs.length, "run")} match${cut}`
        : "Searching…"));
  return [
    h("h2", { key: "runs", role: "status" }, status),
    found?.warnings.map((warning) => notice("warn", warning)),
    runs.length > 0 &&
      h(
        "ul.runs",
        {},
        runs.map((run) =>
          runItem(
            run,
            home,
            live.find((other) => other.run.id === run.id),
            hits.get(run.id),
          ),
        ),
      ),
    more,
  ];
}

/** @param {api.LiveRun[]} live */
export function homePage(live) {
  const answer = ask("runs");
  /** @type {api.Home | undefined} */
  const home = answer.value;
  const openFirstHit = () =>
    /** @type {HTMLElement | null} */ (
      document.querySelector("a.hit") ?? document.querySelector("a.run")
    )?.focus();
  const title = home && (home.project ? fileName(home.project) : "All projects");
  return pane(
    !!home && `home ${wantedText()}`,
    "stack.narrow",
    h(
      ".bar.wraps.home-head",
      {},
      h("h1.grow", { title: home?.project }, title ?? "Runs"),
      searchBox("Search all runs", openFirstHit),
    ),
    !home && pending(answer),
    home &&
      !wantedText() && [
        live.length > 0 && h(".live-runs", {}, live.map(liveCard)),
        memo("spending", [home], () => spending(home)),
        home.branches.length > 0 && branchTable(home, live),
        evaluationCards(home.evaluations),
      ],
    home &&
      (home.runs.length
        ? runList(home, live)
        : [nothing("There are no runs yet. Record one:"), commandLine("runpen claude")]),
  );
}
