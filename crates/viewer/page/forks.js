// The Forks tab: each comparison's forks, side by side.

import { link, stepLink } from "./address.js";
import { h } from "./dom.js";
import { commitList, fileCard, totalCounts } from "./files.js";
import { markdown } from "./markdown.js";
import { hitsIn } from "./marks.js";
import { whenChanged } from "./state.js";
import { outputBox } from "./output.js";
import { ask, embedded } from "./source.js";
import {
  badge,
  card,
  commandLine,
  factList,
  nothing,
  notice,
  paged,
  pane,
  pending,
  wantedText,
  withCode,
} from "./widgets.js";
import { counted, dateOf, duration, tokens } from "./words.js";

/** @param {string} run @param {api.Check} check @param {boolean} isOpen */
export function checkCard(run, { command, status, output }, isOpen) {
  const key = `${run} check ${isOpen}`;
  isOpen ||= hitsIn(output.text, wantedText()).length > 0;
  whenChanged(`${key} hit`, wantedText(), () =>
    document.querySelector(".run-notes mark")?.scrollIntoView({ block: "center" }),
  );
  return card(
    { key, isOpen, title: ["Check: ", h("code", {}, command)], aside: badge(status) },
    () =>
      outputBox(key, "The check's output", output) ?? h("p.card-foot", {}, "It printed nothing."),
  );
}

/** @param {api.Fork} fork */
function column({ card: run, usage, error, lost, check, said, changes }) {
  const name = run.model ?? run.id;
  const [files, more] = paged(`${run.id} fork files`, changes.files, 20);
  return h(
    "section.fork.stack",
    { key: run.id },
    h(
      ".bar.wraps",
      {},
      h("h3.grow", {}, embedded ? name : h("a", { href: link({ run: run.id }) }, name)),
      run.states.map(badge),
    ),
    factList([
      ["Cost", run.cost.replace("cost ", "")],
      ["Work", `${counted(run.steps, "step")} in ${duration(run.duration_ms)}`],
      ["Tokens", tokens(usage)],
      ["Changes", [`${counted(changes.files.length, "file")} `, totalCounts(changes.files)]],
    ]),
    error && notice("bad", error),
    lost.length > 0 && h("p.dim", {}, withCode(`Left out of its requests: ${lost.join(", ")}.`)),
    check && checkCard(run.id, check, check.status.tone === "bad"),
    said && [h("h4.label", {}, "The model's last words"), markdown(`${run.id} said`, said)],
    changes.commits.length > 0 && [
      h("h4.label", {}, "Commits that apply brings"),
      commitList(changes.commits),
    ],
    files.map((file) => fileCard(file, { key: `${run.id} fork ${file.text}` })),
    more,
    changes.without_diff.map(([path, why]) =>
      h("p.dim", {}, h("code", {}, path), ` changed, and is ${why}.`),
    ),
    !run.is_live && commandLine(changes.next_line),
  );
}

/** @param {api.Run} run */
export function forksTab(run) {
  const { id } = run.card;
  const answer = ask(`runs/${id}/forks`);
  /** @type {api.Forks | undefined} */
  const value = answer.value;
  if (!value) return pane(false, "stack", pending(answer));
  const groups = value.groups.map(({ step, prompt, forks }) =>
    h(
      "section.comparison.stack",
      { key: forks[0].card.id },
      h(
        ".bar.wraps",
        {},
        h(
          "h2",
          {},
          forks.length > 1 ? `Comparison of ${forks.length} forks` : "Fork",
          step !== null && [" from ", h("a", { href: stepLink(id, step) }, `step ${step}`)],
        ),
        h("span.dim", {}, dateOf(forks[0].card.started_ms)),
      ),
      prompt && h(".quote", {}, h("b", {}, "Prompt: "), prompt),
      h(".forks", {}, forks.map(column)),
    ),
  );
  return pane(
    `${id} forks`,
    "stack",
    value.unreadable.length > 0 &&
      notice("bad", `These forks cannot be read: ${value.unreadable.join(", ")}.`),
    groups,
    !groups.length && [
      nothing("This run has no forks."),
      !embedded && [
        h("p", {}, "To try other models from one of its steps:"),
        commandLine(`runpen compare ${id} --from 1 --models A,B --verify CMD`),
      ],
    ],
  );
}
