//! Puts what the model wants done into the tools of whichever agent is asking.

use std::path::Path;

use serde_json::{Value, json};

use crate::Action;

#[derive(Clone, Copy)]
enum Asker {
    Claude,
    /// With only a tool that runs JavaScript, from which the others are called.
    CodexInCodeMode,
    Codex,
    Gemini,
    OpenCode2,
    /// The built-in agent uses its tools too.
    OpenCode1,
}

pub(crate) fn in_agents_terms(action: &Action, tools: &[String]) -> (String, Value) {
    use Asker::*;
    let offers = |name: &str| tools.iter().any(|tool| tool == name);
    let signs = [
        ("Bash", Claude),
        ("exec", CodexInCodeMode),
        ("exec_command", Codex),
        ("run_shell_command", Gemini),
        ("shell", OpenCode2),
    ];
    let asker = signs.into_iter().find(|(tool, _)| offers(tool)).map_or(OpenCode1, |(_, it)| it);
    let (name, input) = match action {
        Action::Tool(name, input) => return (name.clone(), input.clone()),
        Action::Mcp { server, tool, input } => return mcp(asker, server, tool, input),
        Action::Shell(command) => shell(asker, command),
        Action::ShellIn(folder, command) => {
            let (name, mut input) = shell(asker, command);
            input[if matches!(asker, Gemini) { "dir_path" } else { "workdir" }] = json!(folder);
            (name, input)
        }
        Action::Read(path) => read(asker, &path.to_string_lossy()),
        Action::Edit { path, old, new } => match asker {
            Codex | CodexInCodeMode => ("apply_patch", json!(patch(path, old, new))),
            _ => match ["apply_patch", "patch"].into_iter().find(|name| offers(name)) {
                Some(name) => (name, json!({"patchText": patch(path, old, new)})),
                None => edit(asker, &path.to_string_lossy(), old, new),
            },
        },
    };
    match asker {
        CodexInCodeMode => from_code(name, &input),
        _ => (name.to_owned(), input),
    }
}

fn from_code(tool: &str, input: &Value) -> (String, Value) {
    ("exec".into(), json!(format!("text(await tools.{tool}({input}))")))
}

fn shell(asker: Asker, command: &str) -> (&'static str, Value) {
    let described = json!({"command": command, "description": "Run a command"});
    match asker {
        Asker::Claude => ("Bash", described),
        // It would otherwise stop waiting for a command that a busy machine holds up.
        Asker::Codex | Asker::CodexInCodeMode => {
            ("exec_command", json!({"cmd": command, "yield_time_ms": 30_000}))
        }
        Asker::Gemini => ("run_shell_command", described),
        Asker::OpenCode2 => ("shell", json!({"command": command})),
        Asker::OpenCode1 => ("bash", described),
    }
}

fn read(asker: Asker, path: &str) -> (&'static str, Value) {
    match asker {
        Asker::Claude => ("Read", json!({"file_path": path})),
        Asker::Codex | Asker::CodexInCodeMode => {
            shell(asker, &format!("cat '{}'", path.replace('\'', r"'\''")))
        }
        Asker::Gemini => ("read_file", json!({"file_path": path})),
        Asker::OpenCode2 => ("read", json!({"path": path})),
        Asker::OpenCode1 => ("read", json!({"filePath": path})),
    }
}

fn edit(asker: Asker, path: &str, old: &str, new: &str) -> (&'static str, Value) {
    match asker {
        Asker::Claude => ("Edit", json!({"file_path": path, "old_string": old, "new_string": new})),
        Asker::Gemini => (
            "replace",
            json!({"file_path": path, "old_string": old, "new_string": new, "instruction": "Edit it"}),
        ),
        Asker::OpenCode2 => ("edit", json!({"path": path, "oldString": old, "newString": new})),
        _ => ("edit", json!({"filePath": path, "oldString": old, "newString": new})),
    }
}

fn patch(path: &Path, old: &str, new: &str) -> String {
    format!(
        "*** Begin Patch\n*** Update File: {}\n@@\n-{old}\n+{new}\n*** End Patch",
        path.display()
    )
}

fn mcp(asker: Asker, server: &str, tool: &str, input: &Value) -> (String, Value) {
    let name = match asker {
        Asker::CodexInCodeMode => return from_code(&format!("mcp__{server}__{tool}"), input),
        Asker::OpenCode2 => {
            let code = format!("return await tools.{server}.{tool}({input})");
            return ("execute".into(), json!({"code": code}));
        }
        Asker::Claude | Asker::Codex => format!("mcp__{server}__{tool}"),
        Asker::Gemini => format!("mcp_{server}_{tool}"),
        Asker::OpenCode1 => format!("{server}_{tool}"),
    };
    (name, input.clone())
}
