//! Guards: commands that the user has blocked, each with what the model should use in its place.
//!
//! A guard refuses the whole command before any of it runs. A function in the command's place would
//! give a pipe or an `if` a false empty result, and would stop the user's own functions too.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::syntax::{Script, SimpleCommand};
use crate::text::one_line;

/// The keys under which the settings may give a guard's replacement.
const REPLACEMENT_KEYS: &[&str] = &["replacement", "alternative", "use"];
const OTHER_KEYS: &[&str] = &["name", "reason", "except"];

/// One blocked command. Runs store this type: add to it, never rename.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    pub name: String,
    pub replacement: String,
    pub reason: Option<String>,
    /// The subcommands that are not blocked.
    pub except: Vec<String>,
}

/// Reads the setting `shell.blocked`: a map of names to replacements, or an array of entries that each
/// have their `name`.
pub fn read_guards(blocked: &Value) -> Result<Vec<Guard>, String> {
    match blocked {
        Value::Null => Ok(Vec::new()),
        Value::Object(entries) => {
            entries.iter().map(|(name, entry)| read_guard(name, entry)).collect()
        }
        Value::Array(entries) => entries
            .iter()
            .map(|entry| read_guard(entry["name"].as_str().unwrap_or_default(), entry))
            .collect(),
        _ => Err("it is neither a map nor an array".into()),
    }
}

fn read_guard(name: &str, entry: &Value) -> Result<Guard, String> {
    if name.is_empty() || name.contains(|c: char| c.is_whitespace() || "/;|&$`'\"()<>".contains(c))
    {
        return Err(format!("`{}` is not the name of a command", one_line(name)));
    }
    let is_known = |key: &str| REPLACEMENT_KEYS.contains(&key) || OTHER_KEYS.contains(&key);
    if let Some(fields) = entry.as_object()
        && let Some(key) = fields.keys().find(|key| !is_known(key))
    {
        return Err(format!(
            "`{name}` has `{}`, and only `replacement`, `reason` and `except` are known",
            one_line(key)
        ));
    }
    let except = Option::<Vec<String>>::deserialize(&entry["except"])
        .map_err(|_| format!("the `except` of `{name}` is not a list of words"))?;
    let replacement =
        entry.as_str().or(REPLACEMENT_KEYS.iter().find_map(|key| entry[key].as_str()));
    let replacement = replacement.unwrap_or_default().trim();
    if replacement.is_empty() {
        return Err(format!("`{name}` has no replacement"));
    }
    let reason = Option::deserialize(&entry["reason"])
        .map_err(|_| format!("the `reason` of `{name}` is not text"))?;
    Ok(Guard {
        name: name.to_owned(),
        replacement: replacement.to_owned(),
        reason,
        except: except.unwrap_or_default(),
    })
}

impl Guard {
    /// The first word of the replacement, which is taken to be a program.
    pub fn program(&self) -> &str {
        self.replacement.split([' ', ',']).next().unwrap_or_default()
    }

    fn blocks(&self, command: &SimpleCommand) -> bool {
        let words: Vec<_> = command.without_launchers().iter().map(|word| &*word.text).collect();
        words[0] == self.name
            && !self.except.iter().any(|exception| self.is_excepted(&words, exception))
    }

    /// Whether `words` run the subcommand in `exception`, which may start with the guard's own name.
    fn is_excepted(&self, words: &[&str], exception: &str) -> bool {
        let exception = exception.strip_prefix(&format!("{} ", self.name)).unwrap_or(exception);
        let subcommand: Vec<_> = exception.split(' ').collect();
        // Only options, and what may be their values, come before a subcommand.
        let is_option = |index: usize| words[index].starts_with('-');
        (1..words.len())
            .take_while(|&index| {
                index == 1 || is_option(index - 1) || index > 2 && is_option(index - 2)
            })
            .any(|index| words[index..].starts_with(&subcommand))
    }

    /// What the model is told, such as "`grep` is blocked: use `rg` (it is faster)".
    pub(crate) fn advice(&self) -> String {
        let advice = format!("`{}` is blocked: use `{}`", self.name, one_line(&self.replacement));
        match &self.reason {
            Some(reason) => format!("{advice} ({})", one_line(reason)),
            None => advice,
        }
    }
}

/// The message with which `guards` refuse a script, if they do.
pub(crate) fn refusal(guards: &[Guard], script: &Script) -> Option<String> {
    let blocks_script = |guard: &&Guard| {
        !script.defines_function(&guard.name)
            && script.commands.iter().any(|command| guard.blocks(command))
    };
    let advice: Vec<_> = guards.iter().filter(blocks_script).map(Guard::advice).collect();
    (!advice.is_empty()).then(|| format!("{}. Nothing was run.", advice.join("; ")))
}
