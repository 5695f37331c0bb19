//! An answer on its way back. Text passes as it arrives, and a tool call once it is whole.

mod reading;
mod writing;

use std::collections::HashSet;

use runpen_dialect::{Dialect, Events, ToolCall};
use serde_json::{Value, json};

use self::reading::Reader;
use self::writing::Writer;
use crate::Memory;
use crate::ask::Ask;
use crate::tidy::{FREE_FORM, Names, fresh_id};

/// How the agent wants its answer.
pub(crate) struct Wish {
    pub dialect: Dialect,
    pub is_streamed: bool,
    /// As a Google login's service sends it.
    pub is_enveloped: bool,
    pub is_summary: bool,
    pub id: String,
    pub model: String,
}

enum Piece {
    Text(String),
    Call(ToolCall),
    /// The model is at work on something that does not pass yet, or ever.
    Beat,
}

#[derive(Clone, Copy, PartialEq)]
enum Stop {
    Done,
    Length,
    Refusal,
}

pub struct Reply {
    events: Events,
    reader: Reader,
    writer: Writer,
    /// All that has come, while none of it is an event: a server may not stream after all.
    unstreamed: Option<Vec<u8>>,
    names: Names,
    used_ids: HashSet<String>,
    memory: Memory,
    turn: usize,
    key: Option<String>,
}

impl Reply {
    pub(crate) fn new(from: Dialect, wish: Wish, ask: &Ask, names: Names, memory: Memory) -> Self {
        Self {
            events: Events::default(),
            reader: Reader::new(from),
            writer: Writer::new(wish),
            unstreamed: Some(Vec::new()),
            names,
            used_ids: ask.turns.iter().flat_map(|it| it.calls()).map(|it| it.id.clone()).collect(),
            memory,
            turn: ask.turns.iter().filter(|it| it.is_model).count(),
            key: None,
        }
    }

    pub fn is_streamed(&self) -> bool {
        self.writer.wish.is_streamed
    }

    /// Takes the provider's next bytes, and gives what the agent can have by now.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.unstreamed.iter_mut().for_each(|it| it.extend_from_slice(bytes));
        for event in self.events.push(bytes) {
            self.unstreamed = None;
            let pieces = self.reader.read(&event);
            self.pass(pieces);
        }
        self.writer.take()
    }

    /// Gives the rest, and whether the answer is an error.
    pub fn finish(mut self) -> (String, bool) {
        let mut text = self.push(b"\n\n");
        let pieces = self.reader.finish(self.unstreamed.as_deref());
        self.pass(pieces);
        let Reader { stop, usage, error, reasoning, .. } = self.reader;
        self.memory.all().extend(self.key.map(|key| (key, reasoning)));
        let ending = match (error, stop) {
            (None, Some(stop)) => Ok(stop),
            (error, _) => Err(error.unwrap_or("the provider's answer was cut off".into())),
        };
        let is_error = ending.is_err();
        text += &self.writer.finish(ending, usage);
        (text, is_error)
    }

    fn pass(&mut self, pieces: Vec<Piece>) {
        for piece in pieces {
            let piece = match piece {
                Piece::Call(call) => Piece::Call(self.for_agent(call)),
                other => other,
            };
            self.writer.write(piece);
        }
    }

    fn for_agent(&mut self, ToolCall { id, name, input }: ToolCall) -> ToolCall {
        self.key.get_or_insert_with(|| Memory::key(self.turn, &name, &input));
        let (name, is_free_form) = self.names.get(&name).cloned().unwrap_or((name, false));
        let input = match input {
            input if is_free_form => {
                input[FREE_FORM].as_str().or(input.as_str()).unwrap_or_default().into()
            }
            Value::Null => json!({}),
            object @ Value::Object(_) => object,
            // The agent will tell the model that these are not the tool's parameters.
            broken => json!({"invalid_json": broken}),
        };
        ToolCall {
            id: fresh_id(&id, &mut self.used_ids, &format!("{}_", self.writer.wish.id)),
            name,
            input,
        }
    }
}
