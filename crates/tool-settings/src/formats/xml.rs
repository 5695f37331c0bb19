//! Maven's XML, which has all its settings in elements. One that loses all its children goes too.

use roxmltree::{Document, Node};

use super::editor::{Editor, nested_key};

const MAX_DEPTH: usize = 32;

pub fn rewrite(text: &str, editor: &mut dyn Editor) -> Result<String, String> {
    let document = Document::parse(text.trim_start())
        .map_err(|error| format!("its line {} is not valid XML", error.pos().row))?;
    let root = document.root_element();
    let name = root.tag_name().name();
    let namespace = root.tag_name().namespace().map(|url| format!(" xmlns=\"{}\"", escape(url)));
    Ok(format!(
        "<{name}{}>\n{}</{name}>\n",
        namespace.unwrap_or_default(),
        children(root, "", 1, editor)
    ))
}

fn children(parent: Node<'_, '_>, key: &str, depth: usize, editor: &mut dyn Editor) -> String {
    let mut copy = String::new();
    let indent = "  ".repeat(depth);
    for element in parent.children().filter(|node| node.is_element() && depth < MAX_DEPTH) {
        let tag = element.tag_name().name();
        // One of many, such as a server, is known by its id.
        let id = ["id", "name"]
            .iter()
            .find_map(|field| element.children().find(|child| child.has_tag_name(*field)));
        let key = nested_key(key, &id.map_or(tag.into(), text_of));
        if element.first_element_child().is_some() {
            let inner = children(element, &key, depth + 1, editor);
            if !inner.is_empty() {
                copy += &format!("{indent}<{tag}>\n{inner}{indent}</{tag}>\n");
            }
        } else if let Some(value) = editor.edit(&key, &text_of(element)) {
            copy += &format!("{indent}<{tag}>{}</{tag}>\n", escape(&value));
        }
    }
    copy
}

fn text_of(element: Node<'_, '_>) -> String {
    let text: String =
        element.children().filter(Node::is_text).filter_map(|node| node.text()).collect();
    text.trim().into()
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
