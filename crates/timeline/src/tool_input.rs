//! What a tool call's input says, whichever agent's tool it is.

use runpen_dialect::ToolCall;
use serde_json::Value;

/// What starts each line that names a file, in the patches of Codex and OpenCode.
const PATCH_HEADERS: [&str; 4] =
    ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];

/// A tool call in a few words.
pub struct CallLabel {
    pub tool: String,
    /// What the tool was used on, or else all of its input.
    pub subject: String,
}

impl CallLabel {
    /// Paths in `project` are relative to it.
    pub(crate) fn of(call: &ToolCall, project: &str) -> Self {
        let files = patched_files(call, project);
        if !files.is_empty() {
            // A patch may also come as a command, or from code.
            let tool = if call.name.contains("patch") { &call.name } else { "apply_patch" };
            return Self { tool: tool.into(), subject: files.join(", ") };
        }
        let subject = subject_of(call, project).or(call.input.as_str());
        let subject = subject.map_or_else(|| call.input.to_string(), str::to_owned);
        Self { tool: call.name.clone(), subject }
    }
}

/// The files that a patch in the call's input names. A tool that writes such a text to a file has none.
fn patched_files(call: &ToolCall, project: &str) -> Vec<String> {
    let input = strings_in(&call.input);
    let is_patch = input.contains("*** Begin Patch")
        && (call.name.contains("patch") || input.contains("apply_patch"))
        && ["file_path", "filePath", "path"].iter().all(|field| call.input[field].is_null());
    if !is_patch {
        return Vec::new();
    }
    let named = |line: &str| {
        let path = PATCH_HEADERS.iter().find_map(|header| line.strip_prefix(header))?;
        Some(relative_to(project, path).to_owned())
    };
    input.lines().filter_map(named).collect()
}

fn relative_to<'a>(project: &str, path: &'a str) -> &'a str {
    path.strip_prefix(project).and_then(|rest| rest.strip_prefix('/')).unwrap_or(path)
}

/// What a tool was used on, if its input says. A path in the project is relative to the project.
fn subject_of<'a>(call: &'a ToolCall, project: &str) -> Option<&'a str> {
    const FIELDS: [&str; 8] =
        ["command", "file_path", "filePath", "pattern", "path", "url", "query", "description"];
    let subject = FIELDS.iter().find_map(|field| call.input[field].as_str())?;
    Some(relative_to(project, subject))
}

/// All the strings in a call's input, a line each.
pub fn strings_in(input: &Value) -> String {
    match input {
        // Code has its line breaks spelled out.
        Value::String(text) => text.replace("\\n", "\n") + "\n",
        Value::Array(elements) => elements.iter().map(strings_in).collect(),
        Value::Object(fields) => fields.values().map(strings_in).collect(),
        _ => String::new(),
    }
}

/// A tool's name as agents make it fit for the model.
pub(crate) fn as_identifier(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

#[test]
fn a_patch_is_labelled_by_its_files_however_it_comes() {
    use serde_json::json;

    let patch =
        "*** Begin Patch\n*** Update File: /p/a.rs\n@@\n-1\n+2\n*** Add File: b\n+3\n*** End Patch";
    for (name, input, expected) in [
        ("apply_patch", json!(patch), "apply_patch a.rs, b"),
        ("patch", json!({"patchText": patch}), "patch a.rs, b"),
        ("shell", json!({"command": ["apply_patch", patch]}), "apply_patch a.rs, b"),
        (
            "exec",
            json!(format!("await tools.apply_patch({})", json!(patch))),
            "apply_patch a.rs, b",
        ),
        (
            "Write",
            json!({"file_path": "/p/apply_patch.md", "content": patch}),
            "Write apply_patch.md",
        ),
        ("plan", json!({"steps": 2}), r#"plan {"steps":2}"#),
    ] {
        let label = CallLabel::of(&ToolCall { id: "1".into(), name: name.into(), input }, "/p");
        assert_eq!(format!("{} {}", label.tool, label.subject), expected);
    }
}
