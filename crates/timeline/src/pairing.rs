//! Joins each command to the tool call that asked for it.
//!
//! It goes by text, not by position: a call that the agent refuses never reaches a shell.

use std::collections::HashSet;

use runpen_agents::Agent;
use runpen_dialect::ToolCall;

use crate::command::Command;
use crate::exchange::{CallPosition, Exchange};

/// How many answers back a command's call can be. Side threads come in between.
const LOOK_BACK: usize = 64;

/// A tool call that may have asked for a command.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    exchange: &'a Exchange,
    position: CallPosition,
    /// The command that the call asks for, or the code that it runs.
    text: &'a str,
}

impl Candidate<'_> {
    fn claim(self, command: &mut Command) {
        command.call = Some(self.position);
        command.step = self.exchange.request.step;
    }
}

pub(crate) fn pair(agent: &dyn Agent, exchanges: &[Exchange], commands: &mut [Command]) {
    let mut taken = HashSet::new();
    // Agents trim a command, drop a leading `cd`, or add a wrapper, so equal texts go first.
    for is_match in [is_equal, is_nested] {
        for command in commands.iter_mut().filter(|command| command.call.is_none()) {
            let ran = command.text.lossy();
            let found = candidates(exchanges, command.started_us, |call| agent.shell_command(call))
                .find(|call| {
                    !taken.contains(&call.position) && is_match(call.text.trim(), ran.trim())
                });
            if let Some(call) = found {
                taken.insert(call.position);
                call.claim(command);
                command.text = call.text.into();
            }
        }
    }
    for command in commands.iter_mut().filter(|command| command.call.is_none()) {
        pair_with_code(agent, exchanges, command);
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
fn pair_with_code(agent: &dyn Agent, exchanges: &[Exchange], command: &mut Command) {
    let during_step = command.during_step;
    // The main thread's calls of earlier steps have ended.
    let mut running =
        candidates(exchanges, command.started_us, |call| agent.code_with_commands(call)).filter(
            |call| {
                call.exchange.request.step == Some(during_step) || call.exchange.is_by_subagent()
            },
        );
    let literal = serde_json::Value::from(command.text.lossy()).to_string();
    let by_text = running.clone().find(|call| call.text.contains(&literal));
    if let Some(call) = by_text.or_else(|| running.next()) {
        call.claim(command);
    }
}

/// The recent calls before `time_us` in which `text_of` finds a text, the newest answer's first.
fn candidates<'a>(
    exchanges: &'a [Exchange],
    time_us: u64,
    text_of: impl Fn(&'a ToolCall) -> Option<&'a str> + Copy,
) -> impl Iterator<Item = Candidate<'a>> + Clone {
    let end = exchanges.partition_point(|exchange| exchange.started_us <= time_us);
    exchanges[..end].iter().rev().take(LOOK_BACK).flat_map(move |exchange| {
        exchange.calls().filter_map(move |(position, call)| {
            Some(Candidate { exchange, position, text: text_of(call)? })
        })
    })
}
