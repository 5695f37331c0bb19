//! One request to a model, with its response.

use std::sync::Arc;

use runpen_agents::AUXILIARY_THREAD;
use runpen_dialect::{Answer, BodyForm, Stop, ToolCall};
use runpen_store::{Request, Response};

/// Where a tool call is: the number of its exchange, and its index in that exchange's answer.
pub type CallPosition = (u32, usize);

pub struct Exchange {
    pub request: Arc<Request>,
    /// `None` if the exchange is still under way, or the run was cut off.
    pub response: Option<Response>,
    /// What the response's body says. Empty if there is none.
    pub answer: Answer,
    /// Why the model stopped, if the response says so.
    pub stop: Option<Stop>,
    /// The part of the tokens written to the cache that stays there for an hour.
    pub hour_cache_write: u64,
    /// The provider's word for how fast it has served the call, if it says.
    pub service_tier: Option<String>,
    /// What kind of body the response has. `None` if there is no body to read.
    pub form: Option<BodyForm>,
    /// The exchange's own step. On a side thread, the step that the main thread was at.
    pub during_step: u32,
    pub started_us: u64,
    pub ended_us: Option<u64>,
}

impl Exchange {
    /// The HTTP status, if a reply came.
    pub fn status(&self) -> Option<u16> {
        self.response.as_ref()?.status
    }

    pub fn succeeded(&self) -> bool {
        matches!(self.status(), Some(200..300))
    }

    /// Whether the answer has any words, reasoning or tool call.
    pub(crate) fn has_content(&self) -> bool {
        let Answer { text, reasoning, calls, .. } = &self.answer;
        !(text.is_empty() && reasoning.is_empty() && calls.is_empty())
    }

    /// Whether the provider sent an answer. A reply with a good status may hold only an error.
    pub(crate) fn was_answered(&self) -> bool {
        self.succeeded() && (self.answer.error.is_none() || self.has_content())
    }

    /// Whether a later request was sent before this exchange's answer ended.
    pub fn overlaps(&self, later: &Self) -> bool {
        self.ended_us.is_none_or(|ended| later.started_us < ended)
    }

    pub(crate) fn is_on_main_thread(&self) -> bool {
        self.request.step.is_some()
    }

    pub(crate) fn is_by_subagent(&self) -> bool {
        !self.is_on_main_thread() && self.request.thread != AUXILIARY_THREAD
    }

    /// The tool calls in the answer.
    pub fn calls(&self) -> impl Iterator<Item = (CallPosition, &ToolCall)> + Clone {
        let calls = self.answer.calls.iter().enumerate();
        calls.map(|(index, call)| ((self.request.exchange, index), call))
    }
}
