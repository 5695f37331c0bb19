//! Names that the agent makes up anew in each run, and that the model sends back: a background
//! task's id, a file of spilled output.
//!
//! Invariant: the replayed agent sees only its own, and the replay's record has the recording's.

use regex::Regex;
use runpen_agents::{Agent, Rule};
use runpen_dialect::{Conversation, change_arguments};

/// A shorter one may also be any number, so it is changed only in tool calls.
const UNMISTAKABLE_LEN: usize = 8;

pub struct Handles {
    patterns: Vec<Regex>,
    /// The recorded one and the replay's, longest first, and whether an answer has had it.
    pairs: Vec<([String; 2], bool)>,
}

/// Each whole word that is the first of a pair becomes the second.
fn swapped<'a>(text: &str, pairs: impl Iterator<Item = [&'a String; 2]>) -> String {
    let is_word = |c: char| c.is_alphanumeric();
    pairs.fold(text.to_owned(), |text, [from, to]| {
        let is_whole = |(at, _): &(usize, &str)| {
            !text[..*at].ends_with(is_word) && !text[at + from.len()..].starts_with(is_word)
        };
        let places: Vec<_> =
            text.rmatch_indices(&**from).filter(is_whole).map(|(at, _)| at).collect();
        places
            .into_iter()
            .fold(text.clone(), |text, at| [&text[..at], to, &text[at + from.len()..]].concat())
    })
}

impl Handles {
    pub fn of(agent: &dyn Agent) -> Self {
        let pattern = |it: runpen_agents::Normaliser| {
            if let Rule::Handle(pattern) = it.rule { Regex::new(pattern).ok() } else { None }
        };
        Self {
            patterns: agent.normalisers().into_iter().filter_map(pattern).collect(),
            pairs: Vec::new(),
        }
    }

    /// Those in what is new in a request, each with the call whose result has it.
    fn found_in<'a>(&self, conversation: &'a Conversation) -> Vec<((&'a str, usize), &'a str)> {
        let mut found = Vec::new();
        for message in conversation.news() {
            let results = message.results.iter().map(|it| (&*it.call_id, &it.text));
            for (call, text) in results.chain(message.texts.iter().map(|it| ("", it))) {
                for (kind, pattern) in self.patterns.iter().enumerate() {
                    found.extend(
                        pattern
                            .captures_iter(text)
                            .filter_map(|it| Some(((call, kind), it.get(2)?.as_str()))),
                    );
                }
            }
        }
        found
    }

    pub fn learn(&mut self, asked: &Conversation, recorded: impl FnOnce() -> Conversation) {
        let new = self.found_in(asked);
        let recorded = if new.is_empty() { return } else { recorded() };
        let mut old = self.found_in(&recorded);
        for (place, new) in new {
            let Some((_, old)) =
                old.iter().position(|(it, _)| *it == place).map(|at| old.remove(at))
            else {
                continue;
            };
            if old != new && self.pairs.iter().all(|([known, _], _)| known != old) {
                self.pairs.push(([old.into(), new.into()], false));
            }
        }
        self.pairs.sort_by_key(|([old, _], _)| std::cmp::Reverse(old.len()));
    }

    /// `calls` is the text of the answer's tool calls.
    pub fn for_agent(&mut self, answer: Vec<u8>, calls: &str) -> Vec<u8> {
        let mut is_needed = false;
        for ([old, new], is_used) in &mut self.pairs {
            if swapped(calls, [[&*old, new]].into_iter()) != calls {
                (*is_used, is_needed) = (true, true);
            }
        }
        let change =
            |text: &str| swapped(text, self.pairs.iter().map(|([old, new], _)| [old, new]));
        if is_needed { change_arguments(&answer, &change) } else { answer }
    }

    fn back(&self) -> impl Iterator<Item = [&String; 2]> {
        self.pairs.iter().filter(|(_, is_used)| *is_used).map(|([old, new], _)| [new, old])
    }

    pub fn text_as_recorded(&self, text: &str) -> String {
        swapped(text, self.back())
    }

    /// `None` if it is as it was.
    pub fn request_as_recorded(&self, body: &[u8]) -> Option<Vec<u8>> {
        self.back().next()?;
        let body = change_arguments(body, &|text| self.text_as_recorded(text));
        Some(
            swapped(
                &String::from_utf8_lossy(&body),
                self.back().filter(|[new, _]| new.len() >= UNMISTAKABLE_LEN),
            )
            .into(),
        )
    }
}
