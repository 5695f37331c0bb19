//! Joins each command to the tool call that asked for it.
//!
//! It goes by text, not by position: a call that the agent refuses never reaches a shell.

use std::borrow::Cow;
use std::collections::HashSet;

use runpen_agents::Agent;
use runpen_dialect::ToolCall;

use crate::command::Command;
use crate::exchange::{CallPosition, Exchange};
use crate::shell_calls::asked_commands;

/// How many answers back a command's call can be. Side threads come in between.
const LOOK_BACK: usize = 64;

/// A text in a tool call that may have led to a command.
struct Candidate<'a> {
    exchange: &'a Exchange,
    position: CallPosition,
    /// A command that the call asks for, or the code that it runs.
    text: Cow<'a, str>,
    /// Whether the call asks for other commands too.
    is_in_list: bool,
}

impl Candidate<'_> {
    fn claim(&self, command: &mut Command) {
        command.call = Some(self.position);
        command.step = self.exchange.request.step;
    }
}

/// The candidates of each exchange.
struct Candidates<'a> {
    exchanges: &'a [Exchange],
    by_exchange: Vec<Vec<Candidate<'a>>>,
}

impl<'a> Candidates<'a> {
    fn new(
        exchanges: &'a [Exchange],
        texts_of: impl Fn(&'a ToolCall) -> Vec<Cow<'a, str>>,
    ) -> Self {
        let of_exchange = |exchange: &'a Exchange| {
            let mut candidates = Vec::new();
            for (position, call) in exchange.calls() {
                let texts = texts_of(call);
                let is_in_list = texts.len() > 1;
                candidates.extend(texts.into_iter().map(|text| Candidate {
                    exchange,
                    position,
                    text,
                    is_in_list,
                }));
            }
            candidates
        };
        Self { exchanges, by_exchange: exchanges.iter().map(of_exchange).collect() }
    }

    /// The recent candidates before `time_us`, the newest answer's first. Each comes with its index
    /// among those of its exchange.
    fn before(&self, time_us: u64) -> impl Iterator<Item = (usize, &Candidate<'a>)> + Clone {
        let end = self.exchanges.partition_point(|exchange| exchange.started_us <= time_us);
        let recent = self.by_exchange[..end].iter().rev().take(LOOK_BACK);
        recent.flat_map(|candidates| candidates.iter().enumerate())
    }
}

pub(crate) fn pair(agent: &dyn Agent, exchanges: &[Exchange], commands: &mut [Command]) {
    let asked = Candidates::new(exchanges, |call| asked_commands(agent, call));
    let mut taken = HashSet::new();
    // Agents trim a command, drop a leading `cd`, or add a wrapper, so equal texts go first.
    for is_match in [is_equal, is_nested] {
        for command in commands.iter_mut().filter(|command| command.call.is_none()) {
            let ran = command.text.lossy();
            let found = asked.before(command.started_us).find(|(index, call)| {
                !taken.contains(&(call.position, *index)) && is_match(call.text.trim(), ran.trim())
            });
            if let Some((index, call)) = found {
                taken.insert((call.position, index));
                call.claim(command);
                // One command may hold a whole list, and so be more than this text.
                if !call.is_in_list {
                    command.text = (&*call.text).into();
                }
            }
        }
    }
    let code = Candidates::new(exchanges, |call| {
        agent.code_with_commands(call).into_iter().map(Cow::from).collect()
    });
    for command in commands.iter_mut().filter(|command| command.call.is_none()) {
        pair_with_code(&code, command);
    }
}

fn is_equal(asked: &str, ran: &str) -> bool {
    asked == ran
}

fn is_nested(asked: &str, ran: &str) -> bool {
    !ran.is_empty() && (asked.ends_with(ran) || ran.contains(asked))
}

/// Pairs a command with the call whose code holds its text. Code may also build its commands, so
/// failing that, the newest code is taken to have run the command.
fn pair_with_code(code: &Candidates<'_>, command: &mut Command) {
    let during_step = command.during_step;
    // The main thread's calls of earlier steps have ended.
    let mut running = code.before(command.started_us).map(|(_, call)| call).filter(|call| {
        call.exchange.request.step == Some(during_step) || call.exchange.is_by_subagent()
    });
    let literal = serde_json::Value::from(command.text.lossy()).to_string();
    let by_text = running.clone().find(|call| call.text.contains(&literal));
    if let Some(call) = by_text.or_else(|| running.next()) {
        call.claim(command);
    }
}
