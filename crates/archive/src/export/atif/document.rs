//! Joins a run's transcripts into one trajectory. The main thread's are its steps, and each other
//! one is embedded, below the trajectory whose tool call started it if that is known.

use std::collections::HashSet;

use runpen_agents::AUXILIARY_THREAD;
use serde_json::{Map, Value, json};

use super::step::{ModelCall, Source, Step, final_metrics, without_nulls};
use super::transcripts::{Place, Transcript, Transcripts};

const SCHEMA_VERSION: &str = "ATIF-v1.8";
/// A tool that starts a sub-agent has one of these words in its name.
const DELEGATING_WORDS: [&str; 2] = ["agent", "task"];
/// A shorter argument may be in a sub-agent's prompt by chance.
const MIN_ERRAND_LEN: usize = 4;
/// Readers of JSON limit its depth, so a deeper sub-agent is embedded at the top.
const MAX_DEPTH: usize = 16;

/// What all trajectories of a run share.
pub struct Header<'a> {
    pub run: &'a str,
    pub agent: &'a str,
    pub version: &'a str,
    /// How the run was started, which stands in for the steps if the main thread has none.
    pub command_line: &'a str,
}

/// The trajectory of a run. Its totals are those of all `calls`.
pub fn document(
    header: &Header<'_>,
    mut transcripts: Transcripts<'_>,
    calls: &[ModelCall],
) -> Value {
    let parents = link_subagents(header, &mut transcripts);
    let all = &transcripts.all;
    // A sub-agent starts after its parent, so going backwards finishes it first.
    let mut embedded = vec![Vec::new(); all.len()];
    let mut at_top = Vec::new();
    for (index, transcript) in all.iter().enumerate().rev().filter(|(_, side)| !is_main(side)) {
        let steps = Vec::from_iter(&transcript.steps);
        let own_calls: Vec<_> = steps.iter().filter_map(|step| step.model_call).collect();
        let children = std::mem::take(&mut embedded[index]);
        let id = trajectory_id(header, transcript);
        let side = trajectory(header, &id, Some(transcript), &steps, &own_calls, children);
        match parents[index].filter(|parent| !is_main(&all[*parent])) {
            Some(parent) => embedded[parent].insert(0, side),
            None => at_top.insert(0, side),
        }
    }
    let main: Vec<_> = all.iter().filter(|transcript| is_main(transcript)).collect();
    let mut steps: Vec<_> = main.iter().flat_map(|transcript| &transcript.steps).collect();
    let no_steps = Step::system(format!(
        "No model call was recorded on the main thread of: {}",
        header.command_line
    ));
    if steps.is_empty() {
        steps.push(&no_steps);
    }
    trajectory(header, header.run, main.first().copied(), &steps, &Vec::from_iter(calls), at_top)
}

fn trajectory(
    header: &Header<'_>,
    id: &str,
    first: Option<&Transcript<'_>>,
    steps: &[&Step<'_>],
    calls: &[&ModelCall],
    embedded: Vec<Value>,
) -> Value {
    let mut used_ids = HashSet::new();
    let numbered = (1..).zip(steps).map(|(step_id, step)| step.to_json(step_id, &mut used_ids));
    let agent = without_nulls(json!({
        "name": header.agent,
        "version": header.version,
        "model_name": first.and_then(|first| first.first_call.model.as_ref()),
        "extra": first.map(|first| json!({"thread": first.first_call.thread, "tools": first.tools})),
    }));
    let mut trajectory = json!({
        "schema_version": SCHEMA_VERSION,
        "session_id": header.run,
        "trajectory_id": id,
        "agent": agent,
        "final_metrics": final_metrics(calls, steps.len()),
    });
    trajectory["steps"] = numbered.collect();
    if !embedded.is_empty() {
        trajectory["subagent_trajectories"] = embedded.into();
    }
    trajectory
}

fn is_main(transcript: &Transcript<'_>) -> bool {
    transcript.first_call.run_step.is_some()
}

fn trajectory_id(header: &Header<'_>, side: &Transcript<'_>) -> String {
    format!("{}-{}-{}", header.run, side.first_call.thread, side.first_call.exchange)
}

/// Notes each sub-agent at the call that started it. Returns the index of each transcript's parent.
fn link_subagents(header: &Header<'_>, transcripts: &mut Transcripts<'_>) -> Vec<Option<usize>> {
    let mut parents = vec![None; transcripts.all.len()];
    for index in 0..parents.len() {
        let Some((place, position)) = starting_call(transcripts, index) else { continue };
        let ancestors = std::iter::successors(Some(place.transcript), |child| parents[*child]);
        if ancestors.count() <= MAX_DEPTH {
            let id = trajectory_id(header, &transcripts.all[index]);
            let step = &mut transcripts.all[place.transcript].steps[place.step];
            step.actions[position].subagents.push(id);
            parents[index] = Some(place.transcript);
        }
    }
    parents
}

/// The tool call that started the transcript at `index`, with its position in its step. No request
/// names that call, so it is the one with the longest argument that the sub-agent's prompt repeats.
fn starting_call(transcripts: &Transcripts<'_>, index: usize) -> Option<(Place, usize)> {
    let side = &transcripts.all[index];
    if is_main(side) || side.first_call.thread == AUXILIARY_THREAD {
        return None;
    }
    let first_input = side.steps.iter().take_while(|step| step.model_call.is_none());
    let prompts: Vec<_> = first_input.filter(|step| step.source != Source::Agent).collect();
    let mut candidates = Vec::new();
    for (place, call) in &transcripts.answers {
        if place.transcript >= index || call.exchange >= side.first_call.exchange {
            continue;
        }
        let actions = &transcripts.all[place.transcript].steps[place.step].actions;
        for (position, action) in actions.iter().enumerate().rev() {
            let tool = action.call.name.to_lowercase();
            if !DELEGATING_WORDS.iter().any(|word| tool.contains(word)) {
                continue;
            }
            let arguments = action.call.input.as_object().into_iter().flat_map(Map::values);
            let repeated = arguments
                .filter_map(|argument| Some(argument.as_str()?.trim()))
                .filter(|argument| prompts.iter().any(|step| step.message.contains(argument)));
            if let Some(len) = repeated.map(str::len).max().filter(|len| *len >= MIN_ERRAND_LEN) {
                candidates.push(((len, action.subagents.is_empty()), (*place, position)));
            }
        }
    }
    candidates.into_iter().max_by_key(|(rank, _)| *rank).map(|(_, call)| call)
}
