//! All of one row, and the search through a run's rows.

use std::collections::HashMap;
use std::io;

use rayon::prelude::*;
use runpen_dialect::ToolCall;
use runpen_store::{Exit, Stream};
use runpen_timeline::{CallPosition, Command, Exchange};
use serde_json::Value;

use super::changes::{Scope, changed_files, changed_files_within};
use super::rows::position_of;
use crate::api::{Action, Badge, DiffLine, LineKind, ModelCall, Output, Step, Tone};
use crate::run_view::{Audience, RunView};
use crate::text::diff::{bare_line, diff_lines, lines_of};
use crate::text::markdown::markdown;
use crate::text::terminal::output;

/// The names that agents give to the two texts of a replacement.
const REPLACEMENT_FIELDS: [[&str; 2]; 3] =
    [["old_string", "new_string"], ["oldString", "newString"], ["old_str", "new_str"]];

/// What the model was told of its tool calls.
pub type ToolResults = HashMap<CallPosition, String>;

/// The results for all rows, which is much faster than to look for each.
pub fn all_results(view: &RunView) -> ToolResults {
    view.run.tool_results(|position| !is_shown_as_command(view, position))
}

fn is_shown_as_command(view: &RunView, position @ (row, index): CallPosition) -> bool {
    let call = view.run.exchange(row).and_then(|exchange| exchange.answer.calls.get(index));
    view.commands_of(row).iter().any(|command| command.call == Some(position))
        && call.is_some_and(|call| view.run.agent.shell_command(call).is_some())
}

pub fn step(view: &RunView, row: u32, results: Option<&ToolResults>) -> io::Result<Step> {
    let exchange = view.run.exchange(row);
    let mut actions = Vec::new();
    if let Some(exchange) = exchange {
        for (position, call) in
            exchange.calls().filter(|(position, _)| !is_shown_as_command(view, *position))
        {
            let result = match results {
                Some(results) => results.get(&position).cloned(),
                None => view.run.result_of(exchange, &call.id).map(|result| result.text),
            };
            actions.push((position.1, tool_action(view, exchange, call, result)));
        }
    }
    for command in view.commands_of(row) {
        actions.push((position_of(command), command_action(view, command)?));
    }
    actions.sort_by_key(|(position, _)| *position);
    let [files, outside_files] = changed_files(view, Scope::Row(row));
    Ok(Step {
        call: exchange.map(|exchange| model_call(view, exchange)),
        actions: actions.into_iter().map(|(_, action)| action).collect(),
        files,
        outside_files,
        next_lines: exchange
            .and_then(|exchange| exchange.request.step)
            .map_or_else(Vec::new, |step| next_lines(view, step)),
    })
}

fn next_lines(view: &RunView, step: u32) -> Vec<String> {
    let id = view.run.id();
    let can_fork = view.audience == Audience::Owner && view.has_files();
    let undo = view.can_undo().then(|| format!("runpen undo {id} --to {step}"));
    undo.into_iter().chain(can_fork.then(|| format!("runpen fork {id} --from {step}"))).collect()
}

fn model_call(view: &RunView, exchange: &Exchange) -> ModelCall {
    let Exchange { request, answer, .. } = exchange;
    let prompt = request.prompt.as_deref().map(|start| match request.step {
        Some(step) => view.run.whole_prompt(step, start),
        None => start.into(),
    });
    let bad_status = exchange.status().filter(|_| !exchange.succeeded());
    let error = answer
        .error
        .clone()
        .or(bad_status.map(|status| format!("The provider answered with status {status}.")));
    ModelCall {
        model: request.model.clone(),
        url: request.url.clone(),
        has_answer: exchange.status().is_some(),
        prompt: prompt.map(|prompt| as_written(prompt.into())),
        reasoning: markdown(&answer.reasoning),
        said: markdown(&answer.text),
        error: error.map(output),
    }
}

fn tool_action(
    view: &RunView,
    exchange: &Exchange,
    call: &ToolCall,
    result: Option<String>,
) -> Action {
    let label = view.run.label_of(call);
    let mut fields = match &call.input {
        Value::Object(fields) => fields.clone(),
        input => [("input".to_owned(), input.clone())].into_iter().collect(),
    };
    let edit = take_edit(&mut fields);
    // A label that names no subject is the whole input, which the fields show better.
    let has_subject = !label.subject.contains('\n') && !label.subject.starts_with('{');
    let text = if has_subject { label.subject } else { String::new() };
    let in_project =
        view.run.launch.roots.first().map(|root| format!("{}/{text}", root.path.lossy()));
    fields.retain(|_, value| {
        value.as_str().is_none_or(|value| value != text && Some(value) != in_project.as_deref())
    });
    let shown = |value: Value| match value {
        Value::String(text) => as_written(text),
        other => output(format!("{other:#}")),
    };
    let status = match result {
        _ if view.run.failure_of(exchange, &call.id).is_some() => {
            Some(Badge::new("failed", Tone::Bad))
        }
        None if view.is_live() => Some(Badge::new("no result yet", Tone::Live)),
        None => Some(Badge::new("no result", Tone::Warn)),
        Some(_) => None,
    };
    Action {
        tool: Some(label.tool),
        text,
        status,
        input: fields.into_iter().map(|(name, value)| (name, shown(value))).collect(),
        edit,
        output: output(result.unwrap_or_default()),
        ..Action::default()
    }
}

