//! The model's Markdown as a tree. Its HTML stays text, and its images become links.

use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::api::{Markdown, MarkdownNode};

/// Deeper elements give their text to the one around them, so that no walk of the tree overflows a stack.
const MAX_DEPTH: usize = 24;

/// `None` for a blank text.
pub fn markdown(source: &str) -> Option<Markdown> {
    if source.trim().is_empty() {
        return None;
    }
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    Some(Markdown {
        text: source.into(),
        nodes: read_nodes(&mut Parser::new_ext(source, options), 0),
    })
}

/// Reads up to the end of the element that is open.
fn read_nodes(events: &mut Parser<'_>, depth: usize) -> Vec<MarkdownNode> {
    let mut nodes = Vec::new();
    let mut flattened = 0;
    while let Some(event) = events.next() {
        match event {
            Event::Start(_) if depth == MAX_DEPTH => flattened += 1,
            Event::End(_) if flattened > 0 => flattened -= 1,
            Event::Start(tag) => {
                let (tag, argument) = element_for(&tag);
                let children = read_nodes(events, depth + 1);
                nodes.push(MarkdownNode::Element { tag: tag.into(), argument, children });
            }
            Event::End(_) => break,
            Event::Code(code) => {
                nodes.push(element("code", vec![MarkdownNode::Text(code.to_string())]))
            }
            Event::Rule => nodes.push(element("hr", Vec::new())),
            Event::SoftBreak | Event::HardBreak => add_text(&mut nodes, "\n"),
            Event::TaskListMarker(is_done) => {
                add_text(&mut nodes, if is_done { "☑ " } else { "☐ " })
            }
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => add_text(&mut nodes, &text),
        }
    }
    nodes
}

fn element(tag: &str, children: Vec<MarkdownNode>) -> MarkdownNode {
    MarkdownNode::Element { tag: tag.into(), argument: None, children }
}

fn add_text(nodes: &mut Vec<MarkdownNode>, text: &str) {
    match nodes.last_mut() {
        Some(MarkdownNode::Text(last)) => last.push_str(text),
        _ => nodes.push(MarkdownNode::Text(text.into())),
    }
}

fn element_for(tag: &Tag<'_>) -> (&'static str, Option<String>) {
    let name = match tag {
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }
            if dest_url.starts_with("https://") || dest_url.starts_with("http://") =>
        {
            return ("a", Some(dest_url.to_string()));
        }
        Tag::List(Some(first)) => return ("ol", Some(first.to_string())),
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Paragraph | Tag::HtmlBlock => "p",
        // The page's own headings come above these.
        Tag::Heading { .. } => "h4",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) => "pre",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        _ => "span",
    };
    (name, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(nodes: &[MarkdownNode]) -> String {
        let outline_of = |node: &MarkdownNode| match node {
            MarkdownNode::Text(text) => text.clone(),
            MarkdownNode::Element { tag, argument, children } => {
                format!("{tag}{}({})", argument.as_deref().unwrap_or_default(), outline(children))
            }
        };
        nodes.iter().map(outline_of).collect()
    }

    #[test]
    fn only_known_elements_and_links_to_the_web_come_out() {
        for (source, expected) in [
            ("**a** `b`", "p(strong(a) code(b))"),
            ("3. a\n4. b", "ol3(li(a)li(b))"),
            ("a <img src=x> b", "p(a <img src=x> b)"),
            ("[a](javascript:b)", "p(span(a))"),
            ("![a](https://b.test)", "p(ahttps://b.test(a))"),
        ] {
            assert_eq!(outline(&markdown(source).unwrap().nodes), expected);
        }
    }

    #[test]
    fn deep_nesting_keeps_its_text() {
        let nested = outline(&markdown(&format!("{} a\n\nb", ">".repeat(5000))).unwrap().nodes);
        assert!(nested.contains("(a)") && nested.ends_with("p(b)"), "{nested}");
    }
}
