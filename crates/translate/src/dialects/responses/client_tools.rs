//! The tools that the client runs, but declares by a type of their own. Another model is offered
//! each as a function that is named after the type.

use runpen_dialect::ToolCall;
use serde_json::{Value, json};

use crate::json::{items, text};
use crate::request::Tool;

/// The types of the tools that OpenAI runs itself, or the starts of those types.
const PROVIDER_TOOLS: [&str; 8] = [
    "web_search",
    "file_search",
    "code_interpreter",
    "image_generation",
    "mcp",
    "tool_search",
    "shell",
    "programmatic_tool_calling",
];
/// For each function, the field of its call's item that holds the arguments.
const ARGUMENT_FIELDS: [(&str, &str); 4] = [
    ("shell", "action"),
    ("local_shell", "action"),
    ("apply_patch", "operation"),
    ("tool_search", "arguments"),
];
const COMPUTER: &str = "computer";

pub fn is_run_by_provider(kind: &str) -> bool {
    PROVIDER_TOOLS.iter().any(|start| kind.starts_with(start))
}

/// The function that stands for `tool`, if that is of a known type and the client runs it.
pub fn as_function(tool: &Value) -> Option<Tool> {
    let strings = json!({"type": "array", "items": {"type": "string"}});
    let kind = text(&tool["type"]);
    let (name, description, schema) = match kind {
        "shell" if !text(&tool["environment"]["type"]).starts_with("container") => {
            let properties = json!({"commands": strings, "timeout_ms": {"type": "integer"}});
            let schema = json!({"required": ["commands"], "properties": properties});
            (kind, "Runs shell commands, one after another.", schema)
        }
        "local_shell" => {
            let properties = json!({
                "command": strings,
                "working_directory": {"type": "string"},
                "timeout_ms": {"type": "integer"},
            });
            let schema = json!({"required": ["command"], "properties": properties});
            (kind, r#"Runs a program with its arguments, such as ["bash", "-lc", "ls"]."#, schema)
        }
        "apply_patch" => (kind, "Creates, changes or deletes one file.", patch_schema()),
        "tool_search" if tool["execution"] == "client" => {
            (kind, text(&tool["description"]), tool["parameters"].clone())
        }
        "computer" | "computer_use_preview" => {
            // The older type takes one action in a call, and the newer a list.
            let properties = if kind == COMPUTER {
                json!({"actions": {"type": "array", "items": computer_action_schema()}})
            } else {
                json!({"action": computer_action_schema()})
            };
            let description = "Works a computer by its mouse and keyboard, and shows its screen.";
            (COMPUTER, description, json!({"properties": properties}))
        }
        _ => return None,
    };
    Some(Tool::new(name, &description.into(), &schema))
}

fn patch_schema() -> Value {
    let diff = "For create_file: every line of the file, after a +. For update_file: hunks that \
        each start with a line `@@`, and have lines that start with a space, a - or a +.";
    json!({
        "required": ["type", "path"],
        "properties": {
            "type": {"type": "string", "enum": ["create_file", "update_file", "delete_file"]},
            "path": {"type": "string"},
            "diff": {"type": "string", "description": diff},
        },
    })
}

fn computer_action_schema() -> Value {
    let kinds = [
        "screenshot",
        "click",
        "double_click",
        "move",
        "drag",
        "scroll",
        "type",
        "keypress",
        "wait",
    ];
    let number = json!({"type": "integer"});
    let point = json!({"type": "object", "properties": {"x": number, "y": number}});
    json!({
        "type": "object",
        "required": ["type"],
        "properties": {
            "type": {"type": "string", "enum": kinds},
            "x": number,
            "y": number,
            "button": {"type": "string", "enum": ["left", "right", "wheel", "back", "forward"]},
            "path": {"type": "array", "items": point},
            "scroll_x": number,
            "scroll_y": number,
            "text": {"type": "string"},
            "keys": {"type": "array", "items": {"type": "string"}},
        },
    })
}

/// The names of the functions that stand for a request's tools.
pub fn function_names(request: &Value) -> Vec<String> {
    let added = items(&request["input"]).iter().flat_map(|item| items(&item["tools"]));
    let tools = items(&request["tools"]).iter().chain(added);
    tools.filter_map(as_function).map(|tool| tool.name).collect()
}

/// The function's name and its arguments, if `item` is a call that the client ran.
pub fn read_call(item: &Value) -> Option<(&str, Value)> {
    let name = text(&item["type"]).strip_suffix("_call")?;
    if item["execution"] == "server" {
        return None;
    }
    if name == COMPUTER {
        let field = if item["actions"].is_array() { "actions" } else { "action" };
        return Some((name, json!({field: item[field]})));
    }
    let (_, field) = ARGUMENT_FIELDS.iter().find(|(known, _)| *known == name)?;
    let mut arguments = item[field].clone();
    // `write_call` adds these, and the model must find its own arguments in the history.
    if name == "local_shell"
        && let Some(fields) = arguments.as_object_mut()
    {
        fields.retain(|key, value| key != "type" && !value.is_null() && *value != json!({}));
    }
    Some((name, arguments))
}

/// The item for a call of one of [`function_names`].
pub fn write_call(call: &ToolCall) -> Value {
    let mut item = json!({
        "type": format!("{}_call", call.name),
        "id": format!("ct_{}", call.id),
        "call_id": call.id,
        "status": "completed",
    });
    if let Some((_, field)) = ARGUMENT_FIELDS.iter().find(|(name, _)| *name == call.name) {
        item[field] = call.input.clone();
    }
    match call.name.as_str() {
        "local_shell" if call.input.is_object() => {
            item["action"]["type"] = "exec".into();
            item["action"]["env"] = call.input.get("env").cloned().unwrap_or(json!({}));
        }
        "tool_search" => item["execution"] = "client".into(),
        COMPUTER => {
            let field = if call.input.get("actions").is_some() { "actions" } else { "action" };
            item[field] = call.input[field].clone();
            item["pending_safety_checks"] = json!([]);
        }
        _ => {}
    }
    item
}

/// The text of a `shell_call_output`, which has a part for each command.
pub fn shell_output(item: &Value) -> String {
    let of_command = |part: &Value| {
        let ending = match part["outcome"]["exit_code"].as_i64() {
            Some(code) => format!("Exit code: {code}"),
            None => "Timed out.".into(),
        };
        format!("{}{}\n{ending}", text(&part["stdout"]), text(&part["stderr"]))
    };
    Vec::from_iter(items(&item["output"]).iter().map(of_command)).join("\n\n")
}
