//! The keys and the lines of a git config file.

/// Splits a key into its section, its subsection, which may have dots, and its name.
pub fn split_git_key(key: &str) -> (&str, Option<&str>, &str) {
    let (section, rest) = key.split_once('.').unwrap_or_default();
    match rest.rsplit_once('.') {
        Some((subsection, name)) => (section, Some(subsection), name),
        None => (section, None, rest),
    }
}

/// One setting as lines of a config file, under a section header of its own.
pub fn git_setting(key: &str, value: &str) -> String {
    let (section, subsection, name) = split_git_key(key);
    let header = match subsection {
        Some(subsection) => format!("[{section} {}]", quoted(subsection)),
        None => format!("[{section}]"),
    };
    format!("{header}\n\t{name} = {}\n", quoted(value))
}

pub(super) fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
