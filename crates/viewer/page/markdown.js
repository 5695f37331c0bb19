// The model's words, from the tree that the server has made of their Markdown.

import { h, memo } from "./dom.js";
import { marked } from "./marks.js";
import { wantedText } from "./widgets.js";

/** @param {api.MarkdownNode} node @returns {Child} */
function drawNode(node) {
  if (typeof node === "string") return marked(node, wantedText());
  const { tag, argument, children } = node;
  const props =
    tag === "a"
      ? { href: argument, title: argument, target: "_blank", rel: "noreferrer" }
      : { start: argument };
  return h(tag, props, children.map(drawNode));
}

/** @param {string} key @param {api.Markdown} text */
export const markdown = (key, text) =>
  memo(key, [text, wantedText()], () => h(".markdown", {}, text.nodes.map(drawNode)));
