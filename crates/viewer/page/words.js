// Numbers, times and names in words.

/** @param {number} count @param {string} thing */
export const counted = (count, thing) =>
  `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {number} count */
export const short = (count) => COMPACT.format(count);

/** @param {number} ms Since the Unix epoch. */
export const dateOf = (ms) => DATE.format(Math.min(ms, 8e15));

/** @param {number} ms */
export function duration(ms) {
  const minutes = Math.floor(ms / 60000);
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (minutes < 1) return `${(ms / 1000).toFixed(1)} s`;
  if (minutes < 60) return `${minutes} min ${Math.floor(ms / 1000) % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @param {api.Tokens} usage */
export function tokens({ input, output, cache_read, cache_write }) {
  const cached = cache_read > 0 ? ` (${short(cache_read)} from the cache)` : "";
  return `${short(input + cache_read + cache_write)} tokens in${cached}, ${short(output)} out`;
}

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} path */
export const fileName = (path) => path.slice(path.lastIndexOf("/") + 1);

/** @param {api.Row} row */
export function rowTitle(row) {
  if (row.step !== null) return row.step === 0 ? "Before any step" : `Step ${row.step}`;
  const side = row.thread === "compaction" ? "Compaction" : "Side request";
  return `${row.lane ? `Sub-agent ${row.lane}` : side}, exchange ${row.exchange}`;
}
