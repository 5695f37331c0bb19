//! The list of a run's steps.

use runpen_agents::AUXILIARY_THREAD;
use runpen_dialect::Role;
use runpen_store::Exit;
use runpen_timeline::{Command, Diff, Exchange, Timeline};

use crate::api::Row;
use crate::run_view::RunView;

const MAX_LINE_CHARS: usize = 160;

/// The user's messages that open a sub-agent's conversation.
type Opening = Vec<String>;

pub fn rows(view: &RunView, numbers: impl Iterator<Item = u32>) -> Vec<Row> {
    let mut openings = Vec::new();
    numbers.map(|number| row(view, number, &mut openings)).collect()
}

fn row(view: &RunView, number: u32, openings: &mut Vec<Opening>) -> Row {
    let run = &view.run;
    let commands = view.commands_of(number);
    let edits = view.edits_of(number);
    let command_us =
        commands.iter().filter_map(|command| command.duration_us).fold(0, u64::saturating_add);
    let mut row = Row {
        exchange: number,
        step: Some(0),
        during_step: 0,
        thread: "main".into(),
        lane: 0,
        prompt: None,
        said: String::new(),
        actions: actions(run, number, &commands),
        has_failed: commands
            .iter()
            .any(|command| command.exit.is_some_and(|exit| exit != Exit::SUCCESS)),
        is_under_way: view.is_live() && commands.iter().any(|command| command.exit.is_none()),
        files: if edits.is_empty() { 0 } else { Diff::with_renames(run, edits).files.len() },
        usage: Default::default(),
        model_ms: 0,
        command_ms: command_us / 1000,
    };
    let Some(exchange @ Exchange { request, answer, .. }) = run.exchange(number) else {
        return row;
    };
    row.step = request.step;
    row.during_step = exchange.during_step;
    row.thread.clone_from(&request.thread);
    row.lane = lane(run, exchange, openings);
    row.prompt = request.prompt.as_deref().map(excerpt);
    row.said = excerpt(answer.error.as_ref().unwrap_or(&answer.text));
    row.has_failed |= exchange.response.is_some() && !exchange.succeeded()
        || answer.error.is_some()
        || answer.calls.iter().any(|call| run.failure_of(exchange, &call.id).is_some());
    row.is_under_way |= view.is_live() && exchange.response.is_none();
    row.usage = answer.usage.into();
    row.model_ms = exchange.ended_us.unwrap_or(0).saturating_sub(exchange.started_us) / 1000;
    row
}

/// Sub-agents share their thread's name, so they are told apart by how their conversations open.
/// `openings` has the openings seen so far.
fn lane(run: &Timeline, exchange: &Exchange, openings: &mut Vec<Opening>) -> usize {
    if exchange.request.step.is_some()
        || [AUXILIARY_THREAD, "compaction"].contains(&&*exchange.request.thread)
    {
        return 0;
    }
    let messages = run.conversation(exchange).unwrap_or_default().messages.into_iter();
    let opening: Opening = messages
        .take_while(|message| message.role != Role::Assistant)
        .filter(|message| message.role == Role::User)
        .flat_map(|message| message.texts)
        .collect();
    if let Some(index) = openings.iter().position(|seen| *seen == opening) {
        return index + 1;
    }
    openings.push(opening);
    openings.len()
}

/// A row's tool calls and commands in the model's order, each as a name and an excerpt.
fn actions(run: &Timeline, number: u32, commands: &[&Command]) -> Vec<(String, String)> {
    let mut actions = Vec::new();
    for (position, call) in run.exchange(number).into_iter().flat_map(Exchange::calls) {
        if commands.iter().all(|command| command.call != Some(position)) {
            let label = run.label_of(call);
            actions.push((position.1, (label.tool, excerpt(&label.subject))));
        }
    }
    for command in commands {
        actions.push((position_of(command), ("$".into(), excerpt(&command.text.lossy()))));
    }
    actions.sort_by_key(|(position, _)| *position);
    actions.into_iter().map(|(_, action)| action).collect()
}

/// A command's position among the tool calls of its answer. A command that no call asked for comes
/// after all the calls.
pub fn position_of(command: &Command) -> usize {
    command.call.map_or(usize::MAX, |(_, position)| position)
}

/// As much of the start of `text` as a row has room for.
fn excerpt(text: &str) -> String {
    text.trim().chars().take(MAX_LINE_CHARS).collect()
}
