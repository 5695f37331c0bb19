//! The tools that the client runs, but declares only by a type. Claude knows their parameters, and
//! another model must be told.

use serde_json::{Value, json};

use crate::json::text;

/// The starts of the types of the tools that Anthropic runs itself.
const PROVIDER_TOOLS: [&str; 6] =
    ["web_search", "web_fetch", "code_execution", "tool_search", "advisor", "mcp_toolset"];

pub fn is_run_by_provider(kind: &str) -> bool {
    PROVIDER_TOOLS.iter().any(|start| kind.starts_with(start))
}

/// The description and the schema of a tool, if its type is known. A type ends in a date.
pub fn describe(tool: &Value) -> Option<(String, Value)> {
    let (family, _date) = text(&tool["type"]).rsplit_once('_')?;
    Some(match family {
        "bash" => {
            let properties = json!({
                "command": {"type": "string", "description": "The command to run."},
                "restart": {"type": "boolean", "description": "True to start the shell anew."},
            });
            let description = "Runs a command in a bash shell, which lasts from call to call.";
            (description.into(), json!({"properties": properties}))
        }
        "text_editor" => {
            let mut schema = file_schema(&["view", "create", "str_replace", "insert"]);
            schema["required"] = json!(["command", "path"]);
            ("Views a file or a folder, creates a file, or edits one.".into(), schema)
        }
        "memory" => {
            let mut schema =
                file_schema(&["view", "create", "str_replace", "insert", "delete", "rename"]);
            for name in ["old_path", "new_path"] {
                schema["properties"][name] =
                    json!({"type": "string", "description": "For rename."});
            }
            let description = "Keeps notes between conversations, as files under /memories. \
                View that folder before you start on a task.";
            (description.into(), schema)
        }
        "computer" => {
            let description = format!(
                "Works a computer by its mouse and keyboard. Its screen has {} by {} pixels.",
                tool["display_width_px"], tool["display_height_px"]
            );
            (description, computer_schema())
        }
        _ => return None,
    })
}

fn file_schema(commands: &[&str]) -> Value {
    let string = |description: &str| json!({"type": "string", "description": description});
    json!({
        "required": ["command"],
        "properties": {
            "command": {"type": "string", "enum": commands},
            "path": string("The absolute path of the file or folder."),
            "view_range": {
                "type": "array",
                "items": {"type": "integer"},
                "description": "For view: the first and the last line, from 1. -1 is the end.",
            },
            "file_text": string("For create: the file's whole content."),
            "old_str": string("For str_replace: a text that is in the file exactly once."),
            "new_str": string("For str_replace: the text to put in its place."),
            "insert_line": {
                "type": "integer",
                "description": "For insert: the line after which to insert. 0 is the start.",
            },
            "insert_text": string("For insert: the text to insert."),
        },
    })
}

fn computer_schema() -> Value {
    let point = json!({"type": "array", "items": {"type": "integer"}, "description": "[x, y]"});
    let actions = [
        "screenshot",
        "left_click",
        "right_click",
        "middle_click",
        "double_click",
        "triple_click",
        "left_click_drag",
        "left_mouse_down",
        "left_mouse_up",
        "mouse_move",
        "cursor_position",
        "scroll",
        "type",
        "key",
        "hold_key",
        "wait",
    ];
    json!({
        "required": ["action"],
        "properties": {
            "action": {"type": "string", "enum": actions},
            "coordinate": point,
            "start_coordinate": point,
            "text": {"type": "string", "description": "The text to type, or keys such as ctrl+s."},
            "scroll_direction": {"type": "string", "enum": ["up", "down", "left", "right"]},
            "scroll_amount": {"type": "integer"},
            "duration": {"type": "number", "description": "In seconds."},
        },
    })
}
