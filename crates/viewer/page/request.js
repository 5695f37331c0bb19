// A request or a response: exactly as it was sent, and as it differs from the request before.

import { diffView } from "./diff.js";
import { h, memo } from "./dom.js";
import { outputBox, plain } from "./output.js";
import { ask } from "./source.js";
import { isOn, setSwitch } from "./state.js";
import { badge, card, copyButton, nothing, paged, pending } from "./widgets.js";
import { counted, rowTitle } from "./words.js";

/** @param {string} text @returns {Json} */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** @param {Json} value */
const pretty = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

/** An agent moves its cache marks in every request, and spells a marked text as a list. @param {string} _ @param {any} value */
function unmarked(_, value) {
  if (Array.isArray(value) && value.length === 1 && value[0]?.type === "text") return value[0].text;
  return value?.cache_control ? { ...value, cache_control: undefined } : value;
}

/**
 * Both lists, less what they start and end with alike, and the length of that start.
 * @template T @param {T[]} before @param {T[]} after @returns {[T[], T[], number]}
 */
function middles(before, after) {
  const [a, b] = [before, after].map((list) =>
    list.map((element) => JSON.stringify(element, unmarked)),
  );
  const most = Math.min(a.length, b.length);
  let start = 0;
  let end = 0;
  while (start < most && a[start] === b[start]) start++;
  while (start + end < most && a.at(-1 - end) === b.at(-1 - end)) end++;
  return [before.slice(start, a.length - end), after.slice(start, b.length - end), start];
}

/**
 * @param {Json | undefined} before @param {Json | undefined} after @param {string} path
 * @returns {{path: string, label: string, lines: api.DiffLine[]}[]}
 */
function differences(before, after, path) {
  if (JSON.stringify(before, unmarked) === JSON.stringify(after, unmarked)) return [];
  if (Array.isArray(before) && Array.isArray(after)) {
    const [a, b, start] = middles(before, after);
    return (a.length > b.length ? a : b).flatMap((_, index) =>
      differences(a[index], b[index], `${path}[${start + index}]`),
    );
  }
  if (
    before &&
    after &&
    typeof before === "object" &&
    typeof after === "object" &&
    !Array.isArray(before) &&
    !Array.isArray(after)
  ) {
    return Object.keys({ ...before, ...after }).flatMap((key) =>
      differences(before[key], after[key], path ? `${path}.${key}` : key),
    );
  }
  const linesOf = (/** @type {Json | undefined} */ json) =>
    json === undefined ? [] : pretty(json).split("\n");
  const [removed, added] = middles(linesOf(before), linesOf(after));
  /** @param {string[]} texts @param {api.LineKind} kind */
  const asLines = (texts, kind) =>
    texts.map((text) => ({
      kind,
      text,
      old: null,
      new: null,
      words: [],
      step: null,
      ending: null,
    }));
  const label = before === undefined ? "added" : after === undefined ? "removed" : "changed";
  return [
    {
      path: path || "the body",
      label,
      lines: [...asLines(removed, "removed"), ...asLines(added, "added")],
    },
  ];
}

/** @param {api.Run} run @param {api.Row} row */
export function newInRequest(run, row) {
  const earlier = run.rows.findLast(
    (other) =>
      other.exchange > 0 &&
      other.exchange < row.exchange &&
      other.thread === row.thread &&
      other.lane === row.lane,
  );
  if (!earlier) return nothing("This is the first request of its conversation.");
  const [before, after] = [earlier, row].map((side) =>
    ask(`runs/${run.card.id}/rows/${side.exchange}/request`),
  );
  if (before.value === undefined) return pending(before);
  if (after.value === undefined) return pending(after);
  const key = `${run.card.id} ${row.exchange} new`;
  const found = memo(key, [before.value, after.value], () =>
    differences(parsed(before.value), parsed(after.value), ""),
  );
  const [shown, more] = paged(key, found, 50);
  return [
    h(
      "p.dim",
      {},
      `${counted(found.length, "change")} since ${rowTitle(earlier).toLowerCase()}, apart from cache marks.`,
    ),
    shown.map(({ path, label, lines }) =>
      card(
        { key: key + path, title: h("code", {}, path), aside: badge({ label, tone: "plain" }) },
        () => diffView(lines, { key: key + path }),
      ),
    ),
    more,
  ];
}

/** @param {string} path */
export function exactBody(path) {
  const answer = ask(path);
  const body = answer.value;
  if (body === undefined) return pending(answer);
  if (!body) return nothing("There is no body.");
  const isAsSent = isOn("as sent", false);
  const output = memo(`${path} text`, [body, isAsSent], () =>
    plain(isAsSent ? body : pretty(parsed(body))),
  );
  const size = memo(`${path} size`, [body], () => new Blob([body]).size);
  const toggle = h("input", {
    type: "checkbox",
    checked: isAsSent,
    onchange: () => setSwitch("as sent", !isAsSent),
  });
  return [
    h(
      ".bar",
      {},
      h("span.grow.dim", {}, counted(size, "byte")),
      h("label", {}, toggle, " As sent"),
      copyButton("Copy", body),
    ),
    h(".card.tall", {}, outputBox(path, "Body", output)),
  ];
}