/// Removes the `fields` that hold a replacement or a patch, and returns that as a diff.
fn take_edit(fields: &mut serde_json::Map<String, Value>) -> Vec<DiffLine> {
    for names in REPLACEMENT_FIELDS {
        if let [Some(old), Some(new)] = names.map(|name| fields.get(name).and_then(Value::as_str)) {
            let lines = diff_lines(
                &lines_of(&format!("{old}\n"), None),
                &lines_of(&format!("{new}\n"), None),
            );
            fields.retain(|name, _| !names.contains(&name.as_str()));
            // Where in its file the text stands is not known.
            return lines
                .into_iter()
                .map(|line| DiffLine { old: None, new: None, ..line })
                .collect();
        }
    }
    let is_patch =
        |value: &Value| value.as_str().is_some_and(|text| text.starts_with("*** Begin Patch"));
    let name = fields.iter().find(|(_, value)| is_patch(value)).map(|(name, _)| name.clone());
    let patch = name.and_then(|name| fields.shift_remove(&name)).unwrap_or_default();
    let patch_line = |line: &str| match line.split_at_checked(1) {
        Some(("+", text)) => bare_line(LineKind::Added, text),
        Some(("-", text)) => bare_line(LineKind::Removed, text),
        Some((" ", text)) => bare_line(LineKind::Same, text),
        _ => bare_line(LineKind::Same, line),
    };
    patch.as_str().unwrap_or_default().lines().map(patch_line).collect()
}

fn command_action(view: &RunView, command: &Command) -> io::Result<Action> {
    let status = match (command.exit, command.limit) {
        (Some(exit), Some(limit)) => {
            Badge::new(format!("{exit}, at the limit {}", limit.option()), Tone::Bad)
        }
        (Some(Exit::SUCCESS), None) => Badge::new("exit 0", Tone::Good),
        (Some(exit), None) => Badge::new(exit.to_string(), Tone::Bad),
        (None, _) if view.is_live() => Badge::new("running", Tone::Live),
        (None, _) => Badge::new("never ended", Tone::Warn),
    };
    let is_in_project = view.run.launch.roots.first().is_some_and(|root| root.path == command.cwd);
    Ok(Action {
        text: command.text.lossy().into(),
        status: Some(status),
        duration_ms: command.duration_us.map(|micros| micros / 1000),
        cwd: (!is_in_project).then(|| command.cwd.lossy().into()),
        note: command.note.clone(),
        output: output(view.run.output(command, Stream::Stdout)?),
        stderr: output(view.run.output(command, Stream::Stderr)?),
        ..Action::default()
    })
}

/// The numbers of the rows that have `wanted`, in any letter case.
pub fn matching_rows(view: &RunView, wanted: &str) -> io::Result<Vec<u32>> {
    let texts = match view.searched_texts.get() {
        Some(texts) => texts,
        None => {
            let texts = read_texts(view)?;
            view.searched_texts.get_or_init(|| texts)
        }
    };
    let wanted = wanted.to_lowercase();
    Ok(texts.iter().filter(|(_, text)| text.contains(&wanted)).map(|(row, _)| *row).collect())
}

fn read_texts(view: &RunView) -> io::Result<Vec<(u32, String)>> {
    let results = all_results(view);
    let read = |row| {
        let mut text = String::new();
        let mut step = step(view, row, Some(&results))?;
        if step.files.iter().chain(&step.outside_files).any(|file| file.lines.is_none()) {
            [step.files, step.outside_files] =
                changed_files_within(view, Scope::Row(row), usize::MAX);
        }
        collect_text(&serde_json::to_value(step)?, &mut text);
        Ok((row, text.to_lowercase()))
    };
    Vec::from_iter(view.row_numbers()).into_par_iter().with_min_len(64).map(read).collect()
}

/// A text that no terminal has shown, so that no part of it can write over another.
fn as_written(text: String) -> Output {
    Output { text, styles: Vec::new() }
}

/// An exported page does the same, in `page/source.js`.
fn collect_text(value: &Value, all: &mut String) {
    match value {
        Value::Array(elements) => elements.iter().for_each(|element| collect_text(element, all)),
        Value::Object(fields) => {
            for (name, field) in fields {
                match field {
                    Value::String(text) if name == "text" || name == "tool" => {
                        all.extend([text, "\n"])
                    }
                    _ => collect_text(field, all),
                }
            }
        }
        _ => {}
    }
}
