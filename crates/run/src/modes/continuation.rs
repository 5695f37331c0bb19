//! Has a live run go on with a recorded conversation.
//!
//! As in a fork, the agent starts afresh and the proxy puts the history into its requests. So it works
//! after a kill, after a fork and on another vendor's model, where the agent's own files would not do.

use std::ffi::OsString;

use runpen_agents::{AgentSetup, MAIN_THREAD};
use runpen_dialect::{Answer, Dialect};
use runpen_host::{Error, Machine};
use runpen_matching::{Outlines, add_answer, system_messages_to_notes};
use runpen_secrets::Masker;
use runpen_timeline::{Exchange, Timeline};

use crate::launch::definition::{ForkPoint, Launch};
use crate::launch::options::{Access, Continuation, ModelChoice};
use crate::modes::fork::options::ModelOptions;
use crate::modes::fork::start::{aim_at, whole_request};
use crate::modes::fork::target::{Target, choose_target};

/// Where the conversation's next model calls go. `setup` is the agent's set-up today.
pub fn target(
    machine: &Machine,
    Continuation { run, model }: &Continuation,
    access: &Access,
    setup: &AgentSetup,
) -> Result<Target, Error> {
    let ModelChoice::Runpens { named, providers } = model else {
        return Ok(Target::OwnProvider { model: None });
    };
    let exchange = last_step(run)?;
    let options = ModelOptions { model: named.as_deref(), providers, access };
    Ok(match choose_target(machine, run, exchange, &options, setup)? {
        // The model that runpen chose for that run is among none of the user's arguments.
        Target::OwnProvider { model: None } if run.launch.fork.is_some() => {
            Target::OwnProvider { model: exchange.request.model.clone() }
        }
        target => target,
    })
}

/// Gives `launch` the conversation's whole history, to which the agent's first prompt will be added.
pub fn add_history(
    launch: &mut Launch,
    Continuation { run, model: choice }: &Continuation,
    target: Target,
    masker: &Masker,
) -> Result<(), Error> {
    let exchange = last_step(run)?;
    let dialect = exchange.request.dialect;
    // The request that a cap has refused is no step, but has the results of the last step's calls.
    let is_refused_next = |later: &&Exchange| {
        later.request.exchange > exchange.request.exchange
            && later.request.thread == MAIN_THREAD
            && later.request.dialect == dialect
    };
    let newest = run.exchanges.iter().find(is_refused_next).unwrap_or(exchange);
    let mut history = whole_request(run, newest)?;
    let mut args: Vec<OsString> = launch.program.args.iter().map(|arg| arg.0.clone()).collect();
    let (model, destination) = match choice {
        ModelChoice::Runpens { .. } => aim_at(target, run, exchange, &mut history, &mut args),
        ModelChoice::Agents => (None, None),
    };
    // The agent may ask for any model now, and not every one takes these.
    if dialect == Dialect::Messages {
        system_messages_to_notes(&mut history);
    }
    add_answer(dialect, &mut history, &last_words(&newest.answer));
    Outlines::default().store_in(&mut history);

    launch.program.args = args.into_iter().map(Into::into).collect();
    launch.lineage.continues = Some(run.id().into());
    launch.lineage.fork = Some(ForkPoint {
        step: run.steps(),
        dialect,
        history: masker.mask(history.to_string().as_bytes()).into_owned(),
        marker: None,
        directory: None,
        model,
        destination,
        adds_prompt: true,
        prompt: None,
        comparison: None,
        variant: None,
    });
    Ok(())
}

fn last_step(run: &Timeline) -> Result<&Exchange, Error> {
    let last = run.exchanges.iter().rfind(|exchange| exchange.request.step.is_some());
    last.ok_or_else(|| Error::not_found(format!("run {} has no conversation", run.id())))
}

/// The conversation's last answer as a text. Its calls have no results, so no provider would take them.
fn last_words(answer: &Answer) -> String {
    let text = answer.text.trim();
    if answer.calls.is_empty() {
        return if text.is_empty() { "(The session ended here.)" } else { text }.into();
    }
    let calls = answer.calls.iter().map(|call| format!("\n- {} {}", call.name, call.input));
    let note =
        "(The session ended here. These calls may have been carried out in whole or in part.)";
    format!("{text}\n\n{note}{}", String::from_iter(calls)).trim().into()
}

#[test]
fn calls_that_were_cut_off_are_told_in_words() {
    let call =
        runpen_dialect::ToolCall { id: "1".into(), name: "bash".into(), input: "make".into() };
    let said =
        |text: &str, calls| last_words(&Answer { text: text.into(), calls, ..Answer::default() });
    assert_eq!(said("Done.\n", Vec::new()), "Done.");
    assert_eq!(said("", Vec::new()), "(The session ended here.)");
    assert!(said("Building.", vec![call]).ends_with("in part.)\n- bash \"make\""));
}
