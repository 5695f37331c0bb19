//! Makes a request one that every provider accepts: plain names and ids, tools that take an object,
//! and each call followed by its one result.

use std::collections::{HashMap, HashSet};

use runpen_dialect::ToolCall;
use serde_json::{Value, json};

use crate::request::{Part, Request, Speaker, ToolChoice, ToolResult, Turn};
use crate::schema;

/// The lowest limit on a tool's name among the dialects.
const MAX_NAME_LEN: usize = 64;
/// The lowest limit on a call's id among the dialects.
const MAX_ID_LEN: usize = 40;
/// The one parameter with which a free-form tool is offered to the provider.
pub const FREE_FORM_PARAMETER: &str = "input";

/// A tool as the agent declared it.
#[derive(Clone)]
pub struct AgentTool {
    pub name: String,
    pub is_free_form: bool,
}

/// The agent's tools, by the names that the provider is given for them.
pub type AgentTools = HashMap<String, AgentTool>;

/// A call in the history whose result is still to be found.
struct OpenCall {
    agents_id: String,
    sanitised_id: String,
    tool_name: String,
}

/// Sanitises `request`, and gives what is needed to put the answer's calls in the agent's terms.
pub fn sanitise(request: &mut Request) -> AgentTools {
    let tools = sanitise_tools(request);
    start_and_end_with_user(&mut request.turns);
    pair_calls_with_results(&mut request.turns);
    tools
}

/// Gives `id` if every provider accepts it and it is not in `used`, or else a new id that holds
/// `infix`. Either is added to `used`.
pub fn unused_id(id: &str, used: &mut HashSet<String>, infix: &str) -> String {
    let is_acceptable = (1..=MAX_ID_LEN).contains(&id.len()) && id.chars().all(is_plain);
    if is_acceptable && used.insert(id.to_owned()) {
        return id.to_owned();
    }
    (used.len()..)
        .map(|number| format!("call_{infix}{number}"))
        .find(|candidate| used.insert(candidate.clone()))
        .unwrap_or_default()
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-".contains(c)
}

fn plain_name(name: &str) -> String {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && name.len() <= MAX_NAME_LEN && name.chars().all(is_plain) {
        return name.into();
    }
    let prefix = if starts_well { "" } else { "_" };
    let stem: String =
        name.chars().map(|c| if is_plain(c) { c } else { '_' }).take(MAX_NAME_LEN - 10).collect();
    // The checksum keeps two names apart that differ only in what was replaced or cut.
    format!("{prefix}{stem}_{:08x}", crc32fast::hash(name.as_bytes()))
}

fn sanitise_tools(request: &mut Request) -> AgentTools {
    if request.tools.iter().any(|tool| schema::has_alternatives(&tool.schema)) {
        request.lose("the alternatives at the top of a tool's schema");
    }
    let mut agent_tools = AgentTools::new();
    request.tools.retain_mut(|tool| {
        let name = std::mem::take(&mut tool.name);
        tool.name = plain_name(&name);
        tool.schema =
            if tool.is_free_form { free_form_schema() } else { schema::as_object(&tool.schema) };
        let agent_tool = AgentTool { name, is_free_form: tool.is_free_form };
        // A tool that is declared twice is offered once.
        agent_tools.insert(tool.name.clone(), agent_tool).is_none()
    });
    if request.tools.is_empty() {
        request.tool_choice = ToolChoice::Auto;
        request.is_one_call_at_most = false;
    } else if let ToolChoice::Named(name) = &mut request.tool_choice {
        *name = plain_name(name);
    }
    agent_tools
}

fn free_form_schema() -> Value {
    json!({
        "type": "object",
        "required": [FREE_FORM_PARAMETER],
        "properties": {
            FREE_FORM_PARAMETER: {
                "type": "string",
                "description": "The tool's whole input, as plain text.",
            },
        },
    })
}

fn start_and_end_with_user(turns: &mut Vec<Turn>) {
    if turns.first().is_none_or(Turn::is_model) {
        turns.insert(0, Turn::new(Speaker::User, vec![Part::Text("Begin.".into())]));
    }
    if let Some(last) = turns.last()
        && last.is_model()
    {
        // After calls, the new turn gets their results when calls are paired.
        let has_calls = last.calls().next().is_some();
        let parts = if has_calls { Vec::new() } else { vec![Part::Text("Go on.".into())] };
        turns.push(Turn::new(Speaker::User, parts));
    }
}

fn pair_calls_with_results(turns: &mut [Turn]) {
    let mut used_ids = HashSet::new();
    let mut open_calls = Vec::new();
    for turn in turns {
        if turn.is_model() {
            for part in &mut turn.parts {
                if let Part::Call(call) = part {
                    open_calls.push(sanitise_call(call, &mut used_ids));
                }
            }
        } else {
            let parts = std::mem::take(&mut turn.parts);
            turn.parts = with_results_first(std::mem::take(&mut open_calls), parts);
        }
    }
}

fn sanitise_call(call: &mut ToolCall, used_ids: &mut HashSet<String>) -> OpenCall {
    let sanitised_id = unused_id(&call.id, used_ids, "");
    let agents_id = std::mem::replace(&mut call.id, sanitised_id.clone());
    call.name = plain_name(&call.name);
    call.input = match call.input.take() {
        Value::Null => json!({}),
        object @ Value::Object(_) => object,
        other => json!({FREE_FORM_PARAMETER: other}),
    };
    OpenCall { agents_id, sanitised_id, tool_name: call.name.clone() }
}

/// One result for each call, in order, and then the other parts. A missing result is made up, and
/// a result with no call becomes text.
fn with_results_first(calls: Vec<OpenCall>, mut parts: Vec<Part>) -> Vec<Part> {
    let mut ordered = Vec::new();
    for call in calls {
        let position = parts.iter().position(
            |part| matches!(part, Part::Result(result) if result.call_id == call.agents_id),
        );
        let (content, is_error) = match position.map(|position| parts.remove(position)) {
            Some(Part::Result(result)) => (result.parts, result.is_error),
            _ => (vec![Part::Text("This call has no result.".into())], true),
        };
        ordered.push(Part::Result(ToolResult {
            call_id: call.sanitised_id,
            tool_name: call.tool_name,
            parts: content,
            is_error,
        }));
    }
    ordered.extend(parts.into_iter().map(|part| match part {
        Part::Result(orphan) => {
            Part::Text(format!("The result of an earlier tool call:\n{}", orphan.text()))
        }
        other => other,
    }));
    ordered
}
