//! What the scripted model says. It keeps no state: the history in a request picks the turn.

use std::path::PathBuf;

use runpen_dialect::{Answer, Conversation, Dialect, ToolCall, Usage};
use serde_json::Value;

use crate::tools::in_agents_terms;

/// In any text of a call, `<<:START:>>` stands for the word after `START` in the newest result that has one.
fn with_handles(input: Value, conversation: &Conversation) -> Value {
    let mut text = input.to_string();
    while let Some((start, _)) = text.split_once("<<:").and_then(|(_, rest)| rest.split_once(":>>"))
    {
        let plain = start.replace('\\', "");
        let mut results = conversation.messages.iter().flat_map(|it| &it.results).rev();
        let rest = results.find_map(|it| Some(it.text.split_once(&plain)?.1)).unwrap_or_default();
        let word = rest
            .split(|c: char| !c.is_alphanumeric() && !"/_.-".contains(c))
            .next()
            .unwrap_or_default()
            .trim_end_matches('.');
        let mark = format!("<<:{start}:>>");
        let as_number =
            if word.parse::<u64>().is_ok() { word.to_owned() } else { format!("\"{word}\"") };
        text = text.replace(&format!("\"{mark}\""), &as_number).replace(&mark, word);
    }
    serde_json::from_str(&text).unwrap_or(input)
}

/// What the model wants done, in no agent's terms.
#[derive(Clone, Debug)]
pub enum Action {
    Shell(String),
    /// A directory, as the model writes it, and a command.
    ShellIn(String, String),
    Read(PathBuf),
    Edit {
        path: PathBuf,
        old: String,
        new: String,
    },
    /// A tool of an MCP server.
    Mcp {
        server: String,
        tool: String,
        input: Value,
    },
    /// A tool by the agent's own name for it.
    Tool(String, Value),
}

#[derive(Clone, Debug, Default)]
pub struct Turn {
    pub text: String,
    pub actions: Vec<Action>,
    /// The size that it claims its request had, which can make an agent compact its history.
    pub input_tokens: Option<u64>,
    /// It comes with signed reasoning.
    pub thinks: bool,
}

impl Turn {
    pub fn say(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn and(mut self, action: Action) -> Self {
        self.actions.push(action);
        self
    }

    pub fn shell(command: impl Into<String>) -> Self {
        Self::default().and(Action::Shell(command.into()))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Script {
    pub turns: Vec<Turn>,
    /// Other conversations, such as a sub-agent's, each known by a phrase in its opening.
    pub others: Vec<(String, Vec<Turn>)>,
}

impl From<Vec<Turn>> for Script {
    fn from(turns: Vec<Turn>) -> Self {
        Self { turns, others: Vec::new() }
    }
}

impl Script {
    pub(crate) fn answer(
        &self,
        dialect: Dialect,
        conversation: &Conversation,
        wants_title: bool,
        request_len: usize,
    ) -> Answer {
        let usage = Usage { input: request_len as u64 / 4, output: 20, ..Usage::default() };
        let say = |text: &str| Answer { text: text.to_owned(), usage, ..Answer::default() };
        if wants_title || conversation.tools.is_empty() {
            return say(r#"{"title": "A scripted task"}"#);
        }
        let opening = conversation
            .messages
            .iter()
            .take_while(|message| message.role != runpen_dialect::Role::Assistant);
        let opening: String =
            opening.flat_map(|message| message.texts.iter().map(String::as_str)).collect();
        let other = (1..).zip(&self.others).find(|(_, (phrase, _))| opening.contains(phrase));
        let (thread, turns) =
            other.map_or((0, &self.turns), |(thread, (_, turns))| (thread, turns));
        let number = conversation.answers().count();
        let Some(turn) = turns.get(number) else { return say("The script has ended.") };
        let calls = turn.actions.iter().enumerate().map(|(index, action)| {
            let (name, input) = in_agents_terms(action, &conversation.tools);
            // Only Responses has free-form tools. Elsewhere one is offered with a single parameter.
            let is_wrapped = input.is_string() && dialect != Dialect::Responses;
            let input = if is_wrapped { serde_json::json!({"input": input}) } else { input };
            ToolCall {
                id: format!("call_{thread}_{number}_{index}"),
                name,
                input: with_handles(input, conversation),
            }
        });
        Answer {
            calls: calls.collect(),
            signature: turn.thinks.then(|| crate::signature(dialect)),
            usage: Usage { input: turn.input_tokens.unwrap_or(usage.input), ..usage },
            ..say(&turn.text)
        }
    }
}
