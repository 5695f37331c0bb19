//! The formats that have one setting to a line.

use serde_json::Value;

use super::editor::Editor;

/// The lines that are neither empty nor start with one of `comment_marks`, without their indentation.
fn content_lines<'a>(text: &'a str, comment_marks: &'a [char]) -> impl Iterator<Item = &'a str> {
    text.lines()
        .map(str::trim)
        .filter(move |line| !line.is_empty() && !line.starts_with(comment_marks))
}

/// The text in the quotes with which `text` starts, and what follows them.
fn quoted_start(text: &str) -> Option<(String, &str)> {
    if let Some(rest) = text.strip_prefix('\'') {
        return rest.split_once('\'').map(|(inner, after)| (inner.into(), after));
    }
    let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
    let inner = strings.next()?.ok()?;
    Some((inner, &text[strings.byte_offset()..]))
}

pub fn npmrc(text: &str, editor: &mut dyn Editor) -> String {
    let mut copy = String::new();
    // npm reads nothing that is in a section.
    for line in content_lines(text, &['#', ';']).take_while(|line| !line.starts_with('[')) {
        let (key, value) = line.split_once('=').unwrap_or((line, "true"));
        let key = editor.expand_key(&npmrc_word(key));
        if let Some(value) = editor.edit(&key, &npmrc_word(value)) {
            let needs_quotes =
                value.contains(['#', ';', '"', '\'', '\\', '\n']) || value.trim() != value;
            let value = if needs_quotes { Value::from(value).to_string() } else { value };
            copy += &format!("{key}={value}\n");
        }
    }
    copy
}

/// Outside quotes, `#` and `;` start a comment unless a backslash is before them.
fn npmrc_word(text: &str) -> String {
    let text = text.trim();
    if let Some((inner, _)) = quoted_start(text) {
        return inner;
    }
    let mut word = String::new();
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next().filter(|c| !"#;".contains(*c)) {
        word.push(chars.next_if(|next| c == '\\' && "\\#;".contains(*next)).unwrap_or(c));
    }
    word.trim_end().into()
}

pub fn yarnrc(text: &str, editor: &mut dyn Editor) -> String {
    let first_word = |text: &str| -> (String, usize) {
        let bare = text.split_whitespace().next().unwrap_or_default();
        quoted_start(text)
            .map_or((bare.into(), bare.len()), |(inner, rest)| (inner, text.len() - rest.len()))
    };
    let mut copy = String::new();
    for line in content_lines(text, &['#']) {
        let (key, key_len) = first_word(line);
        let key = key.trim_end_matches(':');
        let (value, _) = first_word(line[key_len..].trim_start_matches([':', ' ', '\t']));
        if let Some(value) = editor.edit(key, &value) {
            let is_bare = value.parse::<bool>().is_ok() || value.parse::<u64>().is_ok();
            let value = if is_bare { value } else { Value::from(value).to_string() };
            copy += &format!("{} {value}\n", Value::from(key));
        }
    }
    copy
}

/// Python's dialect, in which a value goes on in the lines that are indented further.
pub fn ini(text: &str, editor: &mut dyn Editor) -> Result<String, String> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let is_content = |(_, line): &(usize, &str)| content_lines(line, &['#', ';']).next().is_some();
    let mut lines = (1..).zip(text.lines()).filter(is_content).peekable();
    let mut copy = String::new();
    while let Some((number, line)) = lines.next() {
        if let Some((section, _)) =
            line.trim().strip_prefix('[').and_then(|rest| rest.split_once(']'))
        {
            copy += &format!("[{section}]\n");
            continue;
        }
        let (key, value) =
            line.split_once(['=', ':']).ok_or(format!("its line {number} is no setting"))?;
        let mut value = value.trim().to_owned();
        while let Some((_, more)) = lines.next_if(|(_, next)| indent(next) > indent(line)) {
            value.extend(["\n", more.trim()]);
        }
        if let Some(value) = editor.edit(key.trim(), &value) {
            copy += &format!("{} = {}\n", key.trim(), value.replace('\n', "\n    "));
        }
    }
    Ok(copy)
}

pub fn go_env(text: &str, editor: &mut dyn Editor) -> String {
    let settings = content_lines(text, &['#']).filter_map(|line| line.split_once('='));
    settings
        .filter_map(|(key, value)| Some(format!("{key}={}\n", editor.edit(key, value)?)))
        .collect()
}

pub fn properties(text: &str, editor: &mut dyn Editor) -> String {
    let mut copy = String::new();
    let mut lines = text.lines().map(str::trim_start);
    while let Some(line) = lines.next() {
        if line.is_empty() || line.starts_with(['#', '!']) {
            continue;
        }
        let mut line = line.to_owned();
        while (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
            line.pop();
            line += lines.next().unwrap_or_default();
        }
        let (key, value) = line.split_at(line.find(['=', ':', ' ', '\t']).unwrap_or(line.len()));
        let value = value.trim_start();
        let value = value.strip_prefix(['=', ':']).unwrap_or(value).trim_start();
        if let Some(value) = editor.edit(key, &unescape_property(value)) {
            copy += &format!("{key}={}\n", value.replace('\\', "\\\\").replace('\n', "\\n"));
        }
    }
    copy
}

fn unescape_property(mut text: &str) -> String {
    let mut plain = String::new();
    while let Some((before, after)) = text.split_once('\\') {
        plain += before;
        let digits = after.strip_prefix('u').and_then(|rest| rest.get(..4));
        if let Some(c) =
            digits.and_then(|digits| char::from_u32(u32::from_str_radix(digits, 16).ok()?))
        {
            plain.push(c);
            text = &after[5..];
            continue;
        }
        let mut rest = after.chars();
        plain.extend(rest.next().map(|c| match c {
            'n' => '\n',
            't' => '\t',
            other => other,
        }));
        text = rest.as_str();
    }
    plain + text
}
