//! Finds where each conversation of a recorded run starts.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::iter::successors;

use runpen_dialect::{Answer, Conversation, Dialect, Message};
use runpen_timeline::{Exchange, Timeline};
use serde_json::Value;

use super::history::is_prompt;
use super::kept_history::continued_answer;
use super::likeness::Words;
use super::outline::{Outline, Outlines};

/// How many exchanges on either side of the forked conversation's start are searched for others.
const SEARCHED_EXCHANGES: usize = 48;
/// How many exchanges with the same answer are compared with a request that holds that answer.
const MAX_CANDIDATES: usize = 8;
/// A shorter answer is not taken for a summary.
const MIN_SUMMARY_WORDS: usize = 3;
/// The part of a summary's words that the request after a compaction must have.
const MIN_SUMMARY_SHARE: f64 = 0.6;

/// One model call of the recorded run.
pub struct RecordedCall<'a> {
    pub dialect: Dialect,
    /// Whether the call is a step, and so not on a side thread.
    pub is_step: bool,
    pub answer: &'a Answer,
    /// Reads the request. Most are never needed.
    pub read_request: Box<dyn Fn() -> Value + 'a>,
}

struct ReadRequest {
    conversation: Conversation,
    outline: Outline,
    /// Whether the request goes on from a history that its provider keeps.
    is_continuation: bool,
}

pub struct Conversations<'a> {
    calls: Vec<RecordedCall<'a>>,
    requests: Vec<OnceCell<ReadRequest>>,
    /// Whether the agent is known never to leave a conversation in the middle, but to compact it.
    finishes_conversations: bool,
}

/// The outlines for a fork that goes on from `exchange` of `parent`. `history` is that exchange's
/// whole request, and `parents_history` is the parent's own, if the parent is a fork too.
pub fn outlines_for(
    parent: &Timeline,
    exchange: &Exchange,
    history: &Value,
    parents_history: Option<&Value>,
) -> Outlines {
    let number = exchange.request.exchange;
    let calls = parent.exchanges.iter().map(|recorded| RecordedCall {
        dialect: recorded.request.dialect,
        is_step: recorded.request.step.is_some(),
        answer: &recorded.answer,
        read_request: Box::new(move || {
            if recorded.request.exchange == number {
                return history.clone();
            }
            let body = parent.record.body(recorded.request.body).unwrap_or_default();
            serde_json::from_slice(&body).unwrap_or_default()
        }),
    });
    let conversations = Conversations::new(calls.collect(), parent.agent.is_known());
    let index = parent.exchanges.iter().position(|other| other.request.exchange == number);
    let outlines = conversations.outlines(index.unwrap_or_default());
    // A parent that is a fork recorded its first request with a history put in, which is not what
    // its agent sends.
    let is_spliced = |history: &&Value| {
        let spliced = Outline::of(exchange.request.dialect, history).user_text();
        outlines.forked.as_ref().is_some_and(|forked| forked.user_text() == spliced)
    };
    match parents_history.filter(is_spliced) {
        Some(history) => Outlines::stored_in(history).unwrap_or_default(),
        // A known agent's prompt may have notes that change much, and its side threads are known.
        None if parent.agent.is_known() && outlines.others.is_empty() => Outlines::default(),
        None => outlines,
    }
}

impl<'a> Conversations<'a> {
    pub fn new(calls: Vec<RecordedCall<'a>>, finishes_conversations: bool) -> Self {
        let requests = calls.iter().map(|_| OnceCell::new()).collect();
        Self { calls, requests, finishes_conversations }
    }

