//! Shell code as bytes, since an rc file need not be UTF-8.

/// Joins texts and bytes.
macro_rules! code {
    ($($part:expr),* $(,)?) => { [$(AsRef::<[u8]>::as_ref(&$part)),*].concat() };
}
pub(crate) use code;

/// One word, for bash and zsh alike.
pub fn quoted(text: impl AsRef<[u8]>) -> Vec<u8> {
    let parts: Vec<_> = text.as_ref().split(|byte| *byte == b'\'').collect();
    code!("'", parts.join(&br"'\''"[..]), "'")
}

/// `line` as a command whose mistakes spoil nothing after it.
pub fn isolated(line: impl AsRef<[u8]>) -> Vec<u8> {
    code!("\\builtin eval ", quoted(line), "\n")
}

pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// On one line, and no longer than anybody reads.
pub fn one_line(text: &str) -> String {
    const MAX_CHARS: usize = 200;
    let mut line = String::new();
    for c in text.chars().take(MAX_CHARS) {
        if c.is_control() { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line + if text.chars().nth(MAX_CHARS).is_some() { "…" } else { "" }
}
