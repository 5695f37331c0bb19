// Small parts that several views use.

import { h } from "./dom.js";
import { amendAddress, isOn, redraw, setCount, setSwitch, state } from "./state.js";
import { capitalised } from "./words.js";

/** The text that is searched for. */
export const wantedText = () => state.address.q.trim();

/** @param {api.Badge} badge */
export const badge = ({ label, tone }) => h(`span.badge.${tone}`, {}, label);

/** @param {string} text */
export const nothing = (text) => h("p.nothing", {}, text);

/** @param {api.Tone} tone @param {Child[]} children */
export const notice = (tone, ...children) =>
  h(`.notice.${tone}`, { role: tone === "bad" && "alert" }, children);

/** What stands in for an answer that has not come. @param {{error?: string}} answer */
export const pending = ({ error }) =>
  error ? notice("bad", error) : h("p.loading", {}, "Loading…");

/** @param {(string | null | false)[]} facts */
export const joined = (facts) => facts.filter(Boolean).join(" · ");

/** @param {string} label @param {string} text */
export function copyButton(label, text) {
  async function copy() {
    const word = await navigator.clipboard?.writeText(text).then(
      () => "Copied",
      () => null,
    );
    const copied = (state.copied = { text, word: word ?? "Cannot copy" });
    redraw();
    await new Promise((done) => setTimeout(done, 1500));
    if (state.copied === copied) state.copied = null;
    redraw();
  }
  return h(
    "button.copy",
    { onclick: copy, "aria-live": "polite" },
    state.copied?.text === text ? state.copied.word : label,
  );
}

/** @param {string | null} line */
export const commandLine = (line) =>
  line && h(".command-line", {}, h("code", {}, line), copyButton("Copy", line));

/**
 * A card that folds. Its body is built only while it is open.
 * @param {{key: string, title: Child, aside?: Child, isOpen?: boolean, id?: string}} options
 * @param {() => Child} body
 */
export function card({ key, title, aside, isOpen: byDefault = true, id }, body) {
  const isOpen = isOn(key, byDefault);
  const fold = h(
    "button.fold",
    { "aria-expanded": String(isOpen), onclick: () => setSwitch(key, !isOpen) },
    h("span.grow", {}, title),
  );
  return h(
    ".card",
    { key, id },
    h(".card-head", {}, fold, aside),
    isOpen && h(".card-body", {}, body()),
  );
}

/** @param {string} label @param {() => void} [onEnter] */
export function searchBox(label, onEnter) {
  return h("input.search", {
    type: "search",
    placeholder: `${label}  /`,
    "aria-label": label,
    value: state.address.q,
    oninput: (event) => amendAddress({ q: event.target.value }),
    onkeydown: (event) => void (event.key === "Enter" && onEnter?.()),
  });
}

/**
 * The start of a long list, and a button for more.
 * @template T @param {string} key @param {T[]} entries @param {number} pageSize @returns {[T[], Child]}
 */
export function paged(key, entries, pageSize, atLeast = 0) {
  const count = Math.max(state.counts.get(key) ?? pageSize, atLeast);
  const left = entries.length - count;
  const label = `Show ${Math.min(left, pageSize).toLocaleString("en")} more of ${left.toLocaleString("en")}`;
  return [
    entries.slice(0, count),
    left > 0 && h("button.more", { onclick: () => setCount(key, count + pageSize) }, label),
  ];
}

/** @param {[string, Child][]} facts */
export const factList = (facts) =>
  h(
    "dl.facts",
    {},
    facts.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );

/** @param {string[]} titles @param {Child[][]} rows */
export function table(titles, rows) {
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      titles.map((title) => h("th", {}, title)),
    ),
  );
  const body = h(
    "tbody",
    {},
    rows.map((row) =>
      h(
        "tr",
        {},
        row.map((cell) => h("td", {}, cell)),
      ),
    ),
  );
  return h("table.list", {}, head, body);
}

/** The scrolling body of a view. @param {string | false} key `false` until its content has come. @param {string} classes @param {Child[]} children */
export const pane = (key, classes, ...children) =>
  h(
    `.pane.${classes}`,
    { "data-scroll": key, tabindex: 0, role: "region", "aria-label": "Content" },
    children,
  );

/** One of runpen's messages, with what it has in backquotes set as code. @param {string} message */
export const withCode = (message) =>
  capitalised(message)
    .split("`")
    .map((part, index) => (index % 2 ? h("code", {}, part) : part));
