//! Handles: names that the agent makes up anew in each run, and that the model sends back, such as
//! the id of a background task or the path of spilled output.
//!
//! Invariant: the replayed agent sees only its own handles, and the replay's record has those of
//! the recording.

use regex::Regex;
use runpen_agents::{Agent, NormaliserRule};
use runpen_dialect::{Conversation, change_arguments};

/// A shorter handle may also be any number, so it is changed only in tool calls.
const UNMISTAKABLE_LEN: usize = 8;

/// Translates between the recording's handles and the replay's.
pub struct Handles {
    /// The second group of each pattern captures a handle.
    patterns: Vec<Regex>,
    /// Sorted by the length of the recorded handle, longest first.
    pairs: Vec<Pair>,
}

/// Two handles for the same thing.
struct Pair {
    recorded: String,
    replayed: String,
    /// Whether an answer has had the recorded handle in a tool call.
    is_used: bool,
}

/// A handle in a request.
struct Mention<'a> {
    /// The call whose result has the handle, or empty if a plain text has it.
    call_id: &'a str,
    /// The index of the pattern that found the handle.
    pattern: usize,
    handle: &'a str,
}

impl Handles {
    pub fn of(agent: &dyn Agent) -> Self {
        let patterns =
            agent.profile().all_normalisers().into_iter().filter_map(|normaliser| match normaliser
                .rule
            {
                NormaliserRule::Handle(pattern) => Regex::new(pattern).ok(),
                _ => None,
            });
        Self { patterns: patterns.collect(), pairs: Vec::new() }
    }

    /// Pairs the handles in the replay's request, `asked`, with those in the `recorded` request.
    /// That is read only if `asked` has any.
    pub fn learn(&mut self, asked: &Conversation, recorded: impl FnOnce() -> Conversation) {
        let in_replay = self.mentions(asked);
        if in_replay.is_empty() {
            return;
        }
        let recorded = recorded();
        let mut in_recording = self.mentions(&recorded);
        for new in in_replay {
            let is_counterpart =
                |old: &Mention<'_>| old.call_id == new.call_id && old.pattern == new.pattern;
            let Some(position) = in_recording.iter().position(is_counterpart) else { continue };
            let old = in_recording.remove(position);
            let is_known = self.pairs.iter().any(|pair| pair.recorded == old.handle);
            if old.handle != new.handle && !is_known {
                self.pairs.push(Pair {
                    recorded: old.handle.into(),
                    replayed: new.handle.into(),
                    is_used: false,
                });
            }
        }
        self.pairs.sort_by_key(|pair| std::cmp::Reverse(pair.recorded.len()));
    }

    /// Puts the replay's handles into the tool calls of a recorded answer. `calls` is the text of
    /// those calls.
    pub fn answer_as_replayed(&mut self, answer: Vec<u8>, calls: &str) -> Vec<u8> {
        let mut has_handles = false;
        for pair in &mut self.pairs {
            if pair.to_replayed(calls) != calls {
                pair.is_used = true;
                has_handles = true;
            }
        }
        if !has_handles {
            return answer;
        }
        change_arguments(&answer, &|text| {
            self.pairs.iter().fold(text.to_owned(), |text, pair| pair.to_replayed(&text))
        })
    }

    /// Puts the recording's handles back into a text of the replay.
    pub fn text_as_recorded(&self, text: &str) -> String {
        self.used_pairs().fold(text.to_owned(), |text, pair| pair.to_recorded(&text))
    }

    /// Puts the recording's handles back into a request of the replay. Gives `None` if no handle
    /// has been exchanged so far.
    pub fn request_as_recorded(&self, body: &[u8]) -> Option<Vec<u8>> {
        self.used_pairs().next()?;
        let body = change_arguments(body, &|text| self.text_as_recorded(text));
        let mut text = String::from_utf8_lossy(&body).into_owned();
        for pair in self.used_pairs().filter(|pair| pair.replayed.len() >= UNMISTAKABLE_LEN) {
            text = pair.to_recorded(&text);
        }
        Some(text.into())
    }

    fn used_pairs(&self) -> impl Iterator<Item = &Pair> {
        self.pairs.iter().filter(|pair| pair.is_used)
    }

    /// The handles in the messages that follow the model's last turn.
    fn mentions<'a>(&self, conversation: &'a Conversation) -> Vec<Mention<'a>> {
        let mut mentions = Vec::new();
        for message in conversation.new_messages() {
            let results = message.results.iter().map(|result| (&*result.call_id, &result.text));
            let texts = message.texts.iter().map(|text| ("", text));
            for (call_id, text) in results.chain(texts) {
                for (pattern, regex) in self.patterns.iter().enumerate() {
                    for handle in regex.captures_iter(text).filter_map(|groups| groups.get(2)) {
                        mentions.push(Mention { call_id, pattern, handle: handle.as_str() });
                    }
                }
            }
        }
        mentions
    }
}

impl Pair {
    fn to_replayed(&self, text: &str) -> String {
        replace_word(text, &self.recorded, &self.replayed)
    }

    fn to_recorded(&self, text: &str) -> String {
        replace_word(text, &self.replayed, &self.recorded)
    }
}

/// Replaces `old` wherever it is a whole word.
fn replace_word(text: &str, old: &str, new: &str) -> String {
    let mut replaced = text.to_owned();
    // From the end, so that a replacement leaves the earlier offsets true.
    for (start, _) in text.rmatch_indices(old) {
        let end = start + old.len();
        let is_inside_word = text[..start].ends_with(char::is_alphanumeric)
            || text[end..].starts_with(char::is_alphanumeric);
        if !is_inside_word {
            replaced.replace_range(start..end, new);
        }
    }
    replaced
}
