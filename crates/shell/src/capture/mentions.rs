//! Finds the paths and programs that the text of an rc file names.
//!
//! The shell tells which files it ran, but not which it looked for in vain or read in another way.
//! Nothing found here enters the state: it only decides what is watched.

use std::path::{Path, PathBuf};

use crate::text::is_name_char;

const MAX_ALTERNATIVES: usize = 64;
/// Files in these folders come and go, unless the home itself is there.
const TRANSIENT_FOLDERS: &[&str] = &["/dev", "/proc", "/tmp"];

/// Gives the value of a shell variable, if it is known.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// An absolute path in an rc file.
pub struct Mention {
    pub path: PathBuf,
    /// The word before the path, such as `source`, says that the file's content is used.
    pub is_read: bool,
    /// The rc tests for the file, so it may read the file once that exists.
    pub is_tested: bool,
}

impl Mention {
    pub fn is_pattern(&self) -> bool {
        self.path.as_os_str().as_encoded_bytes().contains(&b'*')
    }
}

pub fn mentions(text: &str, home: &Path, value_of: Variables<'_>) -> Vec<Mention> {
    let mut mentions = Vec::new();
    for line in text.lines().filter(|line| !line.trim_start().starts_with('#')) {
        let line = line.replace(['"', '\''], "").replace('<', " < ");
        let words: Vec<_> = line
            .split(|c: char| c.is_whitespace() || ";|&()=`>".contains(c))
            .filter(|word| !word.is_empty())
            .collect();
        let defines_alias = words.first() == Some(&"alias");
        let is_loop = words.contains(&"for");
        let mut previous = "";
        for word in words {
            let is_read = !defines_alias && matches!(previous, "source" | "." | "cat" | "<");
            let is_tested = is_loop || matches!(previous, "-f" | "-r" | "-e" | "-s" | "-d" | "-x");
            let paths = paths_in(word, home, value_of).into_iter();
            mentions.extend(paths.map(|path| Mention { path, is_read, is_tested }));
            previous = word;
        }
    }
    mentions
}

/// The programs whose output the text evaluates, as in `eval "$(zoxide init zsh)"`.
pub fn evaluated_programs(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().filter(|line| line.contains("eval") || line.contains("source"));
    lines.filter_map(|line| {
        let (_, command) = line.split_once("$(").or(line.split_once("<("))?;
        command.split([' ', ')']).next()
    })
}

/// The absolute paths that a word expands to. The word may also be a list in the form of `PATH`.
fn paths_in(word: &str, home: &Path, value_of: Variables<'_>) -> Vec<PathBuf> {
    let Some(word) = expand_variables(word, home, value_of) else { return Vec::new() };
    let is_transient = |path: &Path| {
        TRANSIENT_FOLDERS.iter().any(|folder| path.starts_with(folder) && !home.starts_with(folder))
    };
    expand_braces(&word)
        .iter()
        .flat_map(std::env::split_paths)
        .filter(|path| path.is_absolute() && !is_transient(path))
        .collect()
}

/// Expands `~/` and variables. `None` if the word has a variable of unknown value.
pub fn expand_variables(word: &str, home: &Path, value_of: Variables<'_>) -> Option<String> {
    let (mut expanded, mut rest) = match word.strip_prefix("~/") {
        Some(rest) => (format!("{}/", home.display()), rest),
        None => (String::new(), word),
    };
    while let Some((before, after)) = rest.split_once('$') {
        let (reference, after) = match after.strip_prefix('{') {
            Some(braced) => braced.split_once('}')?,
            None => after.split_at(after.find(|c| !is_name_char(c)).unwrap_or(after.len())),
        };
        expanded += before;
        expanded += &match reference.split_once(":-") {
            Some((name, default)) => {
                value_of(name).or_else(|| expand_variables(default, home, value_of))?
            }
            None => value_of(reference)?,
        };
        rest = after;
    }
    Some(expanded + rest)
}

/// Expands the first pair of braces: `.{a,b}` gives `.a` and `.b`.
pub fn expand_braces(word: &str) -> Vec<String> {
    if let Some((prefix, opened)) = word.split_once('{')
        && let Some((list, suffix)) = opened.split_once('}')
    {
        let alternatives = list.split(',').take(MAX_ALTERNATIVES);
        return alternatives.map(|alternative| format!("{prefix}{alternative}{suffix}")).collect();
    }
    vec![word.to_owned()]
}
