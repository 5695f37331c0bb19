//! How a fork's agent is started, and what goes into its requests.

use std::ffi::OsString;
use std::io;

use runpen_agents::ProviderKey;
use runpen_dialect::Dialect;
use runpen_replay::{add_prompt, system_messages_to_notes};
use runpen_store::{Fork, Hash, Launch, Stdin};
use runpen_timeline::{Exchange, Timeline};
use serde_json::Value;

use super::ForkWish;
use super::aim::Aim;
use crate::Error;

/// The recorded launch, with what the user gives a run today.
pub fn launch(recorded: &Timeline, today: &Launch, wish: &ForkWish<'_>) -> Launch {
    let mut launch =
        Launch { parent: Some(recorded.run.summary.id.clone()), ..recorded.launch.clone() };
    let is_typed = launch.interactive && wish.may_type;
    if launch.interactive && !is_typed {
        launch.stdin = Stdin::Null;
    }
    (launch.interactive, launch.on_terminal) = (is_typed, [is_typed; 2]);
    (launch.reaches_only_model, launch.switches.no_box) = (today.reaches_only_model, false);
    launch
        .loopback
        .extend(today.loopback.iter().filter(|it| !recorded.launch.loopback.contains(it)).cloned());
    // The store has only placeholders for the secret ones.
    let terminal = ["TERM", "COLORTERM"].into_iter().filter(|_| is_typed);
    let given = wish.plan.variables.iter().map(|(name, _)| &**name).chain(terminal);
    let is_key = |name: &&str| runpen_agents::is_provider_variable(name);
    launch.env.extend(
        given
            .filter(|it| !is_key(it))
            .filter_map(|name| Some((name.into(), today.env.get(name)?.clone()))),
    );
    launch
}

/// Fills in `launch.fork`. `keep` stores the history. Gives the key of another provider.
pub fn aim_at(
    launch: &mut Launch,
    recorded: &Timeline,
    asked: &Exchange,
    wish: &ForkWish<'_>,
    aim: Aim,
    keep: impl Fn(&[u8]) -> io::Result<Hash>,
) -> Result<Option<ProviderKey>, Error> {
    let (id, step, dialect) = (&recorded.run.summary.id, wish.step, asked.request.dialect);
    let mut history: Value = serde_json::from_slice(&recorded.run.body(asked.request.body)?)
        .map_err(|why| Error::new(format!("the request of step {step} cannot be read: {why}")))?;
    let (mut args, forking) = (
        Vec::<OsString>::from_iter(launch.full_args.iter().map(|it| it.0.clone())),
        recorded.agent.forking(),
    );
    let earlier = recorded.launch.fork.as_ref();
    let mut marker = earlier.and_then(|it| it.marker.clone());
    if let Some(forking) = forking.as_ref().filter(|_| recorded.launch.interactive) {
        let old: Vec<_> = recorded
            .prompts()
            .first()
            .map(|it| it.1)
            .into_iter()
            .chain(marker.as_deref())
            .collect();
        let new = format!("Go on from step {step} of run {id}.");
        args = forking.opening_with(&args, &old, &new, launch.interactive);
        marker = Some(new);
    }
    let (mut model, destination, key) = match aim {
        Aim::Own(model) => (model, None, None),
        Aim::Elsewhere(destination, key) => (None, Some(destination), key),
    };
    if dialect == Dialect::Messages && model.is_some() && model != asked.request.model {
        system_messages_to_notes(&mut history);
    }
    // An agent that knows the model asks it in the way that it needs.
    let is_told = model
        .take_if(|it| forking.is_some_and(|forking| forking.choose_model(&mut args, it)))
        .is_some();
    let model = model.or(earlier.and_then(|it| it.model.clone()).filter(|_| !is_told));
    wish.prompt.into_iter().for_each(|it| add_prompt(dialect, &mut history, it));
    launch.full_args = args.into_iter().map(Into::into).collect();

    let before = recorded
        .commands
        .iter()
        .rfind(|it| it.step.is_some_and(|it| it < step) && !recorded.is_background(it));
    let directory = before
        .and_then(|it| it.end_cwd.clone())
        .or(earlier.and_then(|it| it.directory.clone()))
        .filter(|it| *it != launch.cwd);
    launch.fork = Some(Fork {
        step,
        dialect,
        history: keep(history.to_string().as_bytes())?,
        marker,
        directory,
        model,
        destination,
    });
    Ok(key)
}
