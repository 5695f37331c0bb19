//! The results of all of a run's tool calls, without parsing every request.

use std::collections::HashMap;

use crate::exchange::{CallPosition, Exchange};
use crate::timeline::Timeline;

impl Timeline {
    /// What the model was told of each call for which `is_wanted` holds.
    pub fn tool_results(
        &self,
        is_wanted: impl Fn(CallPosition) -> bool,
    ) -> HashMap<CallPosition, String> {
        let calls = self.exchanges.iter().flat_map(|exchange| {
            exchange.calls().map(move |(position, call)| (exchange, position, &*call.id))
        });
        let wanted: Vec<_> =
            calls.clone().filter(|(_, position, _)| is_wanted(*position)).collect();
        if wanted.is_empty() {
            return HashMap::new();
        }
        let mut uses_of_id = HashMap::<_, usize>::new();
        for (_, _, id) in calls {
            *uses_of_id.entry(id).or_default() += 1;
        }
        let mut by_id = HashMap::new();
        for exchange in self.fullest_requests() {
            let messages = self.conversation(exchange).unwrap_or_default().messages;
            for result in messages.into_iter().flat_map(|message| message.results) {
                by_id.entry(result.call_id).or_insert(result.text);
            }
        }
        let result_of = |(exchange, position, id): (&Exchange, CallPosition, &str)| {
            let known = by_id.remove(id).filter(|_| uses_of_id[id] == 1);
            Some((position, known.or_else(|| Some(self.result_of(exchange, id)?.text))?))
        };
        wanted.into_iter().filter_map(result_of).collect()
    }

    /// A request repeats the history before it, until the agent shortens that. So these are the last
    /// requests of each thread, and those that a shorter one follows, oldest first.
    fn fullest_requests(&self) -> Vec<&Exchange> {
        let mut fullest = Vec::new();
        let mut next_lens = HashMap::new();
        for exchange in self.exchanges.iter().rev() {
            let len = self.record.body(exchange.request.body).map_or(0, |body| body.len());
            if next_lens.insert(&exchange.request.thread, len).is_none_or(|next| next < len) {
                fullest.push(exchange);
            }
        }
        fullest.reverse();
        fullest
    }
}
