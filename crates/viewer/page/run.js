// A run's page: its heading, what must be said about it, and its tabs.

import { link, stepLink, tabOf } from "./address.js";
import { changesTab } from "./changes.js";
import { coverageTab } from "./coverage.js";
import { h } from "./dom.js";
import { checkCard, forksTab } from "./forks.js";
import { ask, embedded } from "./source.js";
import { afterDraw, amendAddress, state } from "./state.js";
import { stepsTab } from "./steps.js";
import { badge, card, factList, joined, notice, pane, pending, withCode } from "./widgets.js";
import { counted, dateOf, duration, fileName, tokens } from "./words.js";

/** @type {Record<string, string>} */
const DIFFERENCE_KINDS = {
  step: "a step",
  command: "a command",
  mcp: "an MCP call",
  exit_code: "an exit status",
  file: "a file",
  git: "git's state",
  request: "a request",
  output: "a command's output",
};

/** @returns {{value?: api.Run, error?: string}} */
export const askRun = () => ask(`runs/${encodeURIComponent(state.address.run)}`);

/** Names a difference that is hard to see. @param {string} a @param {string} b */
function subtleDifference(a, b) {
  const isSameWithout = (/** @type {RegExp} */ pattern) =>
    a !== b && a.replace(pattern, "") === b.replace(pattern, "");
  if (isSameWithout(/\r(?=\n)/g)) return "only in line endings, CRLF and LF";
  if (isSameWithout(/\r?\n$/)) return "only in the last newline";
  return isSameWithout(/\s/g) && "only in white space";
}

/** @param {api.Verdict} verdict @returns {api.Badge} */
function verdictBadge({ verdict, frozen }) {
  return {
    label: `${frozen ? "frozen " : ""}replay ${verdict}`,
    tone: verdict === "identical" ? "good" : verdict === "drifted" ? "warn" : "bad",
  };
}

/** @param {string} id @param {api.Verdict} verdict @param {api.Difference} difference */
function differenceCard(id, { verdict }, { step, kind, place, recorded, replayed }) {
  const title = [
    `The last replay ${verdict} in ${DIFFERENCE_KINDS[kind] ?? kind}: `,
    h("code", {}, place.replaceAll("`", "")),
  ];
  const shown = (/** @type {string | null} */ text) =>
    text === null ? "(nothing)" : h("code", {}, text.replaceAll("\n", "␊\n").replaceAll("\t", "␉"));
  const subtlety = recorded !== null && replayed !== null && subtleDifference(recorded, replayed);
  return card(
    {
      key: `${id} difference`,
      title,
      aside: h("a", { href: stepLink(id, step) }, `step ${step}`),
      isOpen: false,
    },
    () => [
      factList([
        ["recorded", shown(recorded)],
        ["replayed", shown(replayed)],
      ]),
      subtlety && h("p.card-foot", {}, `These differ ${subtlety}.`),
    ],
  );
}

/** @param {api.Origin} origin */
function originText({ run, step, is_at_hand, prompt }) {
  const name = step === null ? `run ${run}` : `step ${step} of ${run}`;
  return [
    step === null ? "Continues " : "Forked from ",
    is_at_hand
      ? h("a", { href: step === null ? link({ run }) : stepLink(run, step) }, name)
      : `${name}, which is not in this ${embedded ? "file" : "store"}`,
    prompt && `, with the prompt “${prompt}”`,
  ];
}

/** @param {api.Run} run */
function heading(run) {
  const { card: summary, verdict, origin, check } = run;
  const { id, title } = summary;
  const tab = tabOf(state.address);
  /** @type {api.Forks | undefined} */
  const forks = ask(`runs/${id}/forks`).value;
  const forkCount =
    forks?.groups.reduce((sum, group) => sum + group.forks.length, forks.unreadable.length) ?? 0;
  /** @param {string} part @param {string} label @param {number | null} count @param {api.Tone} tone */
  const tabLink = (part, label, count, tone = "plain") =>
    h(
      "a",
      {
        key: part,
        href: state.tabAddresses.get(`${id} ${part}`) ?? link({ run: id, part }),
        "aria-current": part === tab && "page",
      },
      label,
      !!count && badge({ label: count.toLocaleString("en"), tone }),
    );
  return h(
    ".run-head",
    {},
    h(
      ".bar.wraps",
      {},
      h("h1", { title }, title || id),
      run.is_waiting_for_user
        ? badge({ label: "waiting for you", tone: "warn" })
        : summary.states.map(badge),
      verdict && badge(verdictBadge(verdict)),
      summary.is_imported && badge({ label: "imported", tone: "plain" }),
    ),
    h(
      "p.dim",
      {},
      joined([
        id,
        fileName(summary.project),
        summary.branch && `branch ${summary.branch}`,
        summary.agent,
        dateOf(summary.started_ms),
        counted(summary.steps, "step"),
        !summary.is_live && duration(summary.duration_ms),
        summary.cost,
        tokens(run.usage),
      ]),
    ),
    origin && h("p.origin.dim", {}, originText(origin)),
    h(
      ".run-notes.stack",
      {},
      run.stopped && notice("warn", withCode(run.stopped)),
      check && checkCard(id, check, false),
      verdict?.first_difference && differenceCard(id, verdict, verdict.first_difference),
    ),
    h(
      "nav.tabs",
      { "aria-label": "Views of the run" },
      tabLink("", "Steps", summary.steps),
      tabLink("changes", "Changes", summary.files),
      (!embedded || forkCount > 0) && tabLink("forks", "Forks", forkCount),
      tabLink("coverage", "Coverage", run.coverage.unseen.length, "warn"),
    ),
  );
}

export function runPage() {
  const answer = askRun();
  const run = answer.value;
  if (!run) {
    return pane(
      false,
      "stack.narrow",
      answer.error && h("h1", {}, "This run cannot be shown"),
      pending(answer),
      answer.error &&
        h("a", { href: "#" }, embedded ? "Go to the run of this file" : "Go to all runs"),
    );
  }
  if (run.card.id !== state.address.run) {
    afterDraw(() => amendAddress({ run: run.card.id }));
    return null;
  }
  const tabs = { "": stepsTab, changes: changesTab, forks: forksTab, coverage: coverageTab };
  return [heading(run), tabs[/** @type {keyof typeof tabs} */ (tabOf(state.address))](run)];
}
