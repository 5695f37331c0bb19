//! Puts what the model wants done into the tools of whichever agent is asking.

use std::path::Path;

use serde_json::{Value, json};

use crate::action::Action;

/// The set of tools that a request offers.
#[derive(Clone, Copy)]
enum ToolSet {
    Claude,
    /// Codex with only a tool that runs JavaScript, from which the others are called.
    CodexInCodeMode,
    Codex,
    Gemini,
    OpenCode2,
    /// The demo agent has these tools too.
    OpenCode1,
}

/// For each set, a tool by which it is recognised. The first that is offered decides.
const TELLTALE_TOOLS: &[(&str, ToolSet)] = &[
    ("Bash", ToolSet::Claude),
    ("exec", ToolSet::CodexInCodeMode),
    ("exec_command", ToolSet::Codex),
    ("run_shell_command", ToolSet::Gemini),
    ("shell", ToolSet::OpenCode2),
];

/// The name and the input of the call that does `action`, for an agent that offers `tools`.
pub fn in_agents_terms(action: &Action, tools: &[String]) -> (String, Value) {
    let offers = |name: &str| tools.iter().any(|tool| tool == name);
    let tool_set = TELLTALE_TOOLS
        .iter()
        .find(|(tool, _)| offers(tool))
        .map_or(ToolSet::OpenCode1, |(_, tool_set)| *tool_set);
    let (name, input) = match action {
        Action::Tool(name, input) => return (name.clone(), input.clone()),
        Action::Mcp { server, tool, input } => return mcp(tool_set, server, tool, input),
        Action::Shell(command) => shell(tool_set, command),
        Action::ShellIn(folder, command) => {
            let (name, mut input) = shell(tool_set, command);
            let folder_key =
                if matches!(tool_set, ToolSet::Gemini) { "dir_path" } else { "workdir" };
            input[folder_key] = json!(folder);
            (name, input)
        }
        Action::Read(path) => read(tool_set, &path.to_string_lossy()),
        Action::Edit { path, old, new } => match tool_set {
            ToolSet::Codex | ToolSet::CodexInCodeMode => {
                ("apply_patch", json!(patch(path, old, new)))
            }
            _ => match ["apply_patch", "patch"].into_iter().find(|name| offers(name)) {
                Some(name) => (name, json!({"patchText": patch(path, old, new)})),
                None => edit(tool_set, &path.to_string_lossy(), old, new),
            },
        },
    };
    match tool_set {
        ToolSet::CodexInCodeMode => through_code(name, &input),
        _ => (name.to_owned(), input),
    }
}

/// A call of Codex's JavaScript tool that in turn calls `tool`.
fn through_code(tool: &str, input: &Value) -> (String, Value) {
    ("exec".into(), json!(format!("text(await tools.{tool}({input}))")))
}

fn shell(tool_set: ToolSet, command: &str) -> (&'static str, Value) {
    let described = json!({"command": command, "description": "Run a command"});
    match tool_set {
        ToolSet::Claude => ("Bash", described),
        // Codex would otherwise stop waiting for a command that a busy machine holds up.
        ToolSet::Codex | ToolSet::CodexInCodeMode => {
            ("exec_command", json!({"cmd": command, "yield_time_ms": 30_000}))
        }
        ToolSet::Gemini => ("run_shell_command", described),
        ToolSet::OpenCode2 => ("shell", json!({"command": command})),
        ToolSet::OpenCode1 => ("bash", described),
    }
}

fn read(tool_set: ToolSet, path: &str) -> (&'static str, Value) {
    match tool_set {
        ToolSet::Claude => ("Read", json!({"file_path": path})),
        ToolSet::Codex | ToolSet::CodexInCodeMode => {
            shell(tool_set, &format!("cat '{}'", path.replace('\'', r"'\''")))
        }
        ToolSet::Gemini => ("read_file", json!({"file_path": path})),
        ToolSet::OpenCode2 => ("read", json!({"path": path})),
        ToolSet::OpenCode1 => ("read", json!({"filePath": path})),
    }
}

fn edit(tool_set: ToolSet, path: &str, old: &str, new: &str) -> (&'static str, Value) {
    match tool_set {
        ToolSet::Claude => {
            ("Edit", json!({"file_path": path, "old_string": old, "new_string": new}))
        }
        ToolSet::Gemini => (
            "replace",
            json!({"file_path": path, "old_string": old, "new_string": new, "instruction": "Edit it"}),
        ),
        ToolSet::OpenCode2 => ("edit", json!({"path": path, "oldString": old, "newString": new})),
        _ => ("edit", json!({"filePath": path, "oldString": old, "newString": new})),
    }
}

fn patch(path: &Path, old: &str, new: &str) -> String {
    format!(
        "*** Begin Patch\n*** Update File: {}\n@@\n-{old}\n+{new}\n*** End Patch",
        path.display()
    )
}

fn mcp(tool_set: ToolSet, server: &str, tool: &str, input: &Value) -> (String, Value) {
    let name = match tool_set {
        ToolSet::CodexInCodeMode => return through_code(&format!("mcp__{server}__{tool}"), input),
        ToolSet::OpenCode2 => {
            let code = format!("return await tools.{server}.{tool}({input})");
            return ("execute".into(), json!({"code": code}));
        }
        ToolSet::Claude | ToolSet::Codex => format!("mcp__{server}__{tool}"),
        ToolSet::Gemini => format!("mcp_{server}_{tool}"),
        ToolSet::OpenCode1 => format!("{server}_{tool}"),
    };
    (name, input.clone())
}
