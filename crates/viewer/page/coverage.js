// The Coverage tab: what the record lacks, which hosts the run asked for, and how it was boxed.

import { h } from "./dom.js";
import { badge, factList, nothing, notice, paged, pane, table, withCode } from "./widgets.js";
import { short } from "./words.js";

/** @param {api.Host} host */
function hostRow({
  address,
  is_provider,
  reached,
  refused,
  unreachable,
  bytes,
  problem,
  allow_option,
}) {
  /** @param {number} count @param {string} word @param {api.Tone} tone */
  const outcome = (count, word, tone) => count > 0 && badge({ label: `${count} ${word}`, tone });
  return [
    h("code", {}, address),
    h(
      "span.bar.wraps",
      {},
      outcome(reached, "reached", "good"),
      outcome(refused, "refused", "bad"),
      outcome(unreachable, "unreachable", "warn"),
    ),
    h(
      "span.notes",
      {},
      h("span", {}, is_provider ? "model calls" : "other traffic"),
      reached > 0 && bytes > 0 && h("span", {}, `${short(bytes)} bytes`),
      problem && h("span", {}, problem),
      !reached && allow_option && h("span", {}, "to allow it: ", h("code", {}, allow_option)),
    ),
  ];
}

/** @param {api.Run} run */
export function coverageTab({ card, coverage: { facts, unseen, hosts, left_out } }) {
  const [paths, more] = paged(`${card.id} left out`, left_out, 100);
  return pane(
    `${card.id} coverage`,
    "stack.narrow",
    h(
      "h2",
      {},
      unseen.length
        ? "What is unseen"
        : card.is_live
          ? "Record complete so far"
          : "Record complete",
    ),
    unseen.map(({ message, hint }) =>
      notice("warn", h("p", {}, withCode(message), "."), hint && h("p", {}, withCode(hint), ".")),
    ),
    !unseen.length && notice("good", "No gap was found."),
    h("h2", {}, "Hosts"),
    hosts.length
      ? table(["Host", "Requests", "Notes"], hosts.map(hostRow))
      : nothing("No request went through runpen's proxy."),
    h("h2", {}, "The box"),
    factList(facts),
    paths.length > 0 && [
      h("h2", {}, "Left out of the checkpoints"),
      table(
        ["Path", "Why"],
        paths.map(([path, why]) => [h("code", {}, path), why]),
      ),
      more,
    ],
  );
}
