//! The gaps for answers that came with a good status, but from which nothing could be read.

use runpen_dialect::{BodyForm, Stop};
use runpen_store::{Ending, Gap, GapKind};

use crate::exchange::Exchange;
use crate::timeline::Timeline;

/// Why an answer was not read.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Encoding,
    WebPage,
    OtherFormat,
    NoOutput,
    UnknownToolCall,
}

impl Cause {
    fn describe(self) -> &'static str {
        match self {
            Self::Encoding => "has a `content-encoding` that runpen could not remove",
            Self::WebPage => "is a web page",
            Self::OtherFormat => "is not in the dialect of its request",
            Self::NoOutput => "ended before the model said anything",
            Self::UnknownToolCall => "ends for a tool call of a form that runpen does not know",
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::Encoding => "have the client accept only gzip, deflate, br or zstd",
            Self::WebPage => "check the base URL, and whether a proxy wants you to sign in",
            Self::OtherFormat | Self::UnknownToolCall => {
                "use the provider's OpenAI-compatible or Anthropic-compatible base URL, if it has one"
            }
            Self::NoOutput => {
                "check the provider or gateway, and ask for no answer in the background"
            }
        }
    }
}

impl Timeline {
    /// One gap for each cause, which names the first answer with that cause.
    pub(crate) fn unread_answers(&self) -> Vec<Gap> {
        let unread: Vec<_> = self
            .exchanges
            .iter()
            .filter_map(|exchange| Some((self.why_unread(exchange)?, exchange)))
            .collect();
        let mut causes = Vec::new();
        let mut gaps = Vec::new();
        for &(cause, first) in &unread {
            if !causes.contains(&cause) {
                causes.push(cause);
                let count = unread.iter().filter(|(other, _)| *other == cause).count();
                gaps.push(self.unread_gap(cause, first, count));
            }
        }
        gaps
    }

    fn unread_gap(&self, cause: Cause, first: &Exchange, count: usize) -> Gap {
        let url = first.request.url.split('?').next().unwrap_or_default();
        let message = format!(
            "{count} of the model's answers could not be read: the first, at step {} from {url}, {}",
            first.during_step,
            cause.describe(),
        );
        let command = format!("runpen show {} --response {}", self.id(), first.request.exchange);
        Gap::new(GapKind::UnreadAnswer, message)
            .hint(format!("{}; `{command}` prints the answer", cause.advice()))
    }

    /// `None` if the answer was read, or if there was nothing in it for the agent either.
    fn why_unread(&self, exchange: &Exchange) -> Option<Cause> {
        let response = exchange.response.as_ref().filter(|_| exchange.was_answered())?;
        let is_whole = response.ending == Ending::Complete;
        if exchange.stop == Some(Stop::ToolCalls) && exchange.answer.calls.is_empty() {
            return Some(Cause::UnknownToolCall);
        }
        // A model may choose to say nothing, and then the answer still says why it stopped.
        if exchange.has_content() || exchange.stop.is_some() {
            return None;
        }
        match exchange.form? {
            BodyForm::WebPage => Some(Cause::WebPage),
            BodyForm::OtherJson => Some(Cause::OtherFormat),
            _ if !is_whole => None,
            _ if !response.decoded => Some(Cause::Encoding),
            BodyForm::Unknown => Some(Cause::OtherFormat),
            BodyForm::Stream if self.was_asked_again(exchange) => None,
            BodyForm::Empty | BodyForm::Whole | BodyForm::Stream => Some(Cause::NoOutput),
        }
    }

    /// Whether the agent took the answer for a failure, and had a better one to the same request.
    fn was_asked_again(&self, exchange: &Exchange) -> bool {
        let turns_of = |exchange| Some(self.conversation(exchange).ok()?.answers().count());
        let mut answered = self.following(exchange).filter(|later| later.has_content());
        answered.any(|later| {
            later.request.prompt == exchange.request.prompt && turns_of(later) == turns_of(exchange)
        })
    }
}
