//! The one parser for `.env` files. It never reads the host's own variables.

/// What a file sets, in order, and the numbers of the lines that make no sense.
#[derive(Debug, Default, PartialEq)]
pub struct DotEnv {
    pub variables: Vec<(String, String)>,
    pub bad_lines: Vec<usize>,
}

pub fn parse_dotenv(bytes: &[u8]) -> DotEnv {
    let text = crate::decode_text(bytes)
        .unwrap_or_else(|| String::from_utf8_lossy(bytes).replace("\r\n", "\n"));
    let (mut found, mut rest) = (DotEnv::default(), &*text);
    while !rest.is_empty() {
        let (line, next) = rest.split_once('\n').unwrap_or((rest, ""));
        match assignment(rest, &found.variables) {
            Some((name, value, after)) => {
                found.variables.retain(|(other, _)| other != name);
                found.variables.push((name.to_owned(), value));
                rest = after;
                continue;
            }
            None if line.trim().is_empty() || line.trim_start().starts_with('#') => {}
            None => found.bad_lines.push(text[..text.len() - rest.len()].matches('\n').count() + 1),
        }
        rest = next;
    }
    found
}

/// The name and value at the start of `text`, and what follows their last line.
fn assignment<'a>(
    text: &'a str,
    earlier: &[(String, String)],
) -> Option<(&'a str, String, &'a str)> {
    let (name, rest) =
        text.split_once(['=', '\n']).filter(|(name, _)| text[name.len()..].starts_with('='))?;
    let name = name.trim();
    let name = name
        .strip_prefix("export")
        .filter(|it| it.starts_with([' ', '\t']))
        .map_or(name, str::trim);
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && name.starts_with(|c: char| !c.is_ascii_digit());
    let start = rest.trim_start_matches([' ', '\t']);
    let (value, after) = match start.chars().next() {
        Some(quote @ ('\'' | '`')) => {
            start[1..].split_once(quote).map(|(value, after)| (value.to_owned(), after))?
        }
        Some('"') => in_double_quotes(&start[1..], earlier)?,
        _ => {
            let (line, after) = rest.split_at(rest.find('\n').unwrap_or(rest.len()));
            let end = [" #", "\t#"].iter().filter_map(|it| line.find(it)).min();
            (expanded(line[..end.unwrap_or(line.len())].trim(), earlier), after)
        }
    };
    let (tail, next) = after.split_once('\n').unwrap_or((after, ""));
    let is_whole = tail.trim().is_empty() || tail.trim_start().starts_with('#');
    (is_name && is_whole && !value.contains('\0')).then_some((name, value, next))
}

fn in_double_quotes<'a>(
    mut text: &'a str,
    earlier: &[(String, String)],
) -> Option<(String, &'a str)> {
    let mut value = String::new();
    loop {
        let (plain, rest) = text.split_at(text.find(['"', '\\'])?);
        value += &expanded(plain, earlier);
        let (c, len) = match rest.as_bytes() {
            [b'"', ..] => return Some((value, &rest[1..])),
            [_, b'n', ..] => ('\n', 2),
            [_, c @ (b'"' | b'\\' | b'$'), ..] => (char::from(*c), 2),
            _ => ('\\', 1),
        };
        value.push(c);
        text = &rest[len..];
    }
}

/// Fills in each `${NAME}` that the file has set above, or that has a default. Passwords have `$`
/// in them, so all else stays.
fn expanded(mut text: &str, earlier: &[(String, String)]) -> String {
    const MAX_LEN: usize = 100 << 10;
    let mut done = String::new();
    while let Some((before, (inner, after))) =
        text.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?)))
    {
        let (name, default) = inner.split_once(":-").map_or((inner, None), |(a, b)| (a, Some(b)));
        let value =
            earlier.iter().find(|(other, _)| other == name).map(|(_, value)| &**value).or(default);
        let as_typed = &text[before.len()..text.len() - after.len()];
        done.extend([
            before,
            value.filter(|it| done.len() + it.len() < MAX_LEN).unwrap_or(as_typed),
        ]);
        text = after;
    }
    done + text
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
