// All of one step.

import { link } from "./address.js";
import { diffView } from "./diff.js";
import { h } from "./dom.js";
import { fileCard } from "./files.js";
import { markdown } from "./markdown.js";
import { marked } from "./marks.js";
import { inline, outputBox } from "./output.js";
import { exactBody, newInRequest } from "./request.js";
import { rowAddress } from "./rows.js";
import { ask, embedded } from "./source.js";
import { amendAddress, state, whenChanged } from "./state.js";
import {
  badge,
  card,
  commandLine,
  copyButton,
  factList,
  joined,
  nothing,
  notice,
  paged,
  pane,
  pending,
  wantedText,
} from "./widgets.js";
import { duration, rowTitle, tokens } from "./words.js";

const PANES = [
  ["", "Step"],
  ["new", "New in request"],
  ["request", "Request"],
  ["response", "Response"],
];
const MAX_INLINE_LENGTH = 2000;

/** @param {string} key @param {string} label @param {api.Output} output */
const flowing = (key, label, output) =>
  output.text.length > MAX_INLINE_LENGTH ? outputBox(key, label, output) : inline(output);

/** @param {api.Action} action @param {string} key @param {api.Step} step */
function actionCard(action, key, step) {
  const { tool, text, status, duration_ms, cwd, note, input, edit, output, stderr } = action;
  const title = h(
    "code",
    {},
    h(tool ? "b" : "span.dim", {}, marked(tool ?? "$", wantedText())),
    " ",
    marked(text, wantedText()),
  );
  const aside = [
    duration_ms !== null && h("span.dim", {}, duration(duration_ms)),
    status && badge(status),
  ];
  const isGrowing = status?.tone === "live";
  // The file's own diff says it better.
  const isShownBelow =
    tool &&
    !status &&
    !wantedText() &&
    (edit.length > 0 || tool.toLowerCase() === "write") &&
    step.files.some((file) => text.includes(file.text));
  return card({ key, title, aside, isOpen: !isShownBelow }, () => [
    cwd && h("p.card-foot", {}, `in ${cwd}`),
    input.length > 0 &&
      factList(input.map(([name, value]) => [name, flowing(`${key} input ${name}`, name, value)])),
    edit.length > 0 && diffView(edit, { key }),
    outputBox(`${key} output`, "Output", output, isGrowing),
    stderr.text &&
      h(
        ".stderr",
        {},
        h("p.card-foot", {}, "standard error"),
        outputBox(`${key} stderr`, "Standard error", stderr, isGrowing),
      ),
    note && h("p.card-foot", {}, `runpen told the model: ${note}`),
  ]);
}

/** @param {api.Run} run @param {api.Step} step @param {string} key */
function story(run, step, key) {
  const { call } = step;
  /** @param {string} title @param {Child} body */
  const section = (title, body) =>
    body && h(`.section.${title.toLowerCase()}`, { key: title }, h("h3", {}, title), body);
  /** @param {string} title @param {api.FileChange[]} files */
  function fileSection(title, files) {
    const [shown, more] = paged(key + title, files, wantedText() ? 1000 : 50);
    return (
      files.length > 0 &&
      section(title, [
        shown.map((file) =>
          fileCard(file, { key: key + title + file.text, id: `${title} ${file.text}` }),
        ),
        more,
      ])
    );
  }
  const [actions, moreActions] = paged(`${key} actions`, step.actions, wantedText() ? 1000 : 100);
  const isUndone = run.card.states.some(({ label }) => label === "undone");
  const nextLines = step.next_lines.filter((line) => !isUndone || !line.startsWith("runpen undo"));
  return [
    section(
      "Prompt",
      call?.prompt && h(".quote", {}, flowing(`${key} prompt`, "Prompt", call.prompt)),
    ),
    section("Reasoning", call?.reasoning && markdown(`${key} reasoning`, call.reasoning)),
    section("Model", call?.said && markdown(`${key} said`, call.said)),
    call?.error && notice("bad", flowing(`${key} error`, "Error", call.error)),
    call &&
      !call.has_answer &&
      nothing(run.card.is_live ? "Waiting for the model…" : "No answer came."),
    run.card.agent === "shell" &&
      !actions.length &&
      nothing("Commands typed in `runpen shell` are not recorded, only their changes."),
    actions.map((action, index) => actionCard(action, `${key} action ${index}`, step)),
    moreActions,
    fileSection("Changed", step.files),
    fileSection("Changed from outside the run", step.outside_files),
    nextLines.length > 0 && section("From this step", nextLines.map(commandLine)),
  ];
}

/** @param {api.Run} run @param {api.Row} row */
export function stepView(run, row) {
  const { address } = state;
  const path = `runs/${run.card.id}/rows/${row.exchange}`;
  const answer = ask(path);
  /** @type {api.Step | undefined} */
  const step = answer.value;
  const here = { ...address, ...rowAddress(run, row), view: "" };
  const panes = row.exchange ? PANES : [];
  const shown = panes.some(([name]) => name === address.pane) ? address.pane : "";
  let body;
  if (shown === "new") body = newInRequest(run, row);
  else if (shown) body = exactBody(`${path}/${shown}`);
  else body = step ? story(run, step, path) : pending(answer);
  if (step) {
    whenChanged("step hit", `${path} ${shown} ${wantedText()} ${address.file}`, () => {
      const show = () =>
        (
          document.getElementById(`Changed ${address.file}`) ??
          document.querySelector(".step mark") ??
          document.querySelector(".step .output-bar [role=status]")
        )?.scrollIntoView({ block: "center" });
      // A long output first has to bring its hit into being.
      requestAnimationFrame(show);
    });
  }
  // Whoever starts to read a step that is being followed stays on it.
  const stay = () => void (state.address.part === "latest" && amendAddress(rowAddress(run, row)));
  const facts =
    row.exchange > 0 &&
    joined([
      step?.call?.model ?? null,
      row.model_ms > 0 && tokens(row.usage),
      row.model_ms > 0 && duration(row.model_ms),
    ]);
  return h(
    "article.step",
    {
      onpointerdown: stay,
      onkeyup: (event) => void (/^(Arrow|Page|Home|End|Tab| )/.test(event.key) && stay()),
      onwheel: stay,
    },
    h(
      ".step-head",
      {},
      h(
        ".bar",
        {},
        h("a.back", { href: link({ ...here, view: "list" }) }, "← Steps"),
        h(
          "h2",
          {},
          row.step === 0 && run.rows.length === 1 ? "Commands and changes" : rowTitle(row),
        ),
        h("span.grow.dim.cut", { title: step?.call?.url }, facts),
        !embedded && copyButton("Copy link", new URL(link(here), location.href).href),
      ),
      panes.length > 0 &&
        h(
          "nav.tabs.small",
          { "aria-label": "Views of the step" },
          panes.map(([name, title]) =>
            h(
              "a",
              { href: link({ ...here, pane: name }), "aria-current": name === shown && "page" },
              title,
            ),
          ),
        ),
    ),
    pane(!!step && `${path} ${shown} pane`, "stack", body),
  );
}
