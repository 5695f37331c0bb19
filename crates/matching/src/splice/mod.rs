//! Splicing: a fork's agent starts afresh, and each of its requests gets the recorded history in
//! place of the agent's own opening.
//!
//! Invariant: the opening is known by its content and its place, both learnt from the first request
//! of the forked conversation, which is found by its likeness to the recorded one. Once a compaction has replaced the opening, the summary holds the history, and nothing
//! is put in.

mod conversations;
mod history;
mod kept_history;
mod likeness;
mod notes;
mod opening;
mod outline;

use runpen_agents::{AUXILIARY_THREAD, MAIN_THREAD, SUBAGENT_THREAD};
use runpen_dialect::{Conversation, Dialect, Role};
use serde_json::Value;

pub use self::conversations::outlines_for;
pub use self::history::{add_answer, add_prompt, system_messages_to_notes};
use self::history::{
    blocks, drop_cache_marks, history_in, is_from_model, is_from_system, is_prompt,
    replace_in_texts, trimmed_text,
};
pub use self::kept_history::{continued_answer, is_kept_by_provider, restore_kept_history};
pub use self::notes::replace_file_text;
use self::opening::Opening;
use self::outline::Outline;
pub use self::outline::{Belonging, Outlines};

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
    /// `None` in the replay of a fork that was stored without any, which must go as it went then.
    outlines: Option<Outlines>,
    opening: Option<Opening>,
}

impl Splicer {
    /// `request` is the recorded request that the fork goes on from.
    pub fn new(dialect: Dialect, mut request: Value, marker: Option<String>) -> Self {
        let conversation = dialect.read_request(&request);
        let outlines = Outlines::stored_in(&request);
        let history = history_in(&mut request).map(std::mem::take).unwrap_or_default();
        Self {
            dialect,
            history: history.into_iter().skip_while(is_from_system).collect(),
            conversation,
            marker,
            outlines,
            opening: None,
        }
    }

    /// The recorded conversation that a request on the main thread starts.
    pub fn belonging(&self, dialect: Dialect, body: &Value) -> Belonging {
        match &self.outlines {
            Some(outlines) => outlines.belonging(&Outline::of(dialect, body)),
            None => Belonging::Forked,
        }
    }

    /// Learns the opening from the forked conversation's first request. That request's last `hidden`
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
        let opening = self.opening.as_mut().ok_or("the agent's first request has no prompt")?;
        opening.prompt_may_change = self.outlines.is_some();
        Ok(())
    }

    /// Gives the history the notes of `body`, the request from which the opening was learnt.
    pub fn renew_notes(&mut self, body: &mut Value) {
        if let Some(live) = history_in(body) {
            notes::renew_notes(live, &mut self.history);
        }
    }

    /// Adds the opening's own prompt to the history, which makes that the conversation's next turn. `body`
    /// is the request from which the opening was learnt.
    pub fn add_openings_prompt(&mut self, body: &mut Value) {
        let items = history_in(body).map_or(&[][..], |items| items);
        if let Some(prompt) =
            self.opening.as_ref().and_then(|opening| opening.prompt_item_in(items))
        {
            self.history.iter_mut().for_each(drop_cache_marks);
            self.history.push(prompt.clone());
            let turn = self.dialect.read_request(body).messages.into_iter();
            let mut turn =
                turn.filter(|message| message.role == Role::User && !message.texts.is_empty());
            self.conversation.messages.extend(turn.next_back());
        }
    }

    pub fn has_opening(&self) -> bool {
        self.opening.is_some()
    }

    /// Puts the recorded history into a request. `thread` is the kind of thread that the request
    /// belongs to, according to the agent.
    pub fn splice(&self, thread: &str, body: &mut Value) {
        if let Some(opening) = &self.opening
            && !(thread == MAIN_THREAD && self.is_other_conversation(opening, body))
        {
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

    /// Whether a request has the opening's prompt, and yet is of another conversation, as when a
    /// title is made from that prompt.
    fn is_other_conversation(&self, opening: &Opening, body: &Value) -> bool {
        let Some(outlines) = &self.outlines else { return false };
        let mut start = body.clone();
        let Some(items) = history_in(&mut start) else { return false };
        let Some(rest) = opening.items_after(items) else { return false };
        // The first of `rest` may be a part of the opening's last item.
        let after_prompt = rest.iter().skip_while(|item| !is_from_model(item)).count();
        items.truncate(items.len() - after_prompt);
        !outlines.goes_on(Outline::of(self.dialect, &start), after_prompt > 0)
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
mod tests;
