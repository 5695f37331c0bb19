//! Finds the recorded answer to a request, by its thread and its place in the conversation.
//!
//! A place is the model's own turns so far. Those came from the recording, so they are the same in
//! a replay whatever else drifts. Several requests share a place when conversations begin, or when
//! one is retried. They are told apart by equality, never by similarity.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use runpen_dialect::Dialect;
use runpen_store::Hash;
use runpen_timeline::{Exchange, Timeline};
use serde_json::{Value, json};

use crate::normalise::Normalisers;

pub struct Matcher {
    recorded: Arc<Timeline>,
    normalisers: Normalisers,
    /// Indexes of the exchanges not yet used, in recorded order.
    unused: HashMap<Hash, Vec<usize>>,
}

fn place(thread: &str, dialect: Dialect, body: &[u8]) -> Hash {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let conversation = dialect.read_request(&body);
    let turns = conversation.answers().map(|turn| match &turn.calls[..] {
        [] => json!(turn.texts),
        calls => calls.iter().map(|call| json!([call.id, call.name])).collect(),
    });
    Hash::of(
        json!([thread, dialect, body["previous_response_id"], turns.collect::<Vec<_>>()])
            .to_string()
            .as_bytes(),
    )
}

impl Matcher {
    pub fn new(recorded: Arc<Timeline>) -> io::Result<Self> {
        let mut unused: HashMap<_, Vec<_>> = HashMap::new();
        for (at, Exchange { request, .. }) in recorded.exchanges.iter().enumerate() {
            unused
                .entry(place(&request.thread, request.dialect, &recorded.run.body(request.body)?))
                .or_default()
                .push(at);
        }
        Ok(Self { normalisers: Normalisers::of(recorded.agent), recorded, unused })
    }

    /// The index of the exchange that answers this request. Each answers once.
    pub fn take(&mut self, thread: &str, dialect: Dialect, body: &[u8]) -> Option<usize> {
        let place = place(thread, dialect, body);
        let chosen = match &self.unused.get(&place)?[..] {
            [only] => *only,
            several => self.choose(several, dialect, body)?,
        };
        self.unused.get_mut(&place)?.retain(|at| *at != chosen);
        Some(chosen)
    }

    fn choose(&self, candidates: &[usize], dialect: Dialect, body: &[u8]) -> Option<usize> {
        let exchanges = &self.recorded.exchanges;
        let asked = self.normalisers.request(body);
        let prompt_of =
            |request: &Value| self.recorded.agent.prompt_in(&dialect.read_request(request));
        let (prompt, mut same_prompt) = (prompt_of(&asked), Vec::new());
        for &at in candidates {
            let recorded =
                self.normalisers.request(&self.recorded.run.body(exchanges[at].request.body).ok()?);
            if recorded == asked {
                return Some(at);
            }
            same_prompt.extend((prompt_of(&recorded) == prompt).then_some(at));
        }
        // Requests that followed one another have an order, which is part of their place. Between
        // those that ran side by side, any choice would be a guess.
        match if same_prompt.is_empty() { candidates } else { &same_prompt } {
            [first, second, ..] if exchanges[*first].overlaps(&exchanges[*second]) => None,
            ordered => ordered.first().copied(),
        }
    }
}
