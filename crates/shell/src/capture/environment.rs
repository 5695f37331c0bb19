//! Finds in a dump what the rc changed of the exports, of PATH and of the shell's options.

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;

use runpen_files::OsText;

use super::dump::Dump;
use crate::definition::Export;
use crate::text::is_name_char;

/// The options of zsh that change what code means. The others serve typing, or would end a command
/// early.
#[rustfmt::skip]
const ZSH_OPTIONS: &[&str] = &[
    "autopushd", "bareglobqual", "bashrematch", "braceccl", "bsdecho", "caseglob", "casematch",
    "cbases", "cdablevars", "chasedots", "chaselinks", "cprecedences", "cshnullglob", "equals",
    "extendedglob", "forcefloat", "globdots", "globstarshort", "globsubst", "ksharrays", "kshglob",
    "kshzerosubscript", "magicequalsubst", "markdirs", "multios", "nomatch", "nullglob",
    "numericglobsort", "octalzeroes", "pipefail", "promptsubst", "pushdignoredups", "pushdminus",
    "pushdsilent", "pushdtohome", "rcexpandparam", "rematchpcre", "shglob", "shwordsplit",
    "typesetsilent",
];
/// The options of bash that change what code means.
#[rustfmt::skip]
const BASH_OPTIONS: &[&str] = &[
    "cdable_vars", "dotglob", "extglob", "failglob", "globstar", "lastpipe", "nocaseglob",
    "nocasematch", "nullglob", "xpg_echo",
];

/// Every variable that the rc exported, sorted by name. `user_text` is the text of the user's own
/// files.
pub fn exported_by_rc(dump: &Dump<'_>, user_text: &str) -> Vec<Export> {
    let before_agent_file: HashMap<_, _> =
        dump.of_kind("before").map(|record| (record.name, record.text)).collect();
    let assigned_by_user: HashSet<_> = user_text
        .split(|c| !is_name_char(c) && c != '=' && c != '$')
        .filter_map(|word| word.split_once('='))
        .map(|(name, _)| name)
        .collect();
    let mut exports = Vec::new();
    for record in dump.of_kind("export") {
        let Some(name) = record.name.to_str() else { continue };
        let is_as_inherited =
            dump.source.env.get(name).is_some_and(|value| value.as_bytes() == record.text);
        // runpen is mostly started from a shell that has read the same files, so the rc may well
        // have set a variable to the value that it had already.
        if !is_as_inherited || assigned_by_user.contains(name) {
            exports.push(Export {
                name: name.into(),
                value: OsText::from_bytes(record.text),
                overrides: before_agent_file.get(record.name) != Some(&record.text),
            });
        }
    }
    exports.sort_by(|a, b| a.name.cmp(&b.name));
    exports
}

/// The folders that the rc put on PATH.
pub fn added_to_path(dump: &Dump<'_>) -> Vec<OsText> {
    let mut folders = dump.final_path();
    for inherited in dump.source.inherited_path() {
        if let Some(index) = folders.iter().rposition(|folder| *folder == inherited) {
            folders.remove(index);
        }
    }
    folders.into_iter().map(OsText::from).collect()
}

/// The options that change what code means and are not at their defaults, sorted.
pub fn changed_options(dump: &Dump<'_>) -> Vec<String> {
    let mut options = Vec::new();
    // zsh prints one record for each option that is not at its default.
    for record in dump.of_kind("option") {
        if let Some(name) = record.name.to_str()
            && ZSH_OPTIONS.contains(&name)
        {
            options.push(if record.detail == b"on" {
                name.to_owned()
            } else {
                format!("no_{name}")
            });
        }
    }
    // bash prints one list of the options that are on.
    for record in dump.of_kind("options") {
        let list = String::from_utf8_lossy(record.text);
        options
            .extend(list.split(':').filter(|name| BASH_OPTIONS.contains(name)).map(str::to_owned));
    }
    options.sort();
    options
}
