//! Sorts a run's requests into conversations, and writes down what each request adds to its own.
//!
//! A thread's name does not tell conversations apart: sub-agents share one, and a program may hold
//! any number. So a request belongs to the conversation whose answer ends the request's history.

use runpen_agents::is_agents_note;
use runpen_dialect::{Answer, Conversation, Message, Role, ToolResult};

use super::step::{ModelCall, Source, Step};

const CONTEXT_REPLACED: &str =
    "The history was replaced here, as by a compaction or a new conversation.";

/// One conversation as steps.
pub struct Transcript<'a> {
    pub first_call: &'a ModelCall,
    /// The names of the tools that the first request offers.
    pub tools: Vec<String>,
    pub steps: Vec<Step<'a>>,
    /// The user's texts before the model's first turn, in the newest request.
    opening: Vec<String>,
    /// How many turns of the model's the newest request has.
    turns: usize,
    /// The answer that the newest request follows.
    followed: Option<Place>,
    /// The texts that the newest request added, if that request failed and so may be sent again.
    failed_input: Option<Vec<String>>,
    newest_answer: Option<Place>,
}

/// Where an answer is: the index of its transcript, and of its step there.
#[derive(Clone, Copy, PartialEq)]
pub struct Place {
    pub transcript: usize,
    pub step: usize,
}

/// In order of their first requests.
#[derive(Default)]
pub struct Transcripts<'a> {
    pub all: Vec<Transcript<'a>>,
    /// Every answer so far, oldest first.
    pub answers: Vec<(Place, &'a ModelCall)>,
}

impl<'a> Transcripts<'a> {
    /// Adds the run's next request, whose history is `request`. If the provider keeps the history,
    /// `follows_reply` is the id of the reply that the request follows.
    pub fn add(
        &mut self,
        call: &'a ModelCall,
        request: &Conversation,
        follows_reply: Option<&str>,
    ) {
        let opening = opening_of(request);
        let followed = self.followed_answer(call, request, follows_reply, &opening);
        let stray_results = self.add_results(followed, request);
        let continued = match followed {
            Some(place) => self.is_open(place, call).then_some(place.transcript),
            None => self.all.iter().rposition(|transcript| {
                transcript.failed_input.is_some()
                    && transcript.followed.is_none()
                    && transcript.first_call.thread == call.thread
                    && transcript.opening == opening
            }),
        };
        let index = continued.unwrap_or_else(|| self.start(call, request, followed, &opening));
        let transcript = &mut self.all[index];
        let turns = request.answers().count();
        // A request whose provider keeps the history has no opening.
        if turns > 0 || followed.is_none() {
            if continued.is_some() && transcript.opening != opening {
                transcript.steps.push(context_replaced());
                transcript.copy_history(request);
            }
            transcript.opening = opening;
        }
        transcript.add_input(call, request, followed, &stray_results);
        transcript.turns = turns;
        transcript.followed = followed;

        let outcome = Step::outcome(call);
        if outcome.source == Source::Agent {
            let place = Place { transcript: index, step: transcript.steps.len() };
            transcript.newest_answer = Some(place);
            self.answers.push((place, call));
        }
        transcript.steps.push(outcome);
    }

    /// Whether `call` can go on from the answer at `place` in that answer's own transcript.
    fn is_open(&self, place: Place, call: &ModelCall) -> bool {
        let transcript = &self.all[place.transcript];
        let is_retry = transcript.failed_input.is_some() && transcript.followed == Some(place);
        transcript.first_call.thread == call.thread
            && (transcript.newest_answer == Some(place) || is_retry)
    }

    /// The recorded answer after which `request` has only new messages.
    fn followed_answer(
        &self,
        call: &ModelCall,
        request: &Conversation,
        follows_reply: Option<&str>,
        opening: &[String],
    ) -> Option<Place> {
        let mut answers = self.answers.iter().copied();
        let Some(turn) = request.answers().last() else {
            let first_result = new_results(request).next();
            let found = answers.rfind(|(_, earlier)| match (follows_reply, first_result) {
                (Some(id), _) => earlier.reply_id.as_deref() == Some(id),
                (None, Some(result)) => {
                    earlier.answer.calls.iter().any(|asked| asked.id == result.call_id)
                }
                (None, None) => false,
            });
            return found.map(|(place, _)| place);
        };
        let has_opening = |place: Place| self.all[place.transcript].opening == opening;
        let alike = answers.clone().filter(|(_, earlier)| is_turn(&earlier.answer, turn));
        let best = alike.max_by_key(|(place, earlier)| {
            (has_opening(*place), self.is_open(*place, call), earlier.answer.calls == turn.calls)
        });
        // A program may rewrite an answer before it sends it back.
        let turns = request.answers().count();
        let by_length = || {
            answers.rfind(|(place, _)| {
                let transcript = &self.all[place.transcript];
                let is_newest = transcript.newest_answer == Some(*place);
                is_newest
                    && transcript.turns + 1 == turns
                    && self.is_open(*place, call)
                    && has_opening(*place)
            })
        };
        best.or_else(by_length).map(|(place, _)| place)
    }

