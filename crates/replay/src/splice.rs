//! Puts a recorded history in place of a fresh agent's opening, in each request that still has that.
//!
//! Invariant: the opening is known by its content and its place, both learnt from the first request.
//! Once a compaction has replaced it, the summary holds the history, and nothing is put in.

use runpen_agents::{AUXILIARY_THREAD, SUBAGENT_THREAD};
use runpen_dialect::{Conversation, Dialect, Role};
use serde_json::{Value, json};

/// How Codex starts the summary that it puts after the prompts that it keeps.
const SUMMARY: &str = "Another language model started to solve this problem";
/// OpenCode flattens a history in these terms before it has it summarised.
const FLAT_PROMPT: &str = "[User]: ";
const MAX_FLAT_RESULT_CHARS: usize = 2000;

pub struct Splicer {
    dialect: Dialect,
    /// From its first item that is not the system's.
    history: Vec<Value>,
    conversation: Conversation,
    /// The prompt that the agent was started with, if that is none of the user's.
    marker: Option<String>,
    opening: Option<Opening>,
}

struct Opening {
    prompt: String,
    /// The prompt's item among those that are not the system's, and its block in that.
    place: [usize; 2],
    /// How many such items follow it, how many blocks the last has, and how many of the system's follow that.
    later: usize,
    last_blocks: usize,
    closing: usize,
}

/// Where a request has its history.
fn list(body: &mut Value) -> Option<&mut Vec<Value>> {
    let body = if body["request"].is_object() { &mut body["request"] } else { body };
    let key = ["messages", "input", "contents"].into_iter().find(|it| body.get(it).is_some())?;
    if body[key].is_string() {
        body[key] = json!([{"role": "user", "content": body[key]}]);
    }
    body[key].as_array_mut()
}

fn is_systems(item: &Value) -> bool {
    matches!(item["role"].as_str(), Some("system" | "developer"))
        || item["type"] == "additional_tools"
}

fn is_models(item: &Value) -> bool {
    matches!(item["role"].as_str(), Some("assistant" | "model"))
        || item["type"].as_str().is_some_and(|it| it.ends_with("_call"))
}

fn blocks_key(item: &Value) -> &'static str {
    if item.get("parts").is_some() { "parts" } else { "content" }
}

fn blocks(item: &Value) -> Vec<Value> {
    match &item[blocks_key(item)] {
        Value::String(text) => vec![json!({"type": "text", "text": text})],
        other => other.as_array().cloned().unwrap_or_default(),
    }
}

fn text_of(block: &Value) -> &str {
    block["text"].as_str().unwrap_or_default().trim()
}

fn is_prompt(text: &str) -> bool {
    !(text.is_empty() || runpen_agents::is_agents_note(text))
}

fn replace_in_texts(value: &mut Value, old: &str, new: &str) {
    match value {
        Value::String(text) if text.contains(old) => *text = text.replace(old, new),
        Value::Array(items) => items.iter_mut().for_each(|it| replace_in_texts(it, old, new)),
        Value::Object(fields) => fields.values_mut().for_each(|it| replace_in_texts(it, old, new)),
        _ => {}
    }
}

fn drop_cache_marks(item: &mut Value) {
    if let Some(fields) = item.as_object_mut() {
        fields.shift_remove("cache_control");
        let inner =
            fields.iter_mut().filter(|(key, _)| matches!(key.as_str(), "content" | "tool_calls"));
        inner.filter_map(|(_, it)| it.as_array_mut()).flatten().for_each(drop_cache_marks);
    }
}

