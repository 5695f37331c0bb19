//! The commands that a tool call asks for, whatever the tool's name and the shape of its input.
//!
//! An agent knows its own shell tool. Any other tool is judged by its name and its fields.

use std::borrow::Cow;

use runpen_agents::{Agent, AgentKind, script_in};
use runpen_dialect::ToolCall;
use runpen_files::OsText;
use serde_json::Value;

const SHELLS: &[&str] = &["sh", "bash", "zsh", "dash", "ksh", "fish", "pwsh", "powershell"];
/// Words in the name of a tool that is a shell, beside the names of shells.
const SHELL_WORDS: &[&str] = &["shell", "terminal", "command", "commands", "cmd", "subprocess"];
/// Words in the name of a tool that runs something, which need not be a command.
const RUN_WORDS: &[&str] =
    &["run", "exec", "execute", "launch", "spawn", "start", "process", "cli"];
/// Words in the name of a tool that has a command of the agent's own, or of an MCP server's.
const OTHER_WORDS: &[&str] = &["slash", "mcp"];
/// Fields that hold commands. Field names are compared in lower case and without `_`.
const COMMAND_FIELDS: &[&str] =
    &["command", "commands", "cmd", "cmds", "commandline", "shellcommand", "bashcommand", "argv"];
/// Fields that hold commands only in a shell's input.
const SCRIPT_FIELDS: &[&str] = &["script", "scripts", "code", "keystrokes"];
/// Fields with a text that may stand beside a command.
const COMPANION_FIELDS: &[&str] =
    &["description", "explanation", "reason", "cwd", "workdir", "workingdirectory", "directory"];
/// Codex applies such a patch itself, though it comes as a command.
const PATCH_START: &str = "*** Begin Patch";

/// The commands that `call` asks to have run, in order.
pub(crate) fn asked_commands<'a>(agent: &dyn Agent, call: &'a ToolCall) -> Vec<Cow<'a, str>> {
    let known = agent.shell_commands(call);
    if !known.is_empty() {
        return known.into_iter().map(Cow::from).collect();
    }
    if agent.kind() == AgentKind::UserShell || agent.code_with_commands(call).is_some() {
        return Vec::new();
    }
    let mut commands = by_shape(agent, call);
    commands.retain(|command| !command.trim().is_empty() && !command.contains(PATCH_START));
    commands
}

fn by_shape<'a>(agent: &dyn Agent, call: &'a ToolCall) -> Vec<Cow<'a, str>> {
    let words = words_of(&call.name);
    let has_word = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
    if has_word(OTHER_WORDS) {
        return Vec::new();
    }
    let input = &call.input;
    let language = input["language"].as_str().unwrap_or_default().to_ascii_lowercase();
    let is_shell = has_word(SHELLS)
        || has_word(SHELL_WORDS)
        || language == "shell"
        || SHELLS.contains(&language.as_str());

    if let Some(commands) = in_fields(input, COMMAND_FIELDS) {
        let runs = is_shell
            || has_word(RUN_WORDS)
            || !agent.is_known() && is_only_commands(input, &commands);
        return if runs { commands } else { Vec::new() };
    }
    if !is_shell {
        return Vec::new();
    }
    if let Some(commands) = in_fields(input, SCRIPT_FIELDS) {
        return commands;
    }
    // `run_shell` takes a command under any name. `kill_shell` and `read_terminal` take none.
    let is_shell_word =
        |word: &String| [SHELLS, SHELL_WORDS, RUN_WORDS].iter().any(|list| list.contains(&&**word));
    if !words.iter().all(is_shell_word) {
        return Vec::new();
    }
    let text = input.as_str().or_else(|| texts_in(input).map(|(_, text)| text).next());
    text.into_iter().map(Cow::from).collect()
}

/// Whether an input is evidently `commands` and no more, whatever its tool is called. An editor has
/// commands too, such as `view`, but they are one word and come with a path.
fn is_only_commands(input: &Value, commands: &[Cow<'_, str>]) -> bool {
    fields(input).any(|(name, _)| COMMAND_FIELDS.contains(&name.as_str()))
        && texts_in(input).all(|(name, _)| COMMAND_FIELDS.contains(&name.as_str()))
        && commands.iter().any(|command| command.contains(' '))
}

/// The commands in the first of the `wanted` fields, in `input` or in an object that it holds.
fn in_fields<'a>(input: &'a Value, wanted: &[&str]) -> Option<Vec<Cow<'a, str>>> {
    let found = fields(input).find(|(name, value)| wanted.contains(&&**name) && !value.is_null());
    let Some((name, value)) = found else {
        let children = fields(input).flat_map(|(_, value)| match value {
            Value::Array(list) => list.as_slice(),
            single => std::slice::from_ref(single),
        });
        let found: Vec<_> = children.filter_map(|child| in_fields(child, wanted)).collect();
        return (!found.is_empty()).then(|| found.concat());
    };
    Some(match value {
        Value::Array(list) if name.ends_with('s') => {
            list.iter().flat_map(|entry| one_entry(entry, &Value::Null)).collect()
        }
        entry => one_entry(entry, &input["args"]),
    })
}

