// A request: exactly as it was sent, and as it differs from the one before.

/** @param {string} text @returns {Json} */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** @param {Json} value */
const pretty = (value) => (typeof value === 'string' ? value : JSON.stringify(value, null, 2));

/** An agent moves its cache marks in every request, and spells a marked text as a list. @param {string} _ @param {any} value */
function unmarked(_, value) {
  if (Array.isArray(value) && value.length === 1 && value[0]?.type === 'text') return value[0].text;
  return value?.cache_control ? { ...value, cache_control: undefined } : value;
}

/** Both lists, less what they start and end with alike, and the length of that start.
 * @template T @param {T[]} before @param {T[]} after @returns {[T[], T[], number]} */
function middles(before, after) {
  const [a, b] = [before, after].map((list) => list.map((element) => JSON.stringify(element, unmarked)));
  let [start, end] = [0, 0];
  const most = Math.min(a.length, b.length);
  while (start < most && a[start] === b[start]) start++;
  while (start + end < most && a.at(-1 - end) === b.at(-1 - end)) end++;
  return [before.slice(start, a.length - end), after.slice(start, b.length - end), start];
}

/** @param {Json | undefined} before @param {Json | undefined} after @param {string} path @returns {HTMLElement[]} */
function differences(before, after, path) {
  if (JSON.stringify(before, unmarked) === JSON.stringify(after, unmarked)) return [];
  if (Array.isArray(before) && Array.isArray(after)) {
    const [a, b, start] = middles(before, after);
    return (a.length > b.length ? a : b).flatMap((_, at) => differences(a[at], b[at], `${path}[${start + at}]`));
  }
  if (before && after && typeof before === 'object' && typeof after === 'object' && !Array.isArray(before) && !Array.isArray(after)) {
    return Object.keys({ ...before, ...after }).flatMap((key) => differences(before[key], after[key], path ? `${path}.${key}` : key));
  }
  const linesOf = (/** @type {Json | undefined} */ json) => (json === undefined ? [] : pretty(json).split('\n'));
  const [gone, come] = middles(linesOf(before), linesOf(after));
  const kind = before === undefined ? 'added' : after === undefined ? 'removed' : 'changed';
  const lines = [gone.map((line) => el('span.removed', {}, line + '\n')), come.map((line) => el('span.added', {}, line + '\n'))];
  return [card([el('code.grow', {}, path || 'the body'), badge(kind)], el('pre.patch', {}, lines))];
}

/** @param {Run} run @param {Row} row */
async function sinceBefore(run, row) {
  const earlier = run.rows.findLast((other) => other.exchange > 0 && other.exchange < row.exchange && other.thread === row.thread && other.lane === row.lane);
  if (!earlier) return nothing('This is the first request of its conversation.');
  const [before, after] = await Promise.all([earlier, row].map((side) => ask(`runs/${run.id}/${side.exchange}/request`).then(parsed)));
  const found = differences(before, after, '');
  return [el('p.dim', {}, `${counted(found.length, 'change')} since ${rowTitle(earlier).toLowerCase()}, apart from cache marks.`), found];
}

/** @param {string} body */
function exactBody(body) {
  if (!body) return nothing('There is no body.');
  const text = el('pre.whole', {}, pretty(parsed(body)));
  const asSent = el('input', { type: 'checkbox', change: (event) => fill(text, event.target.checked ? body : pretty(parsed(body))) });
  const size = el('span.grow.dim', {}, counted(new Blob([body]).size, 'byte'));
  return [el('.bar', {}, size, el('label', {}, asSent, ' As sent'), copyButton('Copy', () => body)), text];
}
