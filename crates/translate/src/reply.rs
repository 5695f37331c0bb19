//! Translates an answer on its way back. Text passes as it arrives, and a tool call once it is
//! whole.

use std::collections::HashSet;

use runpen_dialect::{Dialect, SseDecoder, ToolCall};
use serde_json::{Value, json};

use crate::dialects::adapter;
use crate::error::{ErrorClass, ProviderError};
use crate::reasoning::{ReasoningCache, TurnKey};
use crate::request::{Request, Turn};
use crate::sanitise::{AgentTool, AgentTools, FREE_FORM_PARAMETER, unused_id};
use crate::stream::{
    Output, Piece, ReplyOptions, StopReason, StreamReader, StreamState, StreamWriter,
};

/// How much is quoted of an answer that cannot be read.
const MAX_QUOTED_CHARS: usize = 200;
/// How a stream of Chat Completions ends.
const DONE_MARK: &[u8] = b"[DONE]";
/// Enough of a stream's end to hold [`DONE_MARK`] and the line breaks after it.
const TAIL_LEN: usize = 32;
/// Where the dialects put the stop reason in an answer that is one JSON body.
const STOP_REASON_POINTERS: [&str; 5] = [
    "/stop_reason",
    "/choices/0/finish_reason",
    "/candidates/0/finishReason",
    "/incomplete_details/reason",
    "/status",
];

/// Puts an error as a provider of `dialect` would have put it.
pub fn translate_error(dialect: Dialect, error: &ProviderError) -> String {
    adapter(dialect).write_error(error).to_string()
}

/// Takes the provider's answer to one request, and gives it in the agent's dialect.
pub struct ReplyTranslator {
    provider: Dialect,
    decoder: SseDecoder,
    reader: Box<dyn StreamReader>,
    state: StreamState,
    /// The body so far, for as long as it has had no event: a server may not stream after all.
    unstreamed: Option<Vec<u8>>,
    /// The last bytes so far.
    tail: Vec<u8>,

    writer: Box<dyn StreamWriter>,
    output: Output,

    tools: AgentTools,
    used_call_ids: HashSet<String>,

    reasoning: ReasoningCache,
    /// How many turns of the model came before this answer.
    turn_number: usize,
    /// Known from the first tool call on.
    turn_key: Option<TurnKey>,
}

impl ReplyTranslator {
    pub(crate) fn new(
        provider: Dialect,
        mut writer: Box<dyn StreamWriter>,
        options: ReplyOptions,
        request: &Request,
        tools: AgentTools,
        reasoning: ReasoningCache,
    ) -> Self {
        let mut output = Output::new(options);
        writer.start(&mut output);
        let earlier_calls = request.turns.iter().flat_map(Turn::calls);
        Self {
            provider,
            decoder: SseDecoder::default(),
            reader: adapter(provider).stream_reader(),
            state: StreamState::default(),
            unstreamed: Some(Vec::new()),
            tail: Vec::new(),
            writer,
            output,
            tools,
            used_call_ids: earlier_calls.map(|call| call.id.clone()).collect(),
            reasoning,
            turn_number: request.turns.iter().filter(|turn| turn.is_model()).count(),
            turn_key: None,
        }
    }

    /// Whether the agent asked for a stream.
    pub fn is_streamed(&self) -> bool {
        self.output.options.is_streamed
    }

    /// Whether any text or call has come, or the model has stopped. Until then, an error can still
    /// be given a status of its own.
    pub fn has_begun(&self) -> bool {
        !self.output.answer.text.is_empty() || self.turn_key.is_some() || self.state.stop.is_some()
    }

    /// The error that the provider's answer has had so far, if any.
    pub fn error(&self) -> Option<&ProviderError> {
        self.state.error.as_ref()
    }

