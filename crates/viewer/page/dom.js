// Building blocks. Recorded text enters the page only through `el`, as text nodes.

/**
 * @param {string} name A tag, and classes after dots.
 * @param {Record<string, string | boolean | ((event: any) => void)>} attributes
 * @param {Child[]} children
 */
function el(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split('.');
  const node = document.createElement(tag || 'div');
  node.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === 'function') node.addEventListener(key, value);
    else if (value !== false) node.setAttribute(key, String(value));
  }
  return fill(node, children);
}

/** @param {HTMLElement} node @param {Child[]} children */
function fill(node, ...children) {
  /** @param {Child} child */
  const add = (child) => {
    if (Array.isArray(child)) child.forEach(add);
    else if (child) node.append(typeof child === 'string' ? visible(child) : child);
  };
  node.replaceChildren();
  add(children);
  return node;
}

/** Drops colours, and spells out what else would steer a terminal or reorder a line. @param {string} text */
function visible(text) {
  const spelled = (/** @type {string} */ character) => `\\u{${character.charCodeAt(0).toString(16)}}`;
  return text.replace(/\x1b\[[\d;]*m|\r(?=\n)/g, '').replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, spelled);
}

/** @param {number} count @param {string} thing */
const counted = (count, thing) => `${count.toLocaleString('en')} ${thing}${count === 1 ? '' : 's'}`;

/** @param {number} count */
const short = (count) => count.toLocaleString('en', { notation: 'compact', maximumFractionDigits: 1 });

/** @param {Usage} usage */
const allInput = (usage) => usage.input + usage.cache_read + usage.cache_write;

/** @param {number} ms */
function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  return ms < 60000 ? `${(ms / 1000).toFixed(1)} s` : `${Math.floor(ms / 60000)} min ${Math.floor(ms / 1000) % 60} s`;
}

/** @param {string} text @param {string} tone */
const badge = (text, tone = '') => el(`span.badge.${tone}`, {}, text);

/** @param {string} text */
const nothing = (text) => el('p.nothing', {}, text);

/** @param {Child} title @param {Child[]} body */
const card = (title, ...body) => el('details.card', { open: true }, el('summary', {}, title), body);

/** @param {string} label @param {() => string} text */
function copyButton(label, text) {
  const button = el('button', {
    click: () => navigator.clipboard.writeText(text()).then(() => 'Copied', () => 'Cannot copy').then((said) => {
      fill(button, said);
      setTimeout(() => fill(button, label), 1200);
    }),
  }, label);
  return button;
}

/** @param {string} line */
const commandLine = (line) => el('.line', {}, el('code', {}, line), copyButton('Copy', () => line));

/** @param {string[]} titles @param {Child[][]} rows */
function table(titles, rows) {
  const cells = (/** @type {string} */ tag, /** @type {Child[]} */ row) => el('tr', {}, row.map((cell) => el(tag, {}, cell)));
  return el('table', {}, titles.length > 0 && cells('th', titles), rows.map((row) => cells('td', row)));
}

/** @param {Patch} patch */
function patchCard(patch) {
  const lines = (patch.text ?? '').trimEnd().split('\n');
  const first = lines.findIndex((line) => line.startsWith('@@'));
  /** @type {Record<string, string>} */
  const tones = { '+': 'added', '-': 'removed', '@': 'hunk' };
  const body = first < 0
    ? nothing(patch.text === null ? 'Too many files changed to show them all: use `runpen diff`.' : patch.counts ? 'No line changed.' : 'A binary file.')
    : el('pre.patch', {}, lines.slice(first).map((line) => el(`span.${tones[line[0]] ?? ''}`, {}, line + '\n')));
  const counts = patch.counts && [el('span.good', {}, `+${patch.counts[0]}`), el('span.bad', {}, `−${patch.counts[1]}`)];
  return card([el('code.grow', {}, patch.path), patch.outside && badge('outside the run', 'warn'), badge(patch.kind), counts], body);
}

/** Fills `node` when the answer comes, unless a later one is wanted by then.
 * @template T @param {HTMLElement} node @param {Promise<T>} answer @param {(result: T) => Child} draw */
function later(node, answer, draw) {
  const turn = (node.dataset.turn = String(Number(node.dataset.turn ?? 0) + 1));
  const drawn = answer.then(draw).catch((error) => el('p.notice.bad', {}, String(error.message)));
  drawn.then((child) => node.dataset.turn === turn && fill(node, child));
  return node;
}
