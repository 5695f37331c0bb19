//! Commands that the user has the model replace with others.
//!
//! A guard refuses the whole command before any of it runs. A function in the command's place would
//! give a pipe or an `if` a false empty result, and would stop the user's own functions too.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::syntax::{Script, Simple};
use crate::text::one_line;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    pub name: String,
    pub replacement: String,
    pub reason: Option<String>,
    /// The subcommands that pass.
    pub except: Vec<String>,
}

/// Reads a map of names to replacements, or an array of entries that each have their `name`.
pub fn read_guards(blocked: &Value) -> Result<Vec<Guard>, String> {
    match blocked {
        Value::Null => Ok(Vec::new()),
        Value::Object(all) => all.iter().map(|(name, entry)| read(name, entry)).collect(),
        Value::Array(all) => {
            all.iter().map(|it| read(it["name"].as_str().unwrap_or_default(), it)).collect()
        }
        _ => Err("it is neither a map nor an array".into()),
    }
}

fn read(name: &str, entry: &Value) -> Result<Guard, String> {
    const REPLACEMENT: [&str; 3] = ["replacement", "alternative", "use"];
    if name.is_empty() || name.contains(|c: char| c.is_whitespace() || "/;|&$`'\"()<>".contains(c))
    {
        return Err(format!("`{}` is not the name of a command", one_line(name)));
    }
    let is_known = |key: &&String| {
        REPLACEMENT.contains(&&***key) || matches!(&***key, "name" | "reason" | "except")
    };
    if let Some(key) = entry.as_object().and_then(|it| it.keys().find(|key| !is_known(key))) {
        return Err(format!(
            "`{name}` has `{}`, and only `replacement`, `reason` and `except` are known",
            one_line(key)
        ));
    }
    let replacement = entry.as_str().or(REPLACEMENT.iter().find_map(|key| entry[key].as_str()));
    let replacement = replacement.map(str::trim).filter(|it| !it.is_empty());
    let wrong = |key: &'static str, kind: &'static str| {
        move |_| format!("the `{key}` of `{name}` is not {kind}")
    };
    let except = Option::<Vec<String>>::deserialize(&entry["except"])
        .map_err(wrong("except", "a list of words"))?;
    Ok(Guard {
        name: name.to_owned(),
        replacement: replacement.ok_or_else(|| format!("`{name}` has no replacement"))?.to_owned(),
        reason: Option::deserialize(&entry["reason"]).map_err(wrong("reason", "text"))?,
        except: except.unwrap_or_default(),
    })
}

impl Guard {
    /// The program in the replacement.
    pub fn program(&self) -> &str {
        self.replacement.split([' ', ',']).next().unwrap_or_default()
    }

    fn stops(&self, command: &Simple) -> bool {
        let words: Vec<_> = command.started().iter().map(|word| &*word.text).collect();
        let is_exempt = |exempt: &String| {
            let exempt = exempt.strip_prefix(&format!("{} ", self.name)).unwrap_or(exempt);
            let exempt: Vec<_> = exempt.split(' ').collect();
            // Only options, and what may be their values, come before a subcommand.
            let starts = (1..words.len()).take_while(|at| {
                *at == 1
                    || words[at - 1].starts_with('-')
                    || *at > 2 && words[at - 2].starts_with('-')
            });
            starts.into_iter().any(|at| words[at..].starts_with(&exempt))
        };
        words[0] == self.name && !self.except.iter().any(is_exempt)
    }

    /// `grep` is blocked: use `rg` (it is faster)
    pub(crate) fn advice(&self) -> String {
        let reason =
            self.reason.as_deref().map(|it| format!(" ({})", one_line(it))).unwrap_or_default();
        format!("`{}` is blocked: use `{}`{reason}", self.name, one_line(&self.replacement))
    }
}

pub(crate) fn refusal(guards: &[Guard], script: &Script) -> Option<String> {
    let stops = |guard: &&Guard| {
        !script.functions.contains(&guard.name) && script.commands.iter().any(|it| guard.stops(it))
    };
    let advice: Vec<_> = guards.iter().filter(stops).map(Guard::advice).collect();
    (!advice.is_empty()).then(|| format!("{}. Nothing was run.", advice.join("; ")))
}