    /// The outlines for a fork that goes on from the call at `index`.
    pub fn outlines(&self, index: usize) -> Outlines {
        let start = self.start_of(index);
        let forked = &self.request(start).outline;
        let end = self.calls.len().min(start + SEARCHED_EXCHANGES);
        let nearby = self.steps_in(start.saturating_sub(SEARCHED_EXCHANGES)..end);
        let mut starts: BTreeSet<_> =
            nearby.filter(|other| self.earlier_call(*other).is_none()).collect();
        // Long conversations are passed in one jump each.
        let start_before =
            |later: &usize| Some(self.start_of(self.steps_in(0..*later).next_back()?));
        starts.extend(successors(Some(start), start_before).take(SEARCHED_EXCHANGES));
        let mut others = Vec::new();
        for request in starts.into_iter().map(|other| self.request(other)) {
            let is_new = request.outline != *forked && !others.contains(&request.outline);
            if is_new && !request.is_continuation {
                others.push(request.outline.clone());
            }
        }
        Outlines { forked: Some(forked.clone()), others }
    }

    /// The first call of the conversation that the call at `index` belongs to.
    fn start_of(&self, index: usize) -> usize {
        successors(Some(index), |index| self.earlier_call(*index)).last().unwrap_or(index)
    }

    fn request(&self, index: usize) -> &ReadRequest {
        self.requests[index].get_or_init(|| {
            let RecordedCall { dialect, read_request, .. } = &self.calls[index];
            let body = read_request();
            ReadRequest {
                conversation: dialect.read_request(&body),
                outline: Outline::of(*dialect, &body),
                is_continuation: continued_answer(&body).is_some(),
            }
        })
    }

    fn steps_in(&self, range: std::ops::Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
        range.filter(|index| self.calls[*index].is_step)
    }

    /// An earlier call of the same conversation, unless the call at `index` starts it.
    fn earlier_call(&self, index: usize) -> Option<usize> {
        let ReadRequest { conversation, outline, .. } = self.request(index);
        let by_answer = conversation.answers().find_map(|turn| {
            let candidates = self
                .steps_in(0..index)
                .rev()
                .filter(|earlier| is_same_answer(self.calls[*earlier].answer, turn))
                .take(MAX_CANDIDATES)
                .filter(|earlier| self.request(*earlier).outline.has_role_of(outline));
            let scored =
                candidates.map(|other| (other, self.request(other).outline.score(outline)));
            scored.min_by(|(_, one), (_, other)| other.total_cmp(one)).map(|(earlier, _)| earlier)
        });
        by_answer.or_else(|| self.call_before_compaction(index))
    }

    /// The last call before a summary replaced the history, if the call at `index` follows one.
    fn call_before_compaction(&self, index: usize) -> Option<usize> {
        let outline = &self.request(index).outline;
        let mut recent = self.steps_in(0..index).rev().take(MAX_CANDIDATES);
        let last = recent.find(|earlier| self.request(*earlier).outline.has_role_of(outline))?;
        let last_answer = self.calls[last].answer;
        let was_in_the_middle = !last_answer.calls.is_empty() || last_answer.error.is_some();
        if was_in_the_middle && self.finishes_conversations {
            return Some(last);
        }
        let user_text = outline.user_text();
        let words = Words::of(&user_text);
        // The next task may as well have the words of its title, or of the last task's result.
        let has_summary = (last..index).any(|call| {
            let summary = Words::of(&self.calls[call].answer.text);
            summary.count() >= MIN_SUMMARY_WORDS
                && summary.share_in(&words) >= MIN_SUMMARY_SHARE
                && (was_in_the_middle || self.may_ask_for_summary(call))
        });
        has_summary.then_some(last)
    }

    /// Whether a request has answers to sum up, and then new words of the user's side.
    fn may_ask_for_summary(&self, index: usize) -> bool {
        let conversation = &self.request(index).conversation;
        let mut new_texts = conversation.new_messages().iter().flat_map(|message| &message.texts);
        conversation.answers().next().is_some() && new_texts.any(|text| is_prompt(text.trim()))
    }
}

/// Agents change a call's id or its arguments when they send it back, but not both.
fn is_same_answer(answer: &Answer, turn: &Message) -> bool {
    match (answer.calls.first(), turn.calls.first()) {
        (Some(given), Some(sent)) => {
            !given.id.is_empty() && given.id == sent.id
                || given.name == sent.name && given.input == sent.input
        }
        _ => !answer.text.trim().is_empty() && answer.text.trim() == turn.texts.concat().trim(),
    }
}
