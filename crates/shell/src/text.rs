//! Builds and searches shell code. Code is handled as bytes, because an rc file need not be UTF-8.

/// Joins strings and byte slices into one `Vec<u8>`.
macro_rules! code {
    ($($part:expr),* $(,)?) => { [$(AsRef::<[u8]>::as_ref(&$part)),*].concat() };
}
pub(crate) use code;

/// Quotes text as one word, for bash and zsh alike.
pub fn quoted(text: impl AsRef<[u8]>) -> Vec<u8> {
    let parts: Vec<_> = text.as_ref().split(|byte| *byte == b'\'').collect();
    code!("'", parts.join(&br"'\''"[..]), "'")
}

/// Wraps code in an `eval`, so that a syntax error in it spoils nothing after it.
pub fn isolated(code: impl AsRef<[u8]>) -> Vec<u8> {
    code!("\\builtin eval ", quoted(code), "\n")
}

/// Whether `c` may be part of a variable's name.
pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Whether `name` matches one of `patterns`. A pattern may start or end with `*`.
pub fn matches_any(name: &str, patterns: &[&str]) -> bool {
    patterns.iter().any(|pattern| {
        if let Some(suffix) = pattern.strip_prefix('*') {
            name.ends_with(suffix)
        } else if let Some(prefix) = pattern.strip_suffix('*') {
            name.starts_with(prefix)
        } else {
            name == *pattern
        }
    })
}

/// Where `needle`, which must not be empty, first occurs in `bytes`.
pub fn find_bytes(bytes: &[u8], needle: &[u8]) -> Option<usize> {
    bytes.windows(needle.len()).position(|window| window == needle)
}

pub fn contains_bytes(bytes: &[u8], needle: &[u8]) -> bool {
    find_bytes(bytes, needle).is_some()
}

/// Makes text fit for a message: on one line, and no longer than anybody reads.
pub fn one_line(text: &str) -> String {
    const MAX_CHARS: usize = 200;
    let mut line = String::new();
    for c in text.chars().take(MAX_CHARS) {
        if c.is_control() { line.extend(c.escape_default()) } else { line.push(c) }
    }
    if text.chars().nth(MAX_CHARS).is_some() {
        line.push('…');
    }
    line
}
