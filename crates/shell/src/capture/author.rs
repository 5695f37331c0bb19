//! Guesses who wrote a file or an alias: the user, a framework, or some other tool.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use super::dump::{Dump, as_path};
use super::process::{AGENT_FILE_FD, fd_path};
use crate::definition::{Definition, Origin};
use crate::text::matches_any;

const SYSTEM_FOLDERS: &[&str] = &["/etc", "/usr", "/opt", "/nix"];
/// Parts of a path that show a file to belong to a framework or a plugin.
#[rustfmt::skip]
const FRAMEWORK_SIGNS: &[&str] = &[
    "oh-my-", "ohmy", "prezto", "/.zim", "zinit", "antidote", "antigen", "zplug", "zgen", "znap",
    "sheldon", "bash_it", "bash-it", "/plugins/", "/themes/", "/.cache/", "/.local/share/",
    "/.nvm/", "framework",
];
/// Parts of a path that show a file to be the user's.
#[rustfmt::skip]
const USER_SIGNS: &[&str] = &[
    "alias", "zshrc", "zshenv", "bashrc", "profile", "dotfiles", "/.zsh/", "/.bash/", "/zsh/",
    "/bash/", "/shell/", ".d/", ".local",
];
/// The names of files that tools put straight into the home.
#[rustfmt::skip]
const TOOL_FILES: &[&str] = &[
    ".fzf.*", ".p10k*", ".iterm2*", ".bash-preexec*", ".z.*", ".zcompdump*", ".git-*", ".asdf*",
    ".grc*",
];
/// The names of files that stay the user's, however many aliases they define.
const RC_FILES: &[&str] = &[".zsh*", ".bash*", ".alias*"];
/// Nobody writes more aliases than this into one file, unless it is one of [`RC_FILES`].
const MAX_USER_ALIASES: usize = 150;

pub fn origin_of(dump: &Dump<'_>, file: &Path) -> Origin {
    let home = dump.source.home.as_path();
    let file = home.join(file);
    let below_home = format!("/{}", file.strip_prefix(home).unwrap_or(&file).display());
    let name = below_home.rsplit('/').next().unwrap_or_default();
    let has_sign = |signs: &[&str]| signs.iter().any(|sign| below_home.contains(sign));
    let is_system =
        SYSTEM_FOLDERS.iter().any(|folder| file.starts_with(folder)) && !file.starts_with(home);
    // oh-my-zsh and its like have users put their own files into a folder called `custom`.
    let is_custom = file.parent().is_some_and(|folder| folder.ends_with("custom"));

    if dump.agent_file == Some(&file) || file == fd_path(AGENT_FILE_FD) {
        Origin::AgentFile
    } else if matches!(name, ".zshrc" | ".zshenv" | ".bashrc" | ".bash_profile") || is_custom {
        Origin::User
    } else if is_system || has_sign(FRAMEWORK_SIGNS) {
        Origin::Framework
    } else if matches_any(name, TOOL_FILES) {
        Origin::Other
    } else if has_sign(USER_SIGNS) || file.parent() == Some(home) {
        Origin::User
    } else {
        Origin::Other
    }
}

/// The origin of each alias, by name. If several files defined an alias, the one that is closest to
/// the user counts.
pub fn alias_origins(dump: &Dump<'_>) -> HashMap<String, Origin> {
    let mut origins = HashMap::new();
    for (file, names) in aliases_by_file(dump) {
        let is_rc =
            file.file_name().is_some_and(|name| matches_any(&name.to_string_lossy(), RC_FILES));
        let origin = match origin_of(dump, file) {
            Origin::User if !is_rc && names.len() > MAX_USER_ALIASES => Origin::Other,
            origin => origin,
        };
        for name in names {
            let closest = origins.entry(name).or_insert(origin);
            *closest = origin.max(*closest);
        }
    }
    origins
}

/// An `origin` record is one call of `alias`. Its name holds the arguments, and its text holds the
/// call stack as lines of `FILE:LINE`, innermost first.
fn aliases_by_file<'a>(dump: &Dump<'a>) -> BTreeMap<&'a Path, Vec<String>> {
    let mut by_file: BTreeMap<&Path, Vec<String>> = BTreeMap::new();
    for record in dump.of_kind("origin") {
        let file = record.text.split(|byte| *byte == b'\n').find_map(|frame| {
            let colon_at = frame.iter().rposition(|byte| *byte == b':')?;
            Some(&frame[..colon_at])
        });
        let arguments = record.name.to_string_lossy();
        let assignments = arguments.split(' ').filter_map(|word| word.split_once('='));
        let names = assignments.map(|(name, _)| name.to_owned());
        by_file.entry(as_path(file.unwrap_or_default())).or_default().extend(names);
    }
    by_file
}

/// Changes the origin of each alias that came from the user's file, but whose name is not in
/// `user_text`. That happens with `eval "$(tool init)"`, and the user did not write such an alias.
pub fn disown_generated_aliases(definitions: &mut [Definition], user_text: &str) {
    let words: HashSet<_> =
        user_text.split(|c: char| c.is_whitespace() || "='\";".contains(c)).collect();
    let prefixes = computed_alias_prefixes(user_text);
    for definition in definitions {
        if definition.is_alias()
            && definition.origin == Origin::User
            && !words.contains(&*definition.name)
            && !prefixes.iter().any(|prefix| definition.name.starts_with(prefix))
        {
            definition.origin = Origin::Other;
        }
    }
}

/// The fixed start of each alias name that is built from a variable: `go` for
/// `for n in 1 2; do alias "go$n=…"; done`.
fn computed_alias_prefixes(text: &str) -> Vec<&str> {
    text.split("alias ")
        .skip(1)
        .filter_map(|rest| rest.trim_start_matches('"').split(['=', ' ', '\n']).next())
        .filter_map(|name| name.split_once('$'))
        .filter(|(prefix, variable)| !prefix.is_empty() && !variable.starts_with('('))
        .map(|(prefix, _)| prefix)
        .collect()
}
