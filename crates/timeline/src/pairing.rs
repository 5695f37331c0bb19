//! Joins each command to the tool call that asked for it.
//!
//! By text, not by position: a call that the agent refuses never reaches a shell.

use std::collections::HashSet;

use runpen_agents::{AUXILIARY_THREAD, Agent};

use crate::{Command, Exchange};

/// How many answers back a command's call can be. Side threads come in between.
const LOOK_BACK: usize = 64;

pub fn pair(agent: &dyn Agent, exchanges: &[Exchange], commands: &mut [Command]) {
    let mut taken = HashSet::new();
    // Agents trim a command, drop a leading `cd`, or add a wrapper, so equal texts go first.
    let equal = |asked: &str, ran: &str| asked == ran;
    let nested =
        |asked: &str, ran: &str| !ran.is_empty() && (asked.ends_with(ran) || ran.contains(asked));
    for matches in [&equal as &dyn Fn(&str, &str) -> bool, &nested] {
        for command in commands.iter_mut().filter(|command| command.call.is_none()) {
            let earlier = &exchanges
                [..exchanges.partition_point(|exchange| exchange.started_us <= command.started_us)];
            let mut calls = earlier.iter().rev().take(LOOK_BACK).flat_map(|exchange| {
                let calls = exchange.answer.calls.iter().enumerate();
                calls.filter_map(move |(index, call)| {
                    Some((exchange, index, agent.shell_command(call)?))
                })
            });
            let ran = command.text.lossy();
            let found = calls.find(|(exchange, index, asked)| {
                !taken.contains(&(exchange.request.exchange, *index))
                    && matches(asked.trim(), ran.trim())
            });
            if let Some((exchange, index, asked)) = found {
                taken.insert((exchange.request.exchange, index));
                command.call = Some((exchange.request.exchange, index));
                command.step = exchange.request.step;
                command.text = asked.into();
            }
        }
    }
    for command in commands.iter_mut().filter(|command| command.call.is_none()) {
        pair_with_code(agent, exchanges, command);
    }
}

/// Code may build its commands, so failing their text it is the newest that ran them.
fn pair_with_code(agent: &dyn Agent, exchanges: &[Exchange], command: &mut Command) {
    let earlier = &exchanges[..exchanges.partition_point(|it| it.started_us <= command.started_us)];
    let mut calls = earlier.iter().rev().take(LOOK_BACK).flat_map(|exchange| {
        let calls = exchange.answer.calls.iter().enumerate();
        calls.filter_map(move |(index, call)| {
            Some((exchange, index, agent.code_with_commands(call)?))
        })
    });
    let literal = serde_json::Value::from(command.text.lossy()).to_string();
    // The main thread's older calls have ended.
    let is_current = |it: &Exchange| {
        it.request
            .step
            .map_or(it.request.thread != AUXILIARY_THREAD, |step| step == command.during_step)
    };
    let named = calls.clone().find(|(it, _, code)| is_current(it) && code.contains(&literal));
    if let Some((exchange, index, _)) = named.or_else(|| calls.find(|(it, ..)| is_current(it))) {
        command.call = Some((exchange.request.exchange, index));
        command.step = exchange.request.step;
    }
}
