//! Finds in a dump the aliases and functions, and what those need in order to work.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::Path;

use runpen_files::OsText;
use runpen_secrets::secrets_in_code;

use super::author::{alias_origins, disown_generated_aliases, origin_of};
use super::dump::{Dump, Record};
use crate::definition::{Definition, Export, Kind, Origin};
use crate::text::{code, contains_bytes, matches_any, quoted};
use crate::variables::{default_for_functions, is_only_for_functions, is_passed_variable};

/// Names that are not kept, because a shell calls them by itself or has them anyway.
#[rustfmt::skip]
const NOT_COMMANDS: &[&str] = &[
    "chpwd", "precmd", "preexec", "periodic", "zshexit", "zshaddhistory", "zsh_directory_name",
    "TRAP*", "command_not_found_handle*", "__runpen_*", "run-help", "which-command",
];
/// Functions that may hide the program of their name. These tools must be functions in order to
/// change the shell that calls them.
#[rustfmt::skip]
const TOOL_WRAPPERS: &[&str] = &[
    "nvm", "fnm", "pyenv", "rbenv", "nodenv", "goenv", "jenv", "rvm", "conda", "mamba",
    "micromamba", "sdk", "asdf", "mise", "module",
];

/// All definitions, sorted by name. `user_text` is the text of the user's own files, and `exports`
/// are all that the rc exported.
pub fn definitions(dump: &Dump<'_>, user_text: &str, exports: &[Export]) -> Vec<Definition> {
    let mut definitions = aliases_and_functions(dump);
    disown_generated_aliases(&mut definitions, user_text);
    definitions.extend(support_for_functions(dump));
    let unexported = exports.iter().filter(|export| is_only_for_functions(&export.name));
    definitions.extend(
        unexported.filter_map(|export| default_for_functions(&export.name, export.value.bytes())),
    );

    let real_commands = real_commands(dump, &definitions);
    // A module's `stat` or `rm` would replace the program for the agent's own command too.
    definitions.retain(|definition| {
        let loads_module = definition.text.bytes().starts_with(b"zmodload");
        !(loads_module
            && matches!(real_commands.get(&definition.name), Some(RealCommand::Program(_))))
    });
    for definition in definitions.iter_mut().filter(|definition| definition.is_command()) {
        let is_tool_wrapper = !definition.is_alias() && TOOL_WRAPPERS.contains(&&*definition.name);
        if !is_tool_wrapper {
            definition.shadows = real_commands.get(&definition.name).map(RealCommand::describe);
        }
    }
    definitions.sort_by(|a, b| a.name.cmp(&b.name));
    definitions
}

fn aliases_and_functions(dump: &Dump<'_>) -> Vec<Definition> {
    let alias_origins = alias_origins(dump);
    let has_rc_quotes = dump.find("option", "rcquotes").is_some();
    let mut definitions = Vec::new();
    for record in &dump.records {
        let Some(name) = record.name.to_str() else { continue };
        if matches_any(name, NOT_COMMANDS) {
            continue;
        }
        let alias_origin = || alias_origins.get(name).copied().unwrap_or(Origin::Other);
        let (kind, origin) = match record.kind {
            b"alias" => (Kind::Alias, alias_origin()),
            b"global" => (Kind::GlobalAlias, alias_origin()),
            b"function" if is_autoload_stub(record) => (Kind::Autoload, Origin::Framework),
            b"function" => (Kind::Function, origin_of(dump, dump.file_of(record))),
            _ => continue,
        };
        let text = match kind {
            Kind::Autoload => Vec::new(),
            Kind::Function if has_rc_quotes => repair_rc_quotes(record.text, dump.file_of(record)),
            _ => record.text.into(),
        };
        let text = OsText::from_bytes(text);
        definitions.push(Definition { name: name.into(), kind, text, origin, shadows: None });
    }
    drop_names_taken_by_agent_file(&mut definitions);
    definitions
}

/// Whether zsh printed a function that it has not loaded yet. A comment right after the name says so.
fn is_autoload_stub(function: &Record<'_>) -> bool {
    const MARK: &[u8] = b"\n\t# undefined";
    let searched_len = function.text.len().min(function.name.len() + 9 + MARK.len());
    contains_bytes(&function.text[..searched_len], MARK)
}

/// A function of the agent-only file must win, though in a shell an alias of its name would beat it.
fn drop_names_taken_by_agent_file(definitions: &mut Vec<Definition>) {
    let taken: HashSet<_> = definitions
        .iter()
        .filter(|definition| definition.origin == Origin::AgentFile && !definition.is_alias())
        .map(|function| function.name.clone())
        .collect();
    definitions.retain(|definition| {
        definition.origin == Origin::AgentFile || !taken.contains(&definition.name)
    });
}

