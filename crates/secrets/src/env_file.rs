//! Reads a `.env` file for all that was ever a value in it.
//!
//! The parser that gives a box its variables asks what the file sets now. A secret is no less one
//! for being commented out, set again further down, or written in a way that only another tool reads.

use std::sync::LazyLock;

use regex::Regex;

use crate::label_names::label_kind;

/// The start of a line that assigns, up to its value.
static ASSIGNMENT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?-u)^[ \t]*(?P<comment>(?:[#;]|//)[#;/ \t]*)?(?:(?:export|set|declare -x|readonly|ENV|-)[ \t]+|\$env:)?",
        r#"(?P<label>["']?(?P<name>[\w.-]+)["']?[ \t]*(?P<sign>[:?]?=|:[ \t])[ \t]*)"#,
    ))
    .ok()
});

#[derive(Debug, PartialEq)]
pub struct Assignment<'a> {
    pub name: &'a str,
    /// The text from the name's start up to the value, with any opening quote.
    pub label: &'a str,
    /// The value as it is written, without its quotes.
    pub value: String,
}

#[derive(Default)]
pub struct EnvFile<'a> {
    pub assignments: Vec<Assignment<'a>>,
    /// The comments, and the lines that assign nothing.
    pub other_text: Vec<&'a str>,
}

/// Every value that was ever set in `text`.
pub fn env_file_values(text: &str) -> impl Iterator<Item = String> {
    read_env_file(text).assignments.into_iter().map(|assignment| assignment.value)
}

/// `text` has `\n` for every line's end.
pub fn read_env_file(text: &str) -> EnvFile<'_> {
    let mut file = EnvFile::default();
    let mut line_start = 0;
    // The lines inside a quoted value are read too, in case its quote was left open by mistake.
    for line in text.split('\n') {
        match read_assignment(line, &text[line_start..]) {
            Some((assignment, comment)) => {
                file.assignments.push(assignment);
                file.other_text.push(comment);
            }
            None => file.other_text.push(line),
        }
        line_start += line.len() + 1;
    }
    file
}

/// The assignment that starts on `line`, and the comment after it. `text` starts with that line.
fn read_assignment<'a>(line: &'a str, text: &'a str) -> Option<(Assignment<'a>, &'a str)> {
    let groups = ASSIGNMENT.as_ref()?.captures(line)?;
    let name = groups.name("name")?.as_str();
    let label = groups.name("label")?;
    let is_comment = groups.name("comment").is_some();
    let rest = &line[label.end()..];
    // `# Note: …` is a sentence, and `bWFkZQ==` is the end of some base64.
    let is_sentence = is_comment
        && !groups["sign"].contains('=')
        && !name.contains('_')
        && (label_kind(name).is_none() || rest.trim().contains(' '));
    if is_sentence || rest.trim_matches(['=', '"', '\'', ' ']).is_empty() && !name.contains('_') {
        return None;
    }
    if let Some((value, comment)) = quoted_value(&text[label.end()..]) {
        let lines = value.split('\n').enumerate().map(|(index, line)| {
            if is_comment && index > 0 { line.trim_start_matches(['#', ' ']) } else { line }
        });
        let value = Vec::from_iter(lines).join("\n");
        return Some((
            Assignment { name, label: &line[label.start()..=label.end()], value },
            comment,
        ));
    }
    let comment_at = [" #", "\t#"].iter().filter_map(|mark| rest.find(mark)).min();
    let (value, comment) = rest.split_at(comment_at.unwrap_or(rest.len()));
    if value.starts_with("# ") {
        return None;
    }
    let value = value.trim().trim_matches(['"', '\'']).trim_end_matches([';', ',']).into();
    Some((Assignment { name, label: label.as_str(), value }, comment))
}

/// The value between the quotes that start `text`, and the rest of its last line.
fn quoted_value(text: &str) -> Option<(&str, &str)> {
    let quote = text.chars().next().filter(|first| "\"'`".contains(*first))?;
    let inner = &text[1..];
    let mut closings = inner.match_indices(quote).map(|(at, _)| at);
    let len = closings.find(|at| quote != '"' || !inner[..*at].ends_with('\\'))?;
    let rest = inner[len + 1..].split('\n').next().unwrap_or_default();
    let is_closed = rest.is_empty() || rest.starts_with([' ', '\t', '#', ';', ',']);
    is_closed.then_some((&inner[..len], rest))
}

#[test]
fn every_value_that_was_ever_set_is_read() {
    let cases: [(&str, &[(&str, &str)]); 12] = [
        ("A=one\nA=two", &[("A", "one"), ("A", "two")]),
        ("# A=one\n#export B = two\n// C=3", &[("A", "one"), ("B", "two"), ("C", "3")]),
        ("A: one\n# B_C: two\n# Note: three", &[("A", "one"), ("B_C", "two")]),
        ("A=/one # two\nB=.three#four", &[("A", "/one"), ("B", ".three#four")]),
        ("A=\"one\ntwo\"\nB='x' # y", &[("A", "one\ntwo"), ("B", "x")]),
        ("# A=\"one\n# two\"", &[("A", "one\ntwo")]),
        ("A=\"open\nB=\"two\"", &[("A", "open"), ("B", "two")]),
        (r#"A="one\"two";"#, &[("A", r#"one\"two"#)]),
        ("  - app.key=one\n$env:B = 'two'", &[("app.key", "one"), ("B", "two")]),
        ("A='it's'", &[("A", "it's")]),
        ("A= # none\nbWFkZQ==", &[]),
        ("# see https://a.test/b", &[]),
    ];
    for (text, expected) in cases {
        let file = read_env_file(text);
        let read = file.assignments.iter().map(|found| (found.name, found.value.as_str()));
        assert_eq!(Vec::from_iter(read), expected, "{text}");
    }
}
