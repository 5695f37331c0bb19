//! Finds the files that a shell script sources, without running the script.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::mentions::{expand_braces, expand_variables};
use crate::text::is_name_char;

/// How many values of one loop variable are followed.
const MAX_VALUES: usize = 64;
/// A script that keeps doubling a variable must not fill the memory.
const MAX_VALUE_LEN: usize = 4096;
/// Words after which a command starts.
const KEYWORDS: [&str; 8] = ["then", "do", "else", "if", "{", "!", "builtin", "command"];
/// Words after which an assignment may follow.
const DECLARATIONS: [&str; 5] = ["export", "local", "readonly", "typeset", "declare"];

/// A file that a script reads as shell code.
#[derive(Debug, PartialEq)]
pub enum Sourced {
    /// An absolute path, which may be a pattern with `*`.
    Path(PathBuf),
    /// A relative path, or the end of a path whose start only running the script would tell, as
    /// in `"$(dirname "$0")/aliases"`.
    Suffix(PathBuf),
}

/// Follows the assignments, loops and `source` commands of scripts. Variables last from one script
/// to the next, as they do when one script sources another.
pub struct SourceFinder<'a> {
    home: &'a Path,
    environment: &'a dyn Fn(&str) -> Option<String>,
    /// A loop's variable has several values, and one whose value is unknown has none.
    assigned: BTreeMap<String, Vec<String>>,
}

impl<'a> SourceFinder<'a> {
    pub fn new(home: &'a Path, environment: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { home, environment, assigned: BTreeMap::new() }
    }

    /// The files that `script` may source, whichever way its conditions go.
    pub fn sourced_by(&mut self, script: &str) -> Vec<Sourced> {
        let mut sourced = Vec::new();
        let script = script.replace("\\\n", " ");
        for line in script.lines().filter(|line| !line.trim_start().starts_with('#')) {
            for command in line.split([';', '&', '|']) {
                self.follow(command, &mut sourced);
            }
        }
        sourced
    }

    /// Each value that the variable may have after the scripts seen so far.
    pub fn values_of(&self, name: &str) -> Vec<String> {
        let from_environment = || (self.environment)(name).into_iter().collect();
        self.assigned.get(name).cloned().unwrap_or_else(from_environment)
    }

    /// Expands `~/`, variables and braces in a word. Gives nothing if a variable is unknown.
    pub fn expand(&self, word: &str) -> Vec<String> {
        let mut words = Vec::new();
        let has_more = std::cell::Cell::new(true);
        for index in (0..MAX_VALUES).take_while(|_| has_more.replace(false)) {
            let value_of = |name: &str| {
                let values = self.values_of(name);
                has_more.set(has_more.get() || values.len() > index + 1);
                values.get(index).or(values.last()).cloned()
            };
            let expanded = expand_variables(word, self.home, &value_of);
            words.extend(expanded.iter().flat_map(|word| expand_braces(word)));
        }
        words.retain(|word| word.len() <= MAX_VALUE_LEN);
        words.truncate(MAX_VALUES);
        words
    }

    fn follow(&mut self, command: &str, sourced: &mut Vec<Sourced>) {
        let mut command = command.trim();
        while let Some((first, rest)) = command.split_once(char::is_whitespace) {
            let is_case_label = first.ends_with(')') && !first.contains('=');
            if !KEYWORDS.contains(&first) && !DECLARATIONS.contains(&first) && !is_case_label {
                break;
            }
            command = rest.trim_start();
        }
        let (first, rest) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
        match first {
            "source" | "." | "\\." => sourced.extend(self.operand_of_source(rest.trim())),
            "for" => {
                if let [name, _in, words @ ..] = &split(rest)[..] {
                    // zsh puts a pattern's qualifiers in parentheses.
                    let patterns = words.iter().filter_map(|word| word.split('(').next());
                    let values = patterns.flat_map(|word| self.expand(word)).collect();
                    self.assigned.insert(name.clone(), values);
                }
            }
            _ => {
                if let Some((name, value)) = command.split_once('=')
                    && name.chars().all(is_name_char)
                {
                    let values = split(value).first().map(|word| self.expand(word));
                    self.assigned.insert(name.into(), values.unwrap_or_default());
                }
            }
        }
    }

    fn operand_of_source(&self, operand: &str) -> Vec<Sourced> {
        let words = split(operand).first().map(|word| self.expand(word)).unwrap_or_default();
        if words.is_empty() {
            let unquoted = operand.replace(['"', '\''], "");
            let after_expansions = unquoted.rsplit([')', '}', '$']).next().unwrap_or_default();
            let path = after_expansions.split_whitespace().next().unwrap_or_default();
            let suffix = path.split_once('/').map(|(_, suffix)| Sourced::Suffix(suffix.into()));
            return suffix.into_iter().collect();
        }
        let classify = |path: PathBuf| {
            if path.is_absolute() { Sourced::Path(path) } else { Sourced::Suffix(path) }
        };
        words.into_iter().map(PathBuf::from).map(classify).collect()
    }
}

fn split(text: &str) -> Vec<String> {
    shlex::Shlex::new(text).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sourced_files_are_found_through_variables_loops_and_conditions() {
        let cases: &[(&str, &[&str])] = &[
            ("source ~/a", &["/home/ann/a"]),
            (". \"$HOME/my files/a\" argument", &["/home/ann/my files/a"]),
            ("[ -f ~/a ] && . ~/a", &["/home/ann/a"]),
            ("if true; then\n  \\. /a\nfi", &["/a"]),
            ("case $x in\n linux*) source /a ;;\nesac", &["/a"]),
            ("export D=~/dot\nE=\"$D/zsh\"; source ${E}/a", &["/home/ann/dot/zsh/a"]),
            ("source ${UNSET:-~/dot}/a", &["/home/ann/dot/a"]),
            ("for f in /{a,b} /c; do . \"$f.sh\"; done", &["/a.sh", "/b.sh", "/c.sh"]),
            ("for g in /e/*(N); do source $g; done", &["/e/*"]),
            ("for d in ~/work/*; do PATH=$PATH:$d; done", &[]),
            ("source \"$(dirname \"$0\")/lib/a\"", &["…lib/a"]),
            ("D=$(pwd); source $D/a; source ${0:A:h}/b; . ./c", &["…a", "…b", "…./c"]),
            ("# source /a\necho source /b\ncat /c", &[]),
        ];
        let environment = |name: &str| (name == "HOME").then(|| "/home/ann".to_owned());
        for (script, expected) in cases {
            let found = SourceFinder::new("/home/ann".as_ref(), &environment).sourced_by(script);
            let describe = |sourced: &Sourced| match sourced {
                Sourced::Path(path) => path.display().to_string(),
                Sourced::Suffix(path) => format!("…{}", path.display()),
            };
            assert_eq!(found.iter().map(describe).collect::<Vec<_>>(), *expected, "{script}");
        }
    }
}