/// Under `rcquotes`, zsh prints the `'it''s'` in a function's file as `'it's'`, which does not parse.
/// This finds such strings in `file`, and quotes them properly in the `printed` function.
fn repair_rc_quotes(printed: &[u8], file: &Path) -> Vec<u8> {
    let mut text = match str::from_utf8(printed) {
        Ok(text) if text.contains('\'') => text.to_owned(),
        _ => return printed.into(),
    };
    let written = std::fs::read_to_string(file).unwrap_or_default();
    for line in written.lines().filter(|line| line.contains("''")) {
        let mut rest = line;
        while let Some((_, opened)) = rest.split_once('\'') {
            let Some(len) = opened.replace("''", "..").find('\'') else { break };
            let string = &opened[..len];
            let as_printed = format!("'{}'", string.replace("''", "'"));
            let repaired = format!("'{}'", string.replace("''", r"'\''"));
            text = text.replace(&as_printed, &repaired);
            rest = &opened[len + 1..];
        }
    }
    text.into()
}

/// The variables, named folders, modules and styles that functions may need. Each goes under the name
/// by which a function's code would refer to it.
fn support_for_functions(dump: &Dump<'_>) -> Vec<Definition> {
    let exported: HashSet<_> = dump.of_kind("export").map(|record| record.name).collect();
    let mut definitions = Vec::new();
    for record in &dump.records {
        let name = record.name.to_string_lossy();
        let text = String::from_utf8_lossy(record.text);
        match record.kind {
            b"variable" => {
                let (_, value) = text.split_once('=').unwrap_or_default();
                if name == "fpath" {
                    for name in ["fpath", "autoload"] {
                        definitions.push(Definition::support(name, code!("fpath=", value)));
                    }
                } else if !exported.contains(record.name)
                    && is_passed_variable(&name, value.trim().trim_matches(['"', '\'']))
                {
                    definitions.push(Definition::support(&name, record.text));
                }
            }
            b"folder" => {
                let define = code!("hash -d -- ", quoted(code!(*name, "=", record.text)));
                definitions.push(Definition {
                    kind: Kind::NamedFolder,
                    ..Definition::support(&name, define)
                });
            }
            b"module" if !name.contains("zle") && !name.contains("comp") => {
                // A feature that is on is listed as `+b:stat`: a letter for its type, and its name.
                for feature in text.lines().filter_map(|line| line.strip_prefix('+')) {
                    let load = code!("zmodload -F ", quoted(&*name), " ", quoted(feature));
                    definitions
                        .push(Definition::support(feature.get(2..).unwrap_or_default(), load));
                }
            }
            b"styles" => {
                let styles: String = text
                    .split_inclusive('\n')
                    .filter(|line| {
                        !line.contains(":completion") && secrets_in_code(line).is_empty()
                    })
                    .collect();
                definitions.push(Definition::support("zstyle", styles));
            }
            // zoxide's `chpwd` hook is not passed on, so zoxide would say that it is badly set up.
            b"function" if name == "__zoxide_doctor" => {
                definitions.push(Definition::support(&name, "_ZO_DOCTOR=0"));
            }
            _ => {}
        }
    }
    definitions
}

/// What a name would run if the user had not defined it.
enum RealCommand {
    /// The path of a program on PATH.
    Program(String),
    /// A builtin or a reserved word.
    Builtin,
}

impl RealCommand {
    fn describe(&self) -> String {
        match self {
            Self::Program(path) => path.clone(),
            Self::Builtin => "the shell's own command".into(),
        }
    }
}

/// The real command behind each name in `definitions` that has one.
fn real_commands(dump: &Dump<'_>, definitions: &[Definition]) -> HashMap<String, RealCommand> {
    let defined: HashSet<_> =
        definitions.iter().map(|definition| OsStr::new(&definition.name)).collect();
    let mut commands = HashMap::new();
    // A later entry replaces an earlier one, so PATH is read backwards, and the builtins last.
    for folder in dump.final_path().iter().rev() {
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let path = entry.path();
            if defined.contains(&*name) && runpen_files::is_program(&path) {
                let program = RealCommand::Program(path.display().to_string());
                commands.insert(name.to_string_lossy().into_owned(), program);
            }
        }
    }
    for builtin in dump.of_kind("builtin") {
        commands.insert(builtin.name.to_string_lossy().into_owned(), RealCommand::Builtin);
    }
    commands
}
