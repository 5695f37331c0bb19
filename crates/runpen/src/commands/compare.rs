//! `runpen compare`: forks one run onto several models, and prints a table of the outcomes.

use std::ffi::OsString;
use std::sync::Arc;

use runpen_compare::{Comparison, Results};
use runpen_cost::Cost;
use runpen_host::{Error, Machine, Silent, counted};
use runpen_report::Outcome;
use runpen_run::{CheckOptions, ForkOptions};
use runpen_store::Exit;
use runpen_timeline::Timeline;
use serde_json::json;

use super::fork::ForkConfig;
use crate::args::{CompareArgs, ForkFlags};
use crate::output;
use crate::output::one_line;
use crate::report::outcome;

/// The status of a command that Ctrl-C has ended.
pub const INTERRUPTED: Exit = Exit::Code(130);

pub fn compare(machine: &Machine, parent: Timeline, args: &CompareArgs) -> Result<Exit, Error> {
    let parent = &Arc::new(parent);
    let config = ForkConfig::new(machine, parent, &args.flags, &[])?;
    let models: Vec<_> =
        args.models.iter().map(|model| model.trim()).filter(|model| !model.is_empty()).collect();
    if models.is_empty() {
        return Err(Error::usage("no model is named").hint("write `--models A,B`"));
    }
    for model in &models {
        runpen_run::check_fork(machine, parent, &config.options(args.from, Some(model)))?;
    }
    let comparison = Comparison {
        models: models
            .iter()
            .flat_map(|model| std::iter::repeat_n(*model, args.repeat.get()))
            .collect(),
        fork_args: fork_args(parent.id(), args.from, &args.flags),
        has_check: args.flags.verify.is_some(),
        jobs: args.jobs.get(),
    };
    let options = config.options(args.from, None);
    runpen_run::note_old_instructions(machine, parent, &options, &output::Stderr);
    let original = original_outcome(machine, parent, &options)?;
    let total = comparison.models.len();
    let announce = || {
        output::note(&format!(
            "starting {} of run {} from step {}",
            counted(total, "fork"),
            parent.id(),
            args.from.max(1)
        ))
    };
    let Results { outcomes, was_interrupted } =
        comparison.run(machine, announce, &|ended, outcome| {
            let model = one_line(outcome.model.as_deref().unwrap_or_default(), 80);
            output::note(&format!(
                "{ended} of {total}: {model}: {}",
                outcome::result_text(outcome)
            ));
        })?;
    if args.flags.json {
        // Each item stays one fork, as scripts expect.
        let with_original = |outcome| {
            let mut row = json!(outcome);
            row["original"] = json!(original);
            row
        };
        output::print_json(&Vec::from_iter(outcomes.iter().map(with_original)))?;
    } else {
        let label = if args.from > 1 { "original, all steps" } else { "original" };
        let model = format!("{label}: {}", original.model.as_deref().unwrap_or("no model"));
        let original = Outcome { model: Some(model), ..original };
        let outcomes: Vec<_> = [original].into_iter().chain(outcomes).collect();
        output::print(&outcome::table(&outcomes))?;
        let costs = outcomes.iter().filter_map(|outcome| outcome.cost_details.clone());
        if let Some(legend) = Cost::legend(costs) {
            output::note(&legend);
        }
        output::note("next: `runpen show RUN`, `runpen diff RUN RUN`, or `runpen apply RUN`");
    }
    Ok(if was_interrupted { INTERRUPTED } else { Exit::SUCCESS })
}

/// How the forked run itself came out. The forks' check is run on the files that it ended with.
fn original_outcome(
    machine: &Machine,
    parent: &Arc<Timeline>,
    fork: &ForkOptions<'_>,
) -> Result<Outcome, Error> {
    let mut outcome = Outcome { passed: None, ..Outcome::of(parent)? };
    let Some(command) = fork.check else { return Ok(outcome) };
    let project = parent.launch.roots.first().map(|root| root.path.path());
    let folder = project.and_then(|project| parent.launch.cwd.path().strip_prefix(project).ok());
    let options = CheckOptions {
        command,
        folder: folder.unwrap_or("".as_ref()),
        from_today: &fork.check_files.paths,
        resources: fork.resources,
        has_time_limit: true,
        fallback: fork.fallback,
    };
    output::note("checking the files that the original run ended with");
    let last = parent.checkpoints.len().saturating_sub(1);
    let check = |()| runpen_run::check_checkpoint(machine, parent, last, &options, &Silent);
    match runpen_run::ensure_checkable(parent, &options).and_then(check) {
        Ok(result) => outcome.passed = Some(result.exit == Exit::SUCCESS),
        Err(error) if error.kind() == runpen_host::ErrorKind::Interrupted => return Err(error),
        Err(error) => outcome.error = Some(format!("not checked: {error}")),
    }
    Ok(outcome)
}

/// The flags that were given to `compare`, as arguments for `runpen fork`.
fn fork_args(parent: &str, step: u32, flags: &ForkFlags) -> Vec<OsString> {
    let ForkFlags {
        prompt,
        with,
        agent,
        verify,
        verify_with,
        caps,
        net,
        allow_host,
        env,
        secret,
        bounds,
        json: _,
    } = flags;
    let mut flag_values = vec![
        ("from", Some(step.to_string())),
        ("prompt", prompt.clone()),
        ("verify", verify.clone()),
        ("memory", bounds.memory.map(|bound| bound.to_string())),
        ("processes", bounds.processes.map(|bound| bound.to_string())),
        ("net", net.map(|net| format!("{net:?}").to_lowercase())),
    ];
    flag_values.extend(allow_host.iter().map(|host| ("allow-host", Some(host.to_string()))));
    flag_values.extend(secret.iter().map(|rule| ("secret", Some(rule.to_string()))));
    let mut args = vec![OsString::from(parent)];
    for (flag, value) in flag_values {
        if let Some(value) = value {
            args.push(format!("--{flag}={value}").into());
        }
    }
    args.extend(caps.arguments().into_iter().map(OsString::from));
    let paths =
        [("--with=", &with[..]), ("--verify-with=", verify_with), ("--agent=", agent.as_slice())];
    for (flag, paths) in paths {
        args.extend(
            paths.iter().map(|path| OsString::from_iter([flag.as_ref(), path.as_os_str()])),
        );
    }
    for variable in env {
        args.extend(["--env".into(), variable.clone()]);
    }
    args
}
