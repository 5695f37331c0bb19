//! Translates an answer on its way back. Text passes as it arrives, and a tool call once it is
//! whole.

use std::collections::HashSet;

use runpen_dialect::{Dialect, SseDecoder, ToolCall, error_message};
use serde_json::{Value, json};

use crate::dialects::adapter;
use crate::error::ProviderError;
use crate::reasoning::{ReasoningCache, TurnKey};
use crate::request::{Request, Turn};
use crate::sanitise::{AgentTool, AgentTools, FREE_FORM_PARAMETER, unused_id};
use crate::stream::{
    Output, Piece, ReplyOptions, StopReason, StreamReader, StreamState, StreamWriter,
};

/// Agents give up on a silent stream, so they get a keep-alive for every so many events that pass
/// nothing on.
const SILENT_EVENTS_PER_KEEP_ALIVE: u32 = 16;
/// The status that an error in mid-stream stands for, so that the agent tries again.
const BROKEN_STREAM_STATUS: u16 = 503;
/// How much is quoted of an error body in which no message is found.
const MAX_QUOTED_CHARS: usize = 500;

/// Puts a provider's error `body`, of any dialect, as a provider of `dialect` would have put it.
pub fn translate_error(dialect: Dialect, status: u16, body: &[u8]) -> String {
    // Errors are read alike in all dialects, so the choice of Chat means nothing.
    let message = Dialect::Chat
        .read_answer(body)
        .error
        .unwrap_or_else(|| String::from_utf8_lossy(body).chars().take(MAX_QUOTED_CHARS).collect());
    adapter(dialect).write_error(&ProviderError { status, message: &message }).to_string()
}

/// Takes the provider's answer to one request, and gives it in the agent's dialect.
pub struct ReplyTranslator {
    provider: Dialect,
    decoder: SseDecoder,
    reader: Box<dyn StreamReader>,
    state: StreamState,
    /// The body so far, for as long as it has had no event: a server may not stream after all.
    unstreamed: Option<Vec<u8>>,

    writer: Box<dyn StreamWriter>,
    output: Output,
    silent_events: u32,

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
            writer,
            output,
            silent_events: 0,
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

    /// Takes the provider's next bytes, and gives what the agent can have by now.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        if let Some(body) = &mut self.unstreamed {
            body.extend_from_slice(bytes);
        }
        for event in self.decoder.push(bytes) {
            self.unstreamed = None;
            self.pass_event(&event);
        }
        self.output.take_unsent()
    }

    /// Gives the rest of the answer, and whether the answer is an error.
    pub fn finish(mut self) -> (String, bool) {
        // The last event may lack its blank line.
        let mut rest = self.push(b"\n\n");
        let pieces = match self.unstreamed.take() {
            Some(body) => self.read_unstreamed(&body),
            None => self.reader.finish(&self.state),
        };
        self.pass_pieces(pieces);

        let StreamState { stop, usage, error, reasoning } = std::mem::take(&mut self.state);
        if let Some(turn) = self.turn_key.take() {
            self.reasoning.insert(turn, reasoning);
        }
        self.output.answer.usage = usage;
        let (whole, is_error) = match (error, stop) {
            (None, Some(stop)) => (self.writer.end(&mut self.output, stop), false),
            (Some(message), _) => (self.fail(&message), true),
            (None, None) => (self.fail("the provider's answer was cut off"), true),
        };
        rest += &if self.is_streamed() { self.output.take_unsent() } else { whole.to_string() };
        (rest, is_error)
    }

    /// Ends the stream with an error, and gives the error's body.
    fn fail(&mut self, message: &str) -> Value {
        let error = ProviderError { status: BROKEN_STREAM_STATUS, message };
        let body = adapter(self.output.options.dialect).write_error(&error);
        self.writer.fail(&mut self.output, &body);
        body
    }

    fn read_unstreamed(&mut self, body: &[u8]) -> Vec<Piece> {
        let answer = self.provider.read_answer(body);
        let mut pieces = Vec::from_iter(Piece::text(&answer.text.into()));
        pieces.extend(answer.calls.into_iter().map(Piece::Call));
        self.state.usage = answer.usage;
        self.state.error = answer.error;
        self.state.stop = (!pieces.is_empty()).then_some(StopReason::Done);
        pieces
    }

    fn pass_event(&mut self, event: &Value) {
        if self.state.error.is_none() {
            self.state.error = error_message(event);
        }
        self.provider.update_usage(&mut self.state.usage, event);
        let pieces = self.reader.read(event, &mut self.state);
        if pieces.is_empty() {
            self.count_silent_event();
        }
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
        if self.output.options.is_summary {
            self.count_silent_event();
        } else {
            self.writer.write_text(&mut self.output, text);
        }
        self.output.answer.text += text;
    }

    fn pass_call(&mut self, call: ToolCall) {
        self.turn_key.get_or_insert_with(|| TurnKey::new(self.turn_number, &call));
        let call = self.in_agents_terms(call);
        if self.output.options.is_summary {
            self.count_silent_event();
        } else {
            self.writer.write_call(&mut self.output, &call);
            self.output.answer.calls.push(call);
        }
    }

    fn count_silent_event(&mut self) {
        self.silent_events += 1;
        if self.silent_events.is_multiple_of(SILENT_EVENTS_PER_KEEP_ALIVE) {
            self.writer.keep_alive(&mut self.output);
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