/// Adds the user's `prompt` to a recorded request.
pub fn add_prompt(dialect: Dialect, request: &mut Value, prompt: &str) {
    let Some(items) = list(request) else { return };
    let last = items.iter_mut().rfind(|it| !is_systems(it)).filter(|it| it["role"] == "user");
    match (dialect, last) {
        // Its system messages must come between the user's and the model's.
        (Dialect::Messages, Some(last)) => last["content"] = blocks(last).into_iter().chain([json!({"type": "text", "text": prompt})]).collect(),
        (Dialect::Gemini, _) => items.push(json!({"role": "user", "parts": [{"text": prompt}]})),
        (Dialect::Responses, _) => items.push(json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": prompt}]})),
        _ => items.push(json!({"role": "user", "content": prompt})),
    }
}

/// Only some of Anthropic's models take system messages in the history. All take them as notes.
pub fn system_messages_to_notes(request: &mut Value) {
    for item in list(request).into_iter().flatten().filter(|it| is_systems(it)) {
        let text = Vec::from_iter(blocks(item).iter().map(text_of)).join("\n");
        *item = json!({"role": "user", "content": [{"type": "text", "text": format!("<system-reminder>\n{text}\n</system-reminder>")}]});
    }
}

impl Opening {
    /// The last `hidden` items that are not the system's came after the prompt.
    fn of(items: &[Value], hidden: usize) -> Option<Self> {
        let own: Vec<_> = items.iter().filter(|it| !is_systems(it)).collect();
        let item = own.len().checked_sub(1 + hidden)?;
        let all = blocks(own[item]);
        let block =
            all.iter().rposition(|it| is_prompt(text_of(it))).or(all.len().checked_sub(1))?;
        Some(Self {
            prompt: text_of(&all[block]).into(),
            place: [item, block],
            later: hidden,
            last_blocks: blocks(own.last()?).len(),
            closing: items.iter().rev().take_while(|it| is_systems(it)).count(),
        })
    }

    /// What follows the opening, if `items` have it.
    fn rest_of(&self, items: &[Value]) -> Option<Vec<Value>> {
        let own: Vec<_> = (0..items.len()).filter(|it| !is_systems(&items[*it])).collect();
        let prompt_in = |at: usize| {
            blocks(&items[*own.get(at)?])
                .iter()
                .take(self.place[1] + 1)
                .position(|it| text_of(it) == self.prompt)
        };
        let (item, block) = (0..=self.place[0]).rev().find_map(|at| Some((at, prompt_in(at)?)))?;
        let (last, taken) = match own.get(item + self.later).filter(|_| self.later > 0) {
            Some(last) => (*last, self.last_blocks),
            None if self.later == 0 => {
                (own[item], (block + self.last_blocks).saturating_sub(self.place[1]))
            }
            None => (own[item], block + 1),
        };
        // An agent may add to the last message, as when it asks for a summary.
        let added: Vec<_> = blocks(&items[last]).into_iter().skip(taken).collect();
        let added =
            (!added.is_empty()).then(|| json!({"role": "user", blocks_key(&items[last]): added}));
        let closing =
            items[last + 1..].iter().take(self.closing).take_while(|it| is_systems(it)).count();
        Some(added.into_iter().chain(items[last + 1 + closing..].iter().cloned()).collect())
    }
}

impl Splicer {
    pub fn new(dialect: Dialect, mut request: Value, marker: Option<String>) -> Self {
        let conversation = dialect.read_request(&request);
        let history = list(&mut request).map(std::mem::take).unwrap_or_default();
        Self {
            dialect,
            history: history.into_iter().skip_while(is_systems).collect(),
            conversation,
            marker,
            opening: None,
        }
    }

    /// Call it with the main thread's first request. `hidden` messages at its end are runpen's own.
    pub fn learn_opening(
        &mut self,
        dialect: Dialect,
        body: &mut Value,
        hidden: usize,
    ) -> Result<(), &'static str> {
        if dialect != self.dialect {
            return Err("the agent did not start with the provider that it had at that step");
        }
        self.opening = list(body).and_then(|items| Opening::of(items, hidden));
        self.opening.as_ref().map(|_| ()).ok_or("the agent's first request has no prompt")
    }

    pub fn has_opening(&self) -> bool {
        self.opening.is_some()
    }

    /// `thread` is the kind that the agent says this request is of.
    pub fn splice(&self, thread: &str, body: &mut Value) {
        if let Some(opening) = &self.opening
            && list(body).and_then(|items| self.put_in(opening, thread, items)).is_none()
        {
            let flat = format!("{FLAT_PROMPT}{}", opening.prompt);
            replace_in_texts(body, &flat, &self.flattened());
        }
        // A title is made from it, and Codex keeps it through a compaction.
        if let Some(marker) = &self.marker {
            let said = self
                .conversation
                .messages
                .iter()
                .filter(|it| it.role == Role::User)
                .flat_map(|it| &it.texts);
            let prompts: Vec<_> = said.map(|it| it.trim()).filter(|it| is_prompt(it)).collect();
            replace_in_texts(body, marker, &prompts.join("\n\n"));
        }
    }

    fn put_in(&self, opening: &Opening, thread: &str, items: &mut Vec<Value>) -> Option<()> {
        let rest = opening.rest_of(items)?;
        let is_summary = |it: &Value| {
            it["type"] == "compaction"
                || blocks(it).iter().any(|it| text_of(it).starts_with(SUMMARY))
        };
        let continues = match thread {
            // One of Codex's starts from its parent's history. Others start anew.
            SUBAGENT_THREAD => rest.iter().any(|it| it["type"] == "agent_message"),
            AUXILIARY_THREAD => rest.iter().any(is_models),
            _ => true,
        };
        if !continues || rest.iter().take_while(|it| !is_models(it)).any(is_summary) {
            return None;
        }
        let mut history = self.history.clone();
        if !rest.is_empty() {
            history.iter_mut().for_each(drop_cache_marks);
        }
        items.truncate(items.iter().take_while(|it| is_systems(it)).count());
        items.extend(history.into_iter().chain(rest));
        Some(())
    }

    fn flattened(&self) -> String {
        let mut lines = Vec::new();
        for message in self.conversation.messages.iter().filter(|it| it.role != Role::System) {
            let start = |text: &str| String::from_iter(text.chars().take(MAX_FLAT_RESULT_CHARS));
            let speaker = if message.role == Role::User { FLAT_PROMPT } else { "[Assistant]: " };
            lines.extend(
                message.results.iter().map(|it| format!("[Tool result]: {}", start(&it.text))),
            );
            lines.extend(message.texts.iter().map(|it| format!("{speaker}{it}")));
            lines.extend(
                message
                    .calls
                    .iter()
                    .map(|it| format!("[Assistant tool call]: {}({})", it.name, it.input)),
            );
        }
        lines.join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a message, with its role's initial before it.
    fn request(words: &str) -> Value {
        let message = |word: &str| {
            let role = ["user", "assistant", "system"].into_iter().find(|it| it[..1] == word[..1]);
            json!({"role": role, "content": Vec::from_iter(word[2..].split('+').map(|it| json!({"type": "text", "text": it})))})
        };
        json!({"messages": Vec::from_iter(words.split(' ').map(message))})
    }

    #[test]
    fn only_a_request_that_goes_on_from_the_opening_gets_the_history() {
        let mut splicer = Splicer::new(
            Dialect::Messages,
            request("s:old u:task a:one u:more"),
            Some("MARK".into()),
        );
        splicer
            .learn_opening(Dialect::Messages, &mut request("s:new u:<note>+MARK s:tools"), 0)
            .unwrap();
        for (thread, sent, expected) in [
            ("main", "s:new u:<note>+MARK s:tools", "s:new u:task a:one u:more"),
            (
                "main",
                "u:<note>+MARK s:tools a:two u:MARKS",
                "u:task a:one u:more a:two u:task\n\nmoreS",
            ),
            ("compaction", "u:<note>+MARK+summarise", "u:task a:one u:more u:summarise"),
            ("main", "u:summary u:MARK a:two", "u:summary u:task\n\nmore a:two"),
            ("auxiliary", "u:MARK", "u:task\n\nmore"),
            ("subagent", "u:MARK a:own", "u:task\n\nmore a:own"),
        ] {
            let mut body = request(sent);
            splicer.splice(thread, &mut body);
            assert_eq!(body, request(expected), "{sent}");
        }
    }
}