/// A command as a text with perhaps some `arguments`, as a list of words, or as an object.
fn one_entry<'a>(entry: &'a Value, arguments: &'a Value) -> Vec<Cow<'a, str>> {
    match (entry, arguments) {
        (Value::String(_), Value::Array(rest)) if !rest.is_empty() => {
            vec![of_words(std::iter::once(entry).chain(rest)).into()]
        }
        (Value::String(text), _) => vec![text.into()],
        (Value::Array(words), _) => vec![of_words(words.iter()).into()],
        (object, _) => in_fields(object, COMMAND_FIELDS)
            .or_else(|| in_fields(object, SCRIPT_FIELDS))
            .unwrap_or_default(),
    }
}

/// A program and its arguments as one command. For `bash -c SCRIPT`, that is the script.
fn of_words<'a>(words: impl Iterator<Item = &'a Value>) -> String {
    let words: Vec<_> = words.filter_map(Value::as_str).collect();
    if let [program, args @ ..] = &words[..]
        && program.rsplit('/').next().is_some_and(|name| SHELLS.contains(&name))
        && let Some(script) = script_in(&Vec::from_iter(args.iter().copied().map(OsText::from)))
    {
        return script.lossy().into();
    }
    shlex::try_join(words.iter().copied()).unwrap_or_else(|_| words.join(" "))
}

/// The fields of an object, with their names in lower case and without `_`.
fn fields(object: &Value) -> impl Iterator<Item = (String, &Value)> {
    let fields = object.as_object().into_iter().flatten();
    fields.map(|(name, value)| (name.replace('_', "").to_ascii_lowercase(), value))
}

/// The fields that hold a text, less those that only go with a command.
fn texts_in(input: &Value) -> impl Iterator<Item = (String, &str)> {
    let others = fields(input).filter(|(name, _)| !COMPANION_FIELDS.contains(&name.as_str()));
    others.filter_map(|(name, value)| Some((name, value.as_str()?)))
}

/// The words of a name such as `run_shell` or `runShell`, in lower case.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower_case = false;
    for letter in name.chars() {
        if follows_lower_case && letter.is_uppercase() {
            spaced.push(' ');
        }
        follows_lower_case = letter.is_lowercase();
        spaced.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn check(name: &str, input: Value, expected: &[&str]) {
        let call = ToolCall { id: "1".into(), name: name.into(), input };
        assert_eq!(asked_commands(runpen_agents::EXEC, &call), expected, "{call:?}");
    }

    #[test]
    fn commands_are_found_in_any_shape() {
        check("run_commands", json!({"commands": ["ls", "pwd"]}), &["ls", "pwd"]);
        let entries = json!([{"command": "git", "args": ["add", "a b"]}, ["ls", "-l"]]);
        check("run_commands", json!({"commands": entries}), &["git add 'a b'", "ls -l"]);
        check("local_shell", json!({"command": ["/bin/bash", "-lc", "make"]}), &["make"]);
        check("shell", json!({"action": {"commands": ["ls"]}}), &["ls"]);
        check("batch_run", json!({"jobs": [{"cmd": "a"}, {"cmd": "b"}]}), &["a", "b"]);
        check("launchProcess", json!({"CommandLine": "make"}), &["make"]);
        check("execute", json!({"language": "bash", "code": "ls"}), &["ls"]);
        check("terminal", json!({"commands": [{"keystrokes": "ls"}]}), &["ls"]);
        check("run_shell", json!({"reason": "to see", "line": "ls"}), &["ls"]);
        check("sh", json!("ls"), &["ls"]);
        check("do_it", json!({"cmd": "ls -l", "cwd": "/"}), &["ls -l"]);
    }

    #[test]
    fn other_tools_ask_for_no_command() {
        check("str_replace_editor", json!({"command": "view", "path": "a"}), &[]);
        check("attempt_completion", json!({"result": "Done.", "command": "open a.html"}), &[]);
        check("execute", json!({"language": "python", "code": "1"}), &[]);
        check("run_query", json!({"sql": "select 1"}), &[]);
        check("kill_shell", json!({"shell_id": "1"}), &[]);
        check("bash", json!({"restart": true}), &[]);
        check("shell", json!({"command": ["apply_patch", "*** Begin Patch"]}), &[]);
        check("mcp__host__run", json!({"command": "ls -l"}), &[]);
    }
}