    /// Gives the request's new results to the calls at `followed`. Returns those that fit no call.
    fn add_results<'r>(
        &mut self,
        followed: Option<Place>,
        request: &'r Conversation,
    ) -> Vec<&'r ToolResult> {
        let sent_calls = request.answers().last().map_or(&[][..], |turn| &turn.calls);
        let mut results: Vec<_> = new_results(request).collect();
        let Some(place) = followed else {
            // These go with the copied history.
            results.retain(|result| sent_calls.iter().all(|sent| sent.id != result.call_id));
            return results;
        };
        let step = &mut self.all[place.transcript].steps[place.step];
        results.retain(|result| {
            // An agent may send a call back under an id of its own, but keeps the calls' order.
            let position = sent_calls.iter().position(|sent| sent.id == result.call_id);
            let given_id = position.and_then(|position| step.actions.get(position));
            let given_id = given_id.map(|action| action.call.id.clone());
            !(step.add_result(&result.call_id, result)
                || given_id.is_some_and(|id| step.add_result(&id, result)))
        });
        results
    }

    /// Starts a transcript with all that `request` has before its new messages. Returns its index.
    fn start(
        &mut self,
        call: &'a ModelCall,
        request: &Conversation,
        followed: Option<Place>,
        opening: &[String],
    ) -> usize {
        let mut transcript = Transcript {
            first_call: call,
            tools: request.tools.clone(),
            steps: Vec::new(),
            opening: opening.to_vec(),
            turns: 0,
            followed: None,
            failed_input: None,
            newest_answer: None,
        };
        let is_main = |call: &ModelCall| call.run_step.is_some();
        if is_main(call) && self.all.iter().any(|earlier| is_main(earlier.first_call)) {
            transcript.steps.push(context_replaced());
        }
        if !request.instructions.is_empty() {
            transcript.steps.push(Step::system(request.instructions.join("\n\n")));
        }
        // A history that the trajectory has already is named, since side requests repeat it often.
        let has_history = request.answers().next().is_some();
        let known = followed.filter(|place| {
            !has_history || self.all[place.transcript].opening == transcript.opening
        });
        match known.and_then(|place| self.all[place.transcript].steps[place.step].model_call) {
            Some(earlier) => transcript.steps.push(Step::system(format!(
                "The history is that of exchange {}, with its answer.",
                earlier.exchange
            ))),
            None => transcript.copy_history(request),
        }
        self.all.push(transcript);
        self.all.len() - 1
    }
}

impl<'a> Transcript<'a> {
    /// Adds the request's history up to the model's last turn, with that turn's results.
    fn copy_history(&mut self, request: &Conversation) {
        let old_len = request.messages.len() - request.new_messages().len();
        let mut steps: Vec<Step<'a>> = Vec::new();
        for (index, message) in request.messages.iter().enumerate() {
            let is_old = index < old_len;
            if message.role == Role::Assistant {
                steps.push(Step::earlier_turn(message));
            }
            for result in &message.results {
                let turn = steps.iter_mut().rfind(|step| step.source == Source::Agent);
                if !turn.is_some_and(|turn| turn.add_result(&result.call_id, result)) && is_old {
                    steps.push(Step::system(stray_result_text(result)));
                }
            }
            if is_old && message.role != Role::Assistant {
                steps.extend(message.texts.iter().map(|text| Step::input(message.role, text)));
            }
        }
        self.steps.extend(steps.into_iter().map(|step| Step { is_copied: true, ..step }));
    }

    /// Adds the request's new texts, less those of a failed request that it repeats.
    fn add_input(
        &mut self,
        call: &'a ModelCall,
        request: &Conversation,
        followed: Option<Place>,
        stray_results: &[&ToolResult],
    ) {
        let strays = stray_results.iter().map(|result| Step::system(stray_result_text(result)));
        let mut input: Vec<_> = strays.collect();
        for message in request.new_messages() {
            input.extend(message.texts.iter().map(|text| Step::input(message.role, text)));
        }
        let repeated = self.failed_input.take().filter(|_| self.followed == followed);
        if call.failure.is_some() {
            self.failed_input = Some(input.iter().map(|step| step.message.clone()).collect());
        }
        input.retain(|step| !repeated.as_ref().is_some_and(|texts| texts.contains(&step.message)));
        let timestamp = call.asked_at.as_deref();
        self.steps.extend(input.into_iter().map(|step| Step { timestamp, ..step }));
    }
}

fn context_replaced<'a>() -> Step<'a> {
    Step { replaces_context: true, ..Step::system(CONTEXT_REPLACED) }
}

fn stray_result_text(result: &ToolResult) -> String {
    format!("The result of an unknown tool call, `{}`:\n{}", result.call_id, result.text)
}

fn new_results(request: &Conversation) -> impl Iterator<Item = &ToolResult> {
    request.new_messages().iter().flat_map(|message| &message.results)
}

/// The user's texts before the model's first turn. Agents rewrite their notes, so those do not count.
fn opening_of(request: &Conversation) -> Vec<String> {
    let first = request.messages.iter().take_while(|message| message.role != Role::Assistant);
    let texts = first.filter(|message| message.role == Role::User).flat_map(|user| &user.texts);
    texts.map(|text| text.trim()).filter(|text| !is_agents_note(text)).map(str::to_owned).collect()
}

/// Agents change a call's id or its arguments when they send it back, but not both.
fn is_turn(answer: &Answer, turn: &Message) -> bool {
    match (answer.calls.first(), turn.calls.first()) {
        (Some(given), Some(sent)) => {
            given.id == sent.id || given.name == sent.name && given.input == sent.input
        }
        _ => !answer.text.trim().is_empty() && answer.text.trim() == turn.texts.concat().trim(),
    }
}
