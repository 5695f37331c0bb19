//! The one parser for `.env` files. It never reads the host's own variables.

use crate::encoding::decode_text;

/// A `${NAME}` stays as it was typed if its value would make the result this long.
const MAX_EXPANDED_LEN: usize = 100 << 10;

/// The content of a `.env` file.
#[derive(Debug, Default, PartialEq)]
pub struct DotEnv {
    /// Names and values, in the order of each name's last assignment.
    pub variables: Vec<(String, String)>,
    /// The numbers, counted from 1, of the lines that make no sense.
    pub bad_lines: Vec<usize>,
}

struct Assignment<'a> {
    name: &'a str,
    value: String,
    /// The text after the assignment's last line.
    rest: &'a str,
}

/// Parses any bytes. A line that cannot be read is skipped, and listed in [`DotEnv::bad_lines`].
pub fn parse_dotenv(bytes: &[u8]) -> DotEnv {
    let text =
        decode_text(bytes).unwrap_or_else(|| String::from_utf8_lossy(bytes).replace("\r\n", "\n"));
    let mut parsed = DotEnv::default();
    let mut rest = text.as_str();
    while !rest.is_empty() {
        if let Some(assignment) = parse_assignment(rest, &parsed.variables) {
            parsed.variables.retain(|(name, _)| name != assignment.name);
            parsed.variables.push((assignment.name.to_owned(), assignment.value));
            rest = assignment.rest;
            continue;
        }
        let (line, next_lines) = split_line(rest);
        if !is_blank_or_comment(line) {
            let lines_before = text[..text.len() - rest.len()].matches('\n').count();
            parsed.bad_lines.push(lines_before + 1);
        }
        rest = next_lines;
    }
    parsed
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

fn is_blank_or_comment(line: &str) -> bool {
    line.trim().is_empty() || line.trim_start().starts_with('#')
}

/// Parses the assignment at the start of `text`. `earlier` holds what the file has set above it.
fn parse_assignment<'a>(text: &'a str, earlier: &[(String, String)]) -> Option<Assignment<'a>> {
    let (target, rest) = text.split_at(text.find(['=', '\n'])?);
    let (value, after_value) = parse_value(rest.strip_prefix('=')?, earlier)?;
    let name = without_export(target.trim());
    let (line_end, rest) = split_line(after_value);
    let is_valid = is_variable_name(name) && is_blank_or_comment(line_end) && !value.contains('\0');
    is_valid.then_some(Assignment { name, value, rest })
}

fn without_export(target: &str) -> &str {
    match target.strip_prefix("export") {
        Some(name) if name.starts_with([' ', '\t']) => name.trim(),
        _ => target,
    }
}

fn is_variable_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && name.starts_with(|c: char| !c.is_ascii_digit())
}

/// Parses what follows an `=`. Returns the value, and the text after it.
fn parse_value<'a>(text: &'a str, earlier: &[(String, String)]) -> Option<(String, &'a str)> {
    let trimmed = text.trim_start_matches([' ', '\t']);
    match trimmed.chars().next() {
        Some(quote @ ('\'' | '`')) => {
            let (value, after) = trimmed[1..].split_once(quote)?;
            Some((value.to_owned(), after))
        }
        Some('"') => parse_double_quoted(&trimmed[1..], earlier),
        _ => {
            let (line, after) = text.split_at(text.find('\n').unwrap_or(text.len()));
            let comment_at = [" #", "\t#"].iter().filter_map(|mark| line.find(mark)).min();
            let value = line[..comment_at.unwrap_or(line.len())].trim();
            Some((expand_variables(value, earlier), after))
        }
    }
}

/// Parses what follows an opening `"`. Returns the value, and the text after the closing `"`.
fn parse_double_quoted<'a>(
    mut text: &'a str,
    earlier: &[(String, String)],
) -> Option<(String, &'a str)> {
    let mut value = String::new();
    loop {
        let (plain, rest) = text.split_at(text.find(['"', '\\'])?);
        value += &expand_variables(plain, earlier);
        let (unescaped, escape_len) = match rest.as_bytes() {
            [b'"', ..] => return Some((value, &rest[1..])),
            [_, b'n', ..] => ('\n', 2),
            [_, byte @ (b'"' | b'\\' | b'$'), ..] => (char::from(*byte), 2),
            _ => ('\\', 1),
        };
        value.push(unescaped);
        text = &rest[escape_len..];
    }
}

/// Fills in each `${NAME}` that the file has set above, or that has a default. Any other `$` stays
/// as it is, because passwords contain that character.
fn expand_variables(mut text: &str, earlier: &[(String, String)]) -> String {
    let mut expanded = String::new();
    while let Some((before, opened)) = text.split_once("${")
        && let Some((reference, after)) = opened.split_once('}')
    {
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (reference, None),
        };
        let assigned = earlier.iter().find(|(other, _)| other == name);
        let replacement = match assigned.map(|(_, value)| value.as_str()).or(default) {
            Some(value) if expanded.len() + value.len() < MAX_EXPANDED_LEN => value,
            _ => &text[before.len()..text.len() - after.len()],
        };
        expanded += before;
        expanded += replacement;
        text = after;
    }
    expanded + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_as_people_write_it() {
        let text = "\u{feff}# A=no\r\nexport A = \"a # b\" # c\r\n\r\nB='x=${A}'\nC=plain#1 # c\nHOME\nD=\"two\r\nlines\\n\\\"\\d\"\n\
            E=${C}/${HOME}/$C/${F:-f}\nF= # none\nG='open\n1H=x\nexported=again\nexported=last";
        let expected = [
            ("A", "a # b"),
            ("B", "x=${A}"),
            ("C", "plain#1"),
            ("D", "two\nlines\n\"\\d"),
            ("E", "plain#1/${HOME}/$C/f"),
            ("F", ""),
            ("exported", "last"),
        ];
        let variables = expected.map(|(name, value)| (name.into(), value.into())).into();
        assert_eq!(parse_dotenv(text.as_bytes()), DotEnv { variables, bad_lines: vec![6, 11, 12] });
    }
}
