// The answers that the page is drawn from: the server's, kept fresh, or those inside an exported file.

import { redraw, state } from "./state.js";

/**
 * @typedef {object} Embedded What an exported page holds in place of a server.
 * @property {string} id
 * @property {Record<string, any>} answers
 * @property {Record<string, [number, number][]>} requests Each as spans of `pieces`.
 * @property {string[]} pieces
 */

/** @type {Embedded | null} */
export const embedded = JSON.parse(document.getElementById("data")?.textContent || "null");

/** @type {Map<string, {value?: any, error?: string, json?: string, isStale: boolean, isLoading: boolean}>} */
const entries = new Map();
/** The paths that the newest drawing has asked for. @type {Set<string>} */
const wanted = new Set();
const MAX_SPARE_ENTRIES = 40;
const MAX_LOADS = 4;
const TYPING_PAUSE_MS = 150;
let loads = 0;

/**
 * What is known of `path` now. The page is redrawn when there is more.
 * @param {string} path @returns {{value?: any, error?: string}}
 */
export function ask(path) {
  wanted.add(path);
  let entry = entries.get(path);
  if (!entry) {
    entry = embedded
      ? { ...lookUp(embedded, path), isStale: false, isLoading: false }
      : { isStale: true, isLoading: false };
    entries.set(path, entry);
  }
  return entry;
}

/** Loads what `draw` asks for, and forgets the oldest of the other answers. @param {() => void} draw */
export function loadFor(draw) {
  wanted.clear();
  draw();
  const spare = [...entries.keys()].filter((path) => !wanted.has(path));
  for (const path of spare.slice(0, -MAX_SPARE_ENTRIES)) entries.delete(path);
  // `last` and a branch's name may mean another run next time.
  for (const path of spare) {
    const id = entries.get(path)?.value?.card?.id;
    if (id && path !== `runs/${id}`) entries.delete(path);
  }
  if (state.connection === "open") wanted.forEach(load);
}

/** @param {string} path */
async function load(path) {
  const entry = entries.get(path);
  if (!entry?.isStale || entry.isLoading || loads >= MAX_LOADS) return;
  entry.isLoading = true;
  if (path.includes("search?")) await new Promise((done) => setTimeout(done, TYPING_PAUSE_MS));
  if (wanted.has(path)) {
    entry.isStale = false;
    loads++;
    try {
      const response = await fetch(path);
      const json = await response.text();
      // An unchanged answer keeps its identity, so nothing that was drawn from it is built again.
      if (json !== entry.json) entry.value = response.ok ? JSON.parse(json) : undefined;
      entry.error = response.ok ? undefined : json;
      entry.json = json;
    } catch {
      if (entry.value === undefined) entry.error = "The viewer did not answer.";
    }
    loads--;
  }
  entry.isLoading = false;
  redraw();
}

/** @param {Embedded} file @param {string} path */
function lookUp(file, path) {
  const [route, query] = path.split("?");
  const spans = file.requests[route];
  const runPath = `runs/${file.id}`;
  if (spans)
    return {
      value: spans
        .map(([first, count]) => file.pieces.slice(first, first + count).join(""))
        .join(""),
    };
  if (route === `${runPath}/search`) {
    const text = new URLSearchParams(query).get("q")?.toLowerCase() ?? "";
    /** @type {api.Row[]} */
    const rows = file.answers[runPath].rows;
    return {
      value: rows
        .map((row) => row.exchange)
        .filter((row) => hasText(file.answers[`${runPath}/rows/${row}`], text)),
    };
  }
  const value = file.answers[runPath.startsWith(route) ? runPath : route];
  return value === undefined ? { error: `This file has only the run ${file.id}.` } : { value };
}

/** The server does the same, in `src/answers/step.rs`. @param {Json} value @param {string} lowerCase @returns {boolean} */
function hasText(value, lowerCase) {
  if (!value || typeof value !== "object") return false;
  return Object.entries(value).some(([name, field]) =>
    typeof field === "string"
      ? (name === "text" || name === "tool") && field.toLowerCase().includes(lowerCase)
      : hasText(field, lowerCase),
  );
}

/** @param {api.StoreChange | null} change `null` if anything may have changed. */
function markStale(change) {
  for (const [path, entry] of entries) {
    const [top, run, part] = path.split("/");
    const isOfOneRun = top === "runs" && run && part !== "forks" && !entry.error;
    entry.isStale ||=
      !change ||
      change.has_new_fates ||
      !isOfOneRun ||
      change.runs.some((id) => id === run || id === entry.value?.origin?.run);
  }
  redraw();
}

/** @type {EventSource | null} */
let events = null;

/** Listens for the server's changes. A hidden tab does not, since a browser has few connections to share. */
export function listen() {
  if (events) return;
  const source = (events = new EventSource("events"));
  const stop = () => {
    source.close();
    events = null;
  };
  document.onvisibilitychange = async () => {
    if (state.connection !== "open") return;
    if (document.hidden) return stop();
    // Another program may have taken the port meanwhile.
    state.connection = "connecting";
    if (await isOwnServerBack().catch(() => false)) listen();
    else source.onerror?.(new Event("error"));
  };
  source.onopen = () => {
    state.connection = "open";
    markStale(null);
    if (document.hidden) stop();
  };
  source.onmessage = (message) => markStale(JSON.parse(message.data));
  source.onerror = async () => {
    stop();
    state.connection = "lost";
    redraw();
    do await new Promise((done) => setTimeout(done, 1000));
    while (!(await isOwnServerBack().catch(() => false)));
    listen();
  };
}

/** Another program may have taken the port, so the server must first show that it knows the token. */
async function isOwnServerBack() {
  const challenge = crypto.randomUUID();
  const proof = await (await fetch(`/proof/${challenge}`)).text();
  const token = location.pathname.split("/")[1];
  const digest = await crypto.subtle.digest(
    "SHA-256",
    new TextEncoder().encode(`${token}:${challenge}`),
  );
  return (
    proof ===
    Array.from(new Uint8Array(digest, 0, 16), (byte) => byte.toString(16).padStart(2, "0")).join("")
  );
}
