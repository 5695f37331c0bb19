// The address says what is shown: `#RUN/PART/NUMBER/PANE?q=TEXT&file=PATH&view=split`.

/** @param {string} segment */
function decoded(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

/** @returns {Address} */
export function readAddress() {
  const [path, ...rest] = location.hash.slice(1).split("?");
  const [run = "", part = "", number = "", pane = ""] = path.split("/").map(decoded);
  const query = new URLSearchParams(rest.join("?"));
  const field = (/** @type {string} */ name) => query.get(name) ?? "";
  return { run, part, number, pane, q: field("q"), file: field("file"), view: field("view") };
}

/** @param {Partial<Address>} address */
export function link({
  run = "",
  part = "",
  number = "",
  pane = "",
  q = "",
  file = "",
  view = "",
}) {
  const path = [run, part, number, pane].map(encodeURIComponent).join("/").replace(/\/+$/, "");
  const query = String(
    new URLSearchParams(Object.entries({ q, file, view }).filter(([, value]) => value)),
  );
  return `#${path}${query && `?${query}`}`;
}

/** @param {string} run @param {number} step */
export const stepLink = (run, step) => link({ run, part: "step", number: String(step) });

/** The tab that an address belongs to. The steps' is the empty name. @param {Address} address */
export const tabOf = ({ part }) => (["changes", "forks", "coverage"].includes(part) ? part : "");
