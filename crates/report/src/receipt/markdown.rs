//! Puts recorded text into Markdown so that it stays text.
//!
//! It is always code, in which Markdown has no markup, links or HTML, and a forge has no mentions. No
//! table is used, since a `|` ends a cell even inside code.

/// `text` as a code span on one line, cut to `width` characters.
pub fn code(text: &str, width: usize) -> String {
    let line = cut(&escaped(text).replace('\n', "\\n").replace('\t', " "), width);
    let ticks = "`".repeat(longest_tick_run(&line) + 1);
    // Markdown takes one space from each end, which keeps a backtick there apart from the fence.
    let needs_space = line.is_empty() || line.starts_with(['`', ' ']) || line.ends_with(['`', ' ']);
    let space = if needs_space { " " } else { "" };
    format!("{ticks}{space}{line}{space}{ticks}")
}

/// `text` as a fenced block, cut to `len` characters. It must start a line, outside any list.
pub fn block(text: &str, len: usize) -> String {
    let text = cut(escaped(&text.replace("\r\n", "\n")).trim_end(), len);
    let fence = "`".repeat(longest_tick_run(&text).max(2) + 1);
    format!("{fence}text\n{text}\n{fence}\n")
}

/// Spells out what could end a line, reorder one, or steer a terminal.
fn escaped(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if runpen_ansi::is_unsafe(c) || matches!(c, '\u{2028}' | '\u{2029}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Also cuts a long row of backticks, since some readers of Markdown take no fence that is longer.
fn cut(text: &str, len: usize) -> String {
    const MAX_TICKS: usize = 30;
    let too_many_ticks = text.find(&"`".repeat(MAX_TICKS + 1)).map(|start| start + MAX_TICKS);
    let too_long = text.char_indices().nth(len).map(|(end, _)| end);
    match too_many_ticks.into_iter().chain(too_long).min() {
        Some(end) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

fn longest_tick_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

#[test]
fn no_text_gets_out_of_its_code() {
    use pulldown_cmark::{Event, Options, Parser};

    let many_ticks = "`".repeat(300);
    let parts = [
        "`",
        "```",
        "~~~",
        "\n",
        "\r",
        "\n\n",
        " ",
        "    ",
        "\\",
        "|",
        "<img src=x>",
        "</code>",
        "# a",
        "[a](b)",
        "*",
        "$",
        "\u{2028}",
        "\x1b[2J",
        "\0",
        "a",
        "-->",
        &many_ticks,
    ];
    // The page with all that is code, or is in a block of code, left out.
    let outline = |text: &str| {
        let page =
            format!("- a {} b {}\n\n{}\nend\n", code(text, 40), code(text, 9), block(text, 40));
        assert!(!page.contains(runpen_ansi::is_unsafe), "{page:?}");
        let mut is_in_block = false;
        let events = Parser::new_ext(&page, Options::all()).filter_map(|event| {
            let described = format!("{event:?}");
            is_in_block ^=
                matches!(event, Event::Start(_) | Event::End(_)) && described.contains("CodeBlock");
            match event {
                Event::Code(_) => Some("code".into()),
                Event::Text(_) if is_in_block => None,
                _ => Some(described),
            }
        });
        events.collect::<Vec<String>>()
    };
    let expected = outline("plain");
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..3000 {
        let text: String =
            (0..random.usize(..8)).map(|_| parts[random.usize(..parts.len())]).collect();
        assert_eq!(outline(&text), expected, "{text:?}");
    }
}
