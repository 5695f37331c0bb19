//! Finds the recorded answer to a request, by its thread and its place in the conversation.
//!
//! A place is the model's own turns so far. Those turns came from the recording, so they are the
//! same in a replay whatever else drifts. Several requests share a place when conversations begin,
//! or when a request is retried. They are told apart by equality, never by similarity.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use runpen_dialect::Dialect;
use runpen_store::Hash;
use runpen_timeline::{Exchange, Timeline};
use serde_json::{Value, json};

use crate::normalise::Normalisers;

/// Hands out the exchanges of a recording, each to the request of a replay that it answers.
pub struct Matcher {
    recorded: Arc<Timeline>,
    normalisers: Normalisers,
    /// For each place, the indexes of the exchanges not yet used, in recorded order.
    unused: HashMap<Hash, Vec<usize>>,
}

fn place_of(thread: &str, dialect: Dialect, body: &[u8]) -> Hash {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let conversation = dialect.read_request(&body);
    let turns = conversation.answers().map(|turn| match &turn.calls[..] {
        [] => json!(turn.texts),
        calls => calls.iter().map(|call| json!([call.id, call.name])).collect(),
    });
    let place = json!([thread, dialect, body["previous_response_id"], turns.collect::<Vec<_>>()]);
    Hash::of(place.to_string().as_bytes())
}

impl Matcher {
    pub fn new(recorded: Arc<Timeline>) -> io::Result<Self> {
        let mut unused: HashMap<_, Vec<_>> = HashMap::new();
        for (index, Exchange { request, .. }) in recorded.exchanges.iter().enumerate() {
            let body = recorded.record.body(request.body)?;
            let place = place_of(&request.thread, request.dialect, &body);
            unused.entry(place).or_default().push(index);
        }
        Ok(Self { normalisers: Normalisers::of(recorded.agent), recorded, unused })
    }

    /// The index of the exchange that answers this request to `path`. Each exchange answers once.
    pub fn take(
        &mut self,
        thread: &str,
        dialect: Dialect,
        path: &str,
        body: &[u8],
    ) -> Option<usize> {
        let place = place_of(thread, dialect, body);
        let at_place = self.unused.get(&place)?;
        // A cloud has the model in the path, so calls that try several models differ only there.
        let has_path = |index: &usize| {
            let url = &self.recorded.exchanges[*index].request.url;
            url.split('?').next().is_some_and(|url| url.ends_with(path))
        };
        let at_path: Vec<_> = at_place.iter().copied().filter(has_path).collect();
        let candidates = if at_path.is_empty() { at_place } else { &at_path };
        let chosen = match &candidates[..] {
            [only] => *only,
            several => self.choose(several, dialect, body)?,
        };
        self.unused.get_mut(&place)?.retain(|index| *index != chosen);
        Some(chosen)
    }

    /// Chooses among exchanges at one place: an equal request, or else the earliest with the same
    /// prompt, or else the earliest.
    fn choose(&self, candidates: &[usize], dialect: Dialect, body: &[u8]) -> Option<usize> {
        let exchanges = &self.recorded.exchanges;
        let asked = self.normalisers.request(body);
        let prompt_of =
            |request: &Value| self.recorded.agent.prompt_in(&dialect.read_request(request));
        let prompt = prompt_of(&asked);
        let mut with_same_prompt = Vec::new();
        for &index in candidates {
            let recorded_body = self.recorded.record.body(exchanges[index].request.body).ok()?;
            let recorded = self.normalisers.request(&recorded_body);
            if recorded == asked {
                return Some(index);
            }
            if prompt_of(&recorded) == prompt {
                with_same_prompt.push(index);
            }
        }
        let closest = if with_same_prompt.is_empty() { candidates } else { &with_same_prompt };
        // Requests that followed one another have an order, which is part of their place. Between
        // requests that ran side by side, any choice would be a guess.
        match closest {
            [first, second, ..] if exchanges[*first].overlaps(&exchanges[*second]) => None,
            ordered => ordered.first().copied(),
        }
    }
}