    /// Takes the provider's next bytes, and gives what the agent can have by now.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        if let Some(body) = &mut self.unstreamed {
            body.extend_from_slice(bytes);
        }
        self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL_LEN)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_LEN));
        for event in self.decoder.push(bytes) {
            self.unstreamed = None;
            self.pass_event(&event);
        }
        self.output.take_unsent()
    }

    /// Gives something that says nothing. Agents give up on a silent stream.
    pub fn keep_alive(&mut self) -> String {
        self.writer.keep_alive(&mut self.output);
        self.output.take_unsent()
    }

    /// Gives the rest of the answer, and its error if it is one.
    pub fn finish(mut self) -> (String, Option<ProviderError>) {
        // The last event may lack its blank line.
        let mut rest = self.push(b"\n\n");
        // Some servers never give a reason, and end a whole answer with its usage and this mark.
        if self.tail.trim_ascii_end().ends_with(DONE_MARK) && self.state.usage.output > 0 {
            self.state.stop.get_or_insert(StopReason::Done);
        }
        let pieces = match self.unstreamed.take() {
            Some(body) => self.read_unstreamed(&body),
            None => self.reader.finish(&self.state),
        };
        self.pass_pieces(pieces);

        let StreamState { stop, usage, error, hidden } = std::mem::take(&mut self.state);
        self.output.answer.usage = usage;
        let (whole, error) = match (error, stop) {
            (None, Some(stop)) => {
                let by_text = || TurnKey::of_text(self.turn_number, &self.output.answer.text);
                self.reasoning.insert(self.turn_key.take().unwrap_or_else(by_text), hidden);
                (self.writer.end(&mut self.output, stop), None)
            }
            (error, _) => {
                let cut_off = || ProviderError::broken_answer("the provider's answer was cut off");
                let error = error.unwrap_or_else(cut_off);
                let body = adapter(self.output.options.dialect).write_error(&error);
                self.writer.fail(&mut self.output, &body);
                (body, Some(error))
            }
        };
        rest += &if self.is_streamed() { self.output.take_unsent() } else { whole.to_string() };
        (rest, error)
    }

    fn read_unstreamed(&mut self, body: &[u8]) -> Vec<Piece> {
        let whole: Value = serde_json::from_slice(body).unwrap_or_default();
        let answer = self.provider.read_answer(body);
        let mut pieces = Vec::from_iter(Piece::text(&answer.text.into()));
        pieces.extend(answer.calls.into_iter().map(Piece::Call));
        self.state.usage = answer.usage;
        self.state.error = ProviderError::of_event(&whole);
        self.state.stop = (!pieces.is_empty()).then_some(StopReason::Done);
        if let Some(reason) = STOP_REASON_POINTERS.iter().find_map(|place| whole.pointer(place)) {
            self.state.read_stop_reason(reason);
        }
        let is_web_page = body.trim_ascii_start().starts_with(b"<");
        if self.state.stop.is_none() && (is_web_page || whole.is_object()) {
            let what = if is_web_page { "a web page" } else { "not in the dialect of its request" };
            let start: String =
                String::from_utf8_lossy(body).trim().chars().take(MAX_QUOTED_CHARS).collect();
            let message =
                format!("the provider's answer is {what}; check its URL and its dialect: {start}");
            // Asking again would bring the same.
            let error = ProviderError { class: ErrorClass::InvalidRequest, status: 400, message };
            self.state.error.get_or_insert(error);
        }
        pieces
    }

    fn pass_event(&mut self, event: &Value) {
        // The provider's own words beat a stop reason that only says that something went wrong.
        if let Some(error) = ProviderError::of_event(event)
            && self.error().is_none_or(|first| first.class == ErrorClass::ServerFault)
        {
            self.state.error = Some(error);
        }
        self.provider.update_usage(&mut self.state.usage, event);
        let pieces = self.reader.read(event, &mut self.state);
        self.pass_pieces(pieces);
    }

    fn pass_pieces(&mut self, pieces: Vec<Piece>) {
        for piece in pieces {
            match piece {
                Piece::Text(text) => self.pass_text(&text),
                Piece::Call(call) => self.pass_call(call),
            }
        }
    }

    fn pass_text(&mut self, text: &str) {
        // A summary is sent whole, at the end.
        if !self.output.options.is_summary {
            self.writer.write_text(&mut self.output, text);
        }
        self.output.answer.text += text;
    }

    fn pass_call(&mut self, call: ToolCall) {
        self.turn_key.get_or_insert_with(|| TurnKey::of_call(self.turn_number, &call));
        let call = self.in_agents_terms(call);
        if !self.output.options.is_summary {
            self.writer.write_call(&mut self.output, &call);
            self.output.answer.calls.push(call);
        }
    }

    /// Undoes what sanitising did to the tool's name and parameters, and makes the id unique.
    fn in_agents_terms(&mut self, ToolCall { id, name, input }: ToolCall) -> ToolCall {
        let tool =
            self.tools.get(&name).cloned().unwrap_or(AgentTool { name, is_free_form: false });
        let input = match input {
            input if tool.is_free_form => {
                input[FREE_FORM_PARAMETER].as_str().or(input.as_str()).unwrap_or_default().into()
            }
            Value::Null => json!({}),
            object @ Value::Object(_) => object,
            // The agent will tell the model that these are not the tool's parameters.
            broken => json!({"invalid_json": broken}),
        };
        let id_infix = format!("{}_", self.output.options.id);
        ToolCall { id: unused_id(&id, &mut self.used_call_ids, &id_infix), name: tool.name, input }
    }
}
