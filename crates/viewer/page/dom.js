// Describes elements, and makes the document match. An element that stays keeps its focus and its scroll.
// Recorded text enters the page only here, as text nodes and attributes.

/**
 * @param {string} name A tag, and classes after dots.
 * @param {Props} props Attributes, `on…` handlers, `--…` style variables, and a `key` among its siblings.
 * @param {Child[]} children
 * @returns {View}
 */
export function h(name, props = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const className = classes.join(" ").trim();
  return {
    tag: tag || "div",
    props: className ? { ...props, class: className } : props,
    children: flatten(children, []),
  };
}

/** @param {Child} child @param {(View | string)[]} flat */
function flatten(child, flat) {
  if (Array.isArray(child)) for (const inner of child) flatten(inner, flat);
  else if (child) flat.push(child);
  return flat;
}

/** Spells out what would be invisible, or reorder a line. @param {string} text */
function visible(text) {
  return text.replace(
    /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufeff]/g,
    (character) => {
      const code = character.charCodeAt(0);
      return code < 32 ? String.fromCharCode(0x2400 + code) : `\\u{${code.toString(16)}}`;
    },
  );
}

/** @type {WeakMap<Node, View | string>} */
const drawnAs = new WeakMap();

/** Children with the same identity are matched in their order. @param {View | string} view */
function identity(view) {
  return typeof view === "string"
    ? ""
    : `${view.tag} ${view.props.key ?? String(view.props.class).split(" ")[0]}`;
}

/** @param {Element} parent @param {(View | string)[]} views */
export function patchChildren(parent, views) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (let node = parent.lastChild; node; node = node.previousSibling) {
    const key = identity(drawnAs.get(node) ?? h("unknown"));
    if (!spare.get(key)?.push(node)) spare.set(key, [node]);
  }
  const nodes = views.map((view) => patch(spare.get(identity(view))?.pop(), view));
  // Removing comes first, so that no node that stays has to move.
  for (const unused of spare.values()) for (const node of unused) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {ChildNode | undefined} node @param {View | string} view */
function patch(node, view) {
  node ??=
    typeof view === "string" ? document.createTextNode("") : document.createElement(view.tag);
  const before = drawnAs.get(node);
  if (before === view) return node;
  drawnAs.set(node, view);
  if (typeof view === "string") {
    node.nodeValue = visible(view);
  } else if (node instanceof HTMLElement) {
    const old = typeof before === "object" ? before.props : {};
    for (const name in old) if (!(name in view.props)) setProp(node, name, null);
    for (const name in view.props)
      if (old[name] !== view.props[name]) setProp(node, name, view.props[name]);
    patchChildren(node, view.children);
  }
  return node;
}

/** @param {HTMLElement} element @param {string} name @param {Props[string]} value */
function setProp(element, name, value) {
  if (name === "key") return;
  if (name.startsWith("--")) element.style.setProperty(name, String(value ?? ""));
  else if (name.startsWith("on") || name === "value" || name === "checked") {
    if (Reflect.get(element, name) !== value) Reflect.set(element, name, value);
  } else if (value === null || value === undefined || value === false)
    element.removeAttribute(name);
  else element.setAttribute(name, String(value));
}

/** @type {Map<string, {inputs: unknown[], result: any}>} */
let remembered = new Map();
let rememberedBefore = remembered;

/**
 * Reuses the last drawing's result while the `inputs` are the same.
 * @template T @param {string} key @param {unknown[]} inputs @param {() => T} build @returns {T}
 */
export function memo(key, inputs, build) {
  let entry = remembered.get(key) ?? rememberedBefore.get(key);
  if (!entry?.inputs.every((input, index) => input === inputs[index]))
    entry = { inputs, result: build() };
  remembered.set(key, entry);
  return entry.result;
}

/** Forgets each result that the drawing before this one did not use. */
export function ageMemos() {
  rememberedBefore = remembered;
  remembered = new Map();
}
