// Bar charts. What they show is also in the lists beside them, so they take no focus.

import { h } from "./dom.js";

/**
 * @param {string} title
 * @param {string} summary
 * @param {{parts: number[], label: string, onclick?: () => void}[]} bars The parts are from the bottom up.
 * @param {string[]} [legend] The names of the parts.
 */
export function chart(title, summary, bars, legend = []) {
  const top =
    bars.reduce(
      (most, { parts }) =>
        Math.max(
          most,
          parts.reduce((sum, part) => sum + part, 0),
        ),
      0,
    ) || 1;
  const columns = bars.map(({ parts, label, onclick }) =>
    h(
      ".chart-bar",
      { title: label, onclick },
      parts.map((part, index) => h(`.series-${index}`, { "--height": `${(100 * part) / top}%` })),
    ),
  );
  return h(
    "figure.chart",
    {},
    h(
      "figcaption",
      {},
      h("b", {}, title),
      h("span.grow.dim", {}, summary),
      legend.map((name, index) => h("span.legend", {}, h(`i.series-${index}`), name)),
    ),
    h(".chart-bars", { role: "img", "aria-label": `${title}: ${summary}` }, columns),
  );
}
