//! `runpen eval`: runs a suite, and prints its table.

use std::path::Path;

use runpen_config::AccessFlags;
use runpen_eval::{EvalOptions, Evaluated, Place};
use runpen_host::{Error, ErrorKind, Machine, counted};
use runpen_report::evaluation::{Evaluation, junit};
use runpen_store::Exit;
use runpen_timeline::runs;

use super::compare::INTERRUPTED;
use crate::args::{EvalArgs, On};
use crate::output;
use crate::output::one_line;
use crate::report::evaluation;

/// How many of a failed check's last lines go into JUnit's file.
const JUNIT_LINES: usize = 100;

pub fn eval(machine: &Machine, project: &Path, args: &EvalArgs) -> Result<Exit, Error> {
    let access = AccessFlags {
        net: None,
        allow_host: &args.allow_host,
        env: &args.env,
        secrets: &args.secret,
        ports: &[],
    };
    if let Some(spec_file) = runpen_eval::own_trial() {
        output::print_json(&runpen_eval::run_trial(machine, &spec_file, &access)?)?;
        return Ok(Exit::SUCCESS);
    }
    // A file that cannot be written should be found out before anything is spent.
    write_junit(machine, args, &Evaluation::default())?;
    let Evaluated { evaluation, was_interrupted, has_reached_max_cost } = if args.join.is_empty() {
        runpen_eval::evaluate(machine, &options(project, args, &access), &output::Stderr)?
    } else {
        let evaluation = runpen_eval::join_shards(machine, project, &args.suite, &args.join)?;
        Evaluated { evaluation, was_interrupted: false, has_reached_max_cost: false }
    };
    if args.json {
        output::print_json(&evaluation.to_json())?;
    } else {
        output::print(&evaluation::render(&evaluation))?;
    }
    write_junit(machine, args, &evaluation)?;
    for task in evaluation.tasks.iter().filter(|task| task.passes_at_start == Some(true)) {
        output::warning(&format!(
            "the check of `{}` passes before the agent has done anything; give it a test that fails then, with `verify_with`",
            one_line(&task.name, 80)
        ));
    }
    if was_interrupted {
        output::note("interrupted; the same command goes on from here");
        return Ok(INTERRUPTED);
    }
    if !evaluation.is_finished() {
        return Err(unfinished(&evaluation, has_reached_max_cost));
    }
    Ok(hold_to_thresholds(&evaluation))
}

fn options<'a>(
    project: &'a Path,
    args: &'a EvalArgs,
    access: &'a AccessFlags<'a>,
) -> EvalOptions<'a> {
    EvalOptions {
        project,
        suite: &args.suite,
        place: match args.on {
            On::Local => Place::Local,
            On::Kubernetes => Place::Kubernetes,
        },
        shard: args.shard,
        jobs: args.jobs.get(),
        max_dollars: args.max_cost.filter(|dollars| dollars.is_finite()),
        restarts: args.restart,
        trusts_bundles: args.trust,
        access,
    }
}

fn unfinished(evaluation: &Evaluation, has_reached_max_cost: bool) -> Error {
    let open: Vec<_> =
        evaluation.trials.iter().filter(|trial| trial.result.passed.is_none()).collect();
    let error = Error::new(
        ErrorKind::Agent,
        format!("there is no result for {}", counted(open.len(), "trial")),
    );
    if has_reached_max_cost {
        let spent = runpen_cost::dollars_text(evaluation.spent);
        return error
            .cause(format!("`--max-cost` was reached, at {spent}"))
            .hint("to go on, run it again with a higher `--max-cost`");
    }
    let cause = open.iter().find_map(|trial| trial.result.error.clone());
    error
        .cause(cause.unwrap_or("a shard was stopped".into()))
        .hint("the same command runs only those again")
}

fn hold_to_thresholds(evaluation: &Evaluation) -> Exit {
    if !evaluation.is_whole() {
        output::note(
            "this is one shard; `--join` the shards' `--json` for the whole, and for its thresholds",
        );
        return Exit::SUCCESS;
    }
    let mut exit = Exit::SUCCESS;
    for sums in evaluation.sums().iter().filter(|sums| sums.is_below_threshold()) {
        let threshold = sums.threshold.unwrap_or_default();
        output::note(&format!(
            "`{}` passed {} of {}, below its threshold of {threshold}",
            one_line(sums.name, 80),
            sums.passed,
            sums.total
        ));
        exit = Exit::Code(1);
    }
    output::note("next: `runpen ui` has the grid, with a link to each trial");
    exit
}

fn write_junit(machine: &Machine, args: &EvalArgs, evaluation: &Evaluation) -> Result<(), Error> {
    let Some(file) = &args.junit else { return Ok(()) };
    let check_output = |id: &str| {
        let run = runs::open(machine, id).ok()?;
        let printed = run.record.body(run.fork_check()?.2).ok()?;
        let text = anstream::adapter::strip_str(&String::from_utf8_lossy(&printed)).to_string();
        let lines: Vec<_> = text.lines().collect();
        Some(lines[lines.len().saturating_sub(JUNIT_LINES)..].join("\n"))
    };
    let folder = file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(".".as_ref());
    std::fs::create_dir_all(folder)
        .and_then(|()| std::fs::write(file, junit(evaluation, check_output)))
        .map_err(|error| {
            Error::new(ErrorKind::Io, format!("cannot write `{}`", file.display())).cause(error)
        })
}
