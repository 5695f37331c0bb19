//! How a fork's agent is started, and which history goes into its requests.

use std::ffi::OsString;

use runpen_agents::is_provider_variable;
use runpen_dialect::Dialect;
use runpen_files::OsText;
use runpen_host::{Error, ErrorKind};
use runpen_matching::{
    Outlines, add_prompt, continued_answer, outlines_for, restore_kept_history,
    system_messages_to_notes,
};
use runpen_secrets::Masker;
use runpen_store::{Destination, Stdin};
use runpen_timeline::{Exchange, Timeline};
use serde_json::Value;

use crate::launch::definition::{ForkPoint, Launch};
use crate::modes::fork::options::{ForkOptions, ForkOutput};
use crate::modes::fork::target::Target;
use crate::modes::fork::variant::{put_files_into_history, variant_of};

/// Gives the recorded launch the terminal, the network and the variables that the user gives it `today`.
pub fn add_current_access(launch: &mut Launch, today: &Launch, options: &ForkOptions<'_>) {
    let terminal = &mut launch.terminal;
    let is_typed = terminal.is_interactive && options.output == ForkOutput::Terminal;
    if terminal.is_interactive && !is_typed {
        terminal.stdin = Stdin::Null;
    }
    terminal.is_interactive = is_typed;
    terminal.outputs_on_terminal = [is_typed; 2];

    launch.switches.no_box = false;
    launch.network.use_gateway_of(&today.network);
    launch.network.reaches_only_model = today.network.reaches_only_model;
    for port in &today.network.loopback {
        if !launch.network.loopback.contains(port) {
            launch.network.loopback.push(port.clone());
        }
    }

    // The store has only placeholders for the secret variables, so they come from today.
    let mut names: Vec<_> =
        options.access.variables.iter().map(|(name, _)| name.as_str()).collect();
    if launch.is_in_pod() {
        names = options.access.named_variables.iter().map(String::as_str).collect();
    }
    if is_typed {
        names.extend(["TERM", "COLORTERM"]);
    }
    for name in names {
        if !is_provider_variable(name)
            && let Some(value) = today.env.agent.get(name)
        {
            launch.env.agent.insert(name.into(), value.clone());
        }
    }
}

/// Sets the launch's fork point to the parent's `exchange`, and gives the agent its arguments for that.
pub fn set_fork_point(
    launch: &mut Launch,
    parent: &Timeline,
    exchange: &Exchange,
    options: &ForkOptions<'_>,
    target: Target,
    masker: &Masker,
) -> Result<(), Error> {
    let step = options.step;
    let dialect = exchange.request.dialect;
    let mut history = whole_request(parent, exchange)?;
    let mut args: Vec<OsString> = launch.program.args.iter().map(|arg| arg.0.clone()).collect();
    let forking = parent.agent.profile().forking;
    // The parent may be a fork itself, whose choices hold unless they are made anew.
    let parent_fork = parent.launch.fork.as_ref();

    // An agent that was typed into has no prompt among its arguments, so it is given one to start with.
    let mut marker = parent_fork.and_then(|fork| fork.marker.clone());
    if parent.launch.interactive
        && let Some(forking) = forking
    {
        let first_prompt = parent.prompts().first().map(|(_, prompt)| *prompt);
        let old_prompts: Vec<_> = first_prompt.into_iter().chain(marker.as_deref()).collect();
        let new_prompt = format!("Go on from step {step} of run {}.", parent.id());
        args = forking.args_with_prompt(
            &args,
            &old_prompts,
            &new_prompt,
            launch.terminal.is_interactive,
        );
        marker = Some(new_prompt);
    }

    let outlines = match marker {
        Some(_) => Outlines::default(),
        None => {
            let inherited = launch.lineage.fork.as_ref().map(|fork| &fork.history);
            let inherited = inherited.and_then(|json| serde_json::from_slice(json).ok());
            outlines_for(parent, exchange, &history, inherited.as_ref())
        }
    };
    outlines.store_in(&mut history);
    put_files_into_history(&mut history, parent, options);

    let (model, destination) = aim_at(target, parent, exchange, &mut history, &mut args);
    if let Some(prompt) = options.prompt {
        add_prompt(dialect, &mut history, prompt);
    }

    let directory = directory_before(parent, step)
        .filter(|directory| directory.bytes() != launch.program.cwd.as_os_str().as_encoded_bytes());
    let history = masker.mask(history.to_string().as_bytes()).into_owned();
    launch.program.args = args.into_iter().map(Into::into).collect();
    launch.lineage.fork = Some(ForkPoint {
        step,
        dialect,
        history,
        marker,
        directory,
        model,
        destination,
        adds_prompt: false,
        prompt: options.prompt.map(|prompt| masker.mask_text(prompt)),
        comparison: options.comparison.clone(),
        variant: variant_of(options),
    });
    Ok(())
}

