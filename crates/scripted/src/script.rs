//! What the scripted model says. It keeps no state: the history in a request picks the turn.

use runpen_dialect::{Answer, Conversation, Dialect, Role, ToolCall, Usage};
use serde_json::{Value, json};

use crate::action::Action;
use crate::agent_tools::in_agents_terms;
use crate::validation::signature;

/// One answer of the scripted model.
#[derive(Clone, Debug, Default)]
pub struct Turn {
    pub text: String,
    pub actions: Vec<Action>,
    /// The size that the answer claims its request had, which can make an agent compact its
    /// history.
    pub input_tokens: Option<u64>,
    /// Whether the answer comes with signed reasoning.
    pub thinks: bool,
}

impl Turn {
    pub fn say(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Adds a tool call to the turn.
    pub fn and(mut self, action: Action) -> Self {
        self.actions.push(action);
        self
    }

    /// A turn that only runs `command`.
    pub fn shell(command: impl Into<String>) -> Self {
        Self::default().and(Action::Shell(command.into()))
    }
}

/// All that the scripted model will say.
#[derive(Clone, Debug, Default)]
pub struct Script {
    /// The turns of the main conversation.
    pub turns: Vec<Turn>,
    /// Other conversations, such as a sub-agent's, each known by a phrase in its first request.
    pub others: Vec<(String, Vec<Turn>)>,
}

impl From<Vec<Turn>> for Script {
    fn from(turns: Vec<Turn>) -> Self {
        Self { turns, others: Vec::new() }
    }
}

impl Script {
    /// The next answer of a conversation, which offers tools.
    pub(crate) fn answer(
        &self,
        dialect: Dialect,
        conversation: &Conversation,
        usage: Usage,
    ) -> Answer {
        let (thread, turns) = self.turns_for(conversation);
        let number = conversation.answers().count();
        let Some(turn) = turns.get(number) else {
            return Answer { text: "The script has ended.".into(), usage, ..Answer::default() };
        };
        let calls = turn.actions.iter().enumerate().map(|(index, action)| {
            let (name, input) = in_agents_terms(action, &conversation.tools);
            // Only Responses has free-form tools. Elsewhere one is offered with a single parameter.
            let is_wrapped = input.is_string() && dialect != Dialect::Responses;
            let input = if is_wrapped { json!({"input": input}) } else { input };
            ToolCall {
                id: format!("call_{thread}_{number}_{index}"),
                name,
                input: with_handles(input, conversation),
            }
        });
        Answer {
            text: turn.text.clone(),
            calls: calls.collect(),
            signature: turn.thinks.then(|| signature(dialect)),
            usage: Usage { input: turn.input_tokens.unwrap_or(usage.input), ..usage },
            ..Answer::default()
        }
    }

    /// The turns for this conversation, and its number: 0 for the main one, and from 1 for the
    /// others.
    fn turns_for(&self, conversation: &Conversation) -> (usize, &[Turn]) {
        let opening: String = conversation
            .messages
            .iter()
            .take_while(|message| message.role != Role::Assistant)
            .flat_map(|message| message.texts.iter().map(String::as_str))
            .collect();
        for (thread, (phrase, turns)) in (1..).zip(&self.others) {
            if opening.contains(phrase) {
                return (thread, turns);
            }
        }
        (0, &self.turns)
    }
}

/// Fills in each `<<:START:>>` in a call's input, as [`Action`] describes.
fn with_handles(input: Value, conversation: &Conversation) -> Value {
    let mut json = input.to_string();
    while let Some((start, _)) = json.split_once("<<:").and_then(|(_, rest)| rest.split_once(":>>"))
    {
        let handle = word_after(&start.replace('\\', ""), conversation);
        let mark = format!("<<:{start}:>>");
        // A mark that is a whole string becomes a number if the handle is one.
        let whole_value =
            if handle.parse::<u64>().is_ok() { handle.to_owned() } else { format!("\"{handle}\"") };
        json = json.replace(&format!("\"{mark}\""), &whole_value).replace(&mark, handle);
    }
    serde_json::from_str(&json).unwrap_or(input)
}

/// The word or path after `start`, in the newest tool result that has `start`.
fn word_after<'a>(start: &str, conversation: &'a Conversation) -> &'a str {
    let mut results = conversation.messages.iter().flat_map(|message| &message.results).rev();
    let rest =
        results.find_map(|result| Some(result.text.split_once(start)?.1)).unwrap_or_default();
    let mut words = rest.split(|c: char| !c.is_alphanumeric() && !"/_.-".contains(c));
    words.next().unwrap_or_default().trim_end_matches('.')
}
