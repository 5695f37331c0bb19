//! The paths that an rc file names. The shell tells which files it ran, but not which it looked
//! for in vain or read in another way. Nothing found here enters the state.

use std::path::{Path, PathBuf};

use crate::text::is_name_char;

const MAX_ALTERNATIVES: usize = 64;

pub struct Mention {
    pub path: PathBuf,
    /// The word before it says that its content is used.
    pub is_read: bool,
    /// It may be read once it exists.
    pub is_tested: bool,
}

pub fn mentions(
    text: &str,
    home: &Path,
    value_of: &dyn Fn(&str) -> Option<String>,
) -> Vec<Mention> {
    let mut found = Vec::new();
    for line in text.lines().filter(|line| !line.trim_start().starts_with('#')) {
        let line = line.replace(['"', '\''], "").replace('<', " < ");
        let words: Vec<_> = line
            .split(|c: char| c.is_whitespace() || ";|&()=`>".contains(c))
            .filter(|it| !it.is_empty())
            .collect();
        let is_definition = words.first() == Some(&"alias");
        for (before, word) in [""].iter().chain(&words).zip(&words) {
            let is_read = !is_definition && matches!(*before, "source" | "." | "cat" | "<");
            let is_tested = matches!(*before, "-f" | "-r" | "-e" | "-s" | "-d" | "-x")
                || words.contains(&"for");
            let paths =
                with_variables(word, home, value_of).into_iter().flat_map(|it| alternatives(&it));
            let paths = paths.flat_map(|it| std::env::split_paths(&it).collect::<Vec<_>>());
            let is_file = |path: &PathBuf| {
                path.is_absolute()
                    && !["/dev", "/proc", "/tmp"]
                        .iter()
                        .any(|it| path.starts_with(it) && !home.starts_with(it))
            };
            found.extend(paths.filter(is_file).map(|path| Mention { path, is_read, is_tested }));
        }
    }
    found
}

/// `None` if it has a variable of unknown value.
fn with_variables(
    word: &str,
    home: &Path,
    value_of: &dyn Fn(&str) -> Option<String>,
) -> Option<String> {
    let (mut done, mut rest) = match word.strip_prefix("~/") {
        Some(rest) => (format!("{}/", home.display()), rest),
        None => (String::new(), word),
    };
    while let Some((before, after)) = rest.split_once('$') {
        let (inner, after) = match after.strip_prefix('{') {
            Some(braced) => braced.split_once('}')?,
            None => after.split_at(after.find(|c| !is_name_char(c)).unwrap_or(after.len())),
        };
        let (name, default) = inner.split_once(":-").map_or((inner, None), |(a, b)| (a, Some(b)));
        done += before;
        done += &value_of(name).or_else(|| with_variables(default?, home, value_of))?;
        rest = after;
    }
    Some(done + rest)
}

/// `.{a,b}` gives `.a` and `.b`.
fn alternatives(word: &str) -> Vec<String> {
    let parts = word.split_once('{').and_then(|(start, rest)| Some((start, rest.split_once('}')?)));
    match parts {
        Some((start, (list, end))) => {
            list.split(',').take(MAX_ALTERNATIVES).map(|it| format!("{start}{it}{end}")).collect()
        }
        None => vec![word.to_owned()],
    }
}
