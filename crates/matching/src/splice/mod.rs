//! Splicing: a fork's agent starts afresh, and each of its requests gets the recorded history in
//! place of the agent's own opening.
//!
//! Invariant: the opening is known by its content and its place, both learnt from the first
//! request. Once a compaction has replaced the opening, the summary holds the history, and nothing
//! is put in.

mod history;
mod opening;

use runpen_agents::{AUXILIARY_THREAD, SUBAGENT_THREAD};
use runpen_dialect::{Conversation, Dialect, Role};
use serde_json::Value;

pub use self::history::{add_prompt, system_messages_to_notes};
use self::history::{
    blocks, drop_cache_marks, history_in, is_from_model, is_from_system, is_prompt,
    replace_in_texts, trimmed_text,
};
use self::opening::Opening;

/// How Codex starts the summary that it puts after the prompts that it keeps.
const CODEX_SUMMARY_START: &str = "Another language model started to solve this problem";
/// OpenCode flattens a history into one text before it asks for a summary. This starts each prompt.
const FLAT_PROMPT_START: &str = "[User]: ";
const MAX_FLAT_RESULT_CHARS: usize = 2000;

/// Puts a recorded history into the requests of a fork.
pub struct Splicer {
    dialect: Dialect,
    /// The recorded history, from its first item that is not the system's.
    history: Vec<Value>,
    /// The same history in the dialects' common model.
    conversation: Conversation,
    /// The prompt that the agent was started with, if runpen made that prompt up.
    marker: Option<String>,
    opening: Option<Opening>,
}

impl Splicer {
    /// `request` is the recorded request that the fork goes on from.
    pub fn new(dialect: Dialect, mut request: Value, marker: Option<String>) -> Self {
        let conversation = dialect.read_request(&request);
        let history = history_in(&mut request).map(std::mem::take).unwrap_or_default();
        Self {
            dialect,
            history: history.into_iter().skip_while(is_from_system).collect(),
            conversation,
            marker,
            opening: None,
        }
    }

    /// Learns the opening from the main thread's first request. That request's last `hidden`
    /// messages came after the prompt, and are runpen's own doing.
    pub fn learn_opening(
        &mut self,
        dialect: Dialect,
        body: &mut Value,
        hidden: usize,
    ) -> Result<(), &'static str> {
        if dialect != self.dialect {
            return Err("the agent did not start with the provider that it had at that step");
        }
        self.opening = history_in(body).and_then(|items| Opening::learn(items, hidden));
        if self.has_opening() { Ok(()) } else { Err("the agent's first request has no prompt") }
    }

    pub fn has_opening(&self) -> bool {
        self.opening.is_some()
    }

    /// Puts the recorded history into a request. `thread` is the kind of thread that the request
    /// belongs to, according to the agent.
    pub fn splice(&self, thread: &str, body: &mut Value) {
        if let Some(opening) = &self.opening {
            let is_replaced =
                history_in(body).is_some_and(|items| self.replace_opening(opening, thread, items));
            if !is_replaced {
                let flat_opening = format!("{FLAT_PROMPT_START}{}", opening.prompt);
                replace_in_texts(body, &flat_opening, &self.flat_history());
            }
        }
        // Agents make a title from the marker, and Codex keeps it through a compaction.
        if let Some(marker) = &self.marker {
            replace_in_texts(body, marker, &self.recorded_prompts().join("\n\n"));
        }
    }

    /// Whether `items` went on from the opening, and so now go on from the recorded history.
    fn replace_opening(&self, opening: &Opening, thread: &str, items: &mut Vec<Value>) -> bool {
        let Some(rest) = opening.items_after(items) else { return false };
        let continues = match thread {
            // A sub-agent of Codex starts from its parent's history. Other sub-agents start anew.
            SUBAGENT_THREAD => rest.iter().any(|item| item["type"] == "agent_message"),
            AUXILIARY_THREAD => rest.iter().any(is_from_model),
            _ => true,
        };
        if !continues || rest.iter().take_while(|item| !is_from_model(item)).any(is_summary) {
            return false;
        }
        let mut history = self.history.clone();
        // Later items bring cache marks of their own, and a request may have only a few.
        if !rest.is_empty() {
            history.iter_mut().for_each(drop_cache_marks);
        }
        items.truncate(items.iter().take_while(|item| is_from_system(item)).count());
        items.extend(history);
        items.extend(rest);
        true
    }

    fn recorded_prompts(&self) -> Vec<&str> {
        let messages = self.conversation.messages.iter();
        messages
            .filter(|message| message.role == Role::User)
            .flat_map(|message| &message.texts)
            .map(|text| text.trim())
            .filter(|text| is_prompt(text))
            .collect()
    }

    /// The recorded history as OpenCode would have flattened it.
    fn flat_history(&self) -> String {
        let mut lines = Vec::new();
        for message in &self.conversation.messages {
            let speaker = match message.role {
                Role::System => continue,
                Role::User => FLAT_PROMPT_START,
                Role::Assistant => "[Assistant]: ",
            };
            for result in &message.results {
                let start: String = result.text.chars().take(MAX_FLAT_RESULT_CHARS).collect();
                lines.push(format!("[Tool result]: {start}"));
            }
            for text in &message.texts {
                lines.push(format!("{speaker}{text}"));
            }
            for call in &message.calls {
                lines.push(format!("[Assistant tool call]: {}({})", call.name, call.input));
            }
        }
        lines.join("\n")
    }
}

/// Whether an item is the summary that a compaction left.
fn is_summary(item: &Value) -> bool {
    item["type"] == "compaction"
        || blocks(item).iter().any(|block| trimmed_text(block).starts_with(CODEX_SUMMARY_START))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each word is a message: its role's initial, a colon, and its blocks joined by `+`.
    fn request(words: &str) -> Value {
        let message = |word: &str| {
            let role =
                ["user", "assistant", "system"].into_iter().find(|role| role[..1] == word[..1]);
            let blocks = word[2..].split('+').map(|text| json!({"type": "text", "text": text}));
            json!({"role": role, "content": Vec::from_iter(blocks)})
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