/// Fits `history` and the agent's `args` to `target`. Returns the model and the provider that the proxy
/// must put in the place of the agent's own.
pub fn aim_at(
    target: Target,
    parent: &Timeline,
    exchange: &Exchange,
    history: &mut Value,
    args: &mut Vec<OsString>,
) -> (Option<String>, Option<Destination>) {
    let (model, destination) = match target {
        Target::OwnProvider { model } => (model, None),
        Target::OtherProvider { destination, .. } => (None, Some(destination)),
    };
    let is_new_model = model.is_some() && model != exchange.request.model;
    if exchange.request.dialect == Dialect::Messages && is_new_model {
        system_messages_to_notes(history);
    }
    let forking = parent.agent.profile().forking;
    let model = match model {
        // An agent that is told the model fits its requests to that model, so the proxy need not.
        Some(model) if forking.is_some_and(|forking| forking.choose_model(args, &model)) => None,
        Some(model) => Some(model),
        None => parent.launch.fork.as_ref().and_then(|fork| fork.model.clone()),
    };
    (model, destination)
}

/// The request of `exchange`, with any part of its history that the provider kept.
pub fn whole_request(parent: &Timeline, exchange: &Exchange) -> Result<Value, Error> {
    let step = exchange.request.step.unwrap_or_default();
    let mut request: Value = serde_json::from_slice(&parent.record.body(exchange.request.body)?)
        .map_err(|error| {
            Error::new(ErrorKind::Store, format!("the request of step {step} cannot be read"))
                .cause(error)
        })?;
    let read_request = |earlier: &Exchange| -> Value {
        let body = parent.record.body(earlier.request.body).unwrap_or_default();
        serde_json::from_slice(&body).unwrap_or_default()
    };
    let is_earlier = |other: &&Exchange| other.request.exchange < exchange.request.exchange;
    let earlier = parent.exchanges.iter().rev().filter(is_earlier);
    let answered = earlier.clone().filter_map(|earlier| {
        let answer = parent.record.body(earlier.response.as_ref()?.body).ok()?;
        Some((answer, move || read_request(earlier)))
    });
    restore_kept_history(&mut request, answered);

    let conversation = &request["conversation"];
    let is_in_conversation =
        |other: &Exchange| read_request(other)["conversation"] == *conversation;
    let field = if request["thread"].is_object() && continued_answer(&request).is_some() {
        "thread"
    } else if !conversation.is_null() && earlier.clone().any(is_in_conversation) {
        "conversation"
    } else {
        return Ok(request);
    };
    let message = format!(
        "the provider kept the history of step {step} under `{field}`, and it cannot be rebuilt from run {}",
        parent.id()
    );
    Err(Error::not_found(message).hint("fork from a step whose request has its whole history"))
}

/// Where the parent's last command before `step` ended.
fn directory_before(parent: &Timeline, step: u32) -> Option<OsText> {
    let last_command = parent.commands.iter().rfind(|command| {
        command.step.is_some_and(|command_step| command_step < step)
            && !parent.is_background(command)
    });
    let inherited = || parent.launch.fork.as_ref()?.directory.clone();
    last_command.and_then(|command| command.end_cwd.clone()).or_else(inherited)
}
