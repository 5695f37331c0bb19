//! `runpen bisect`: tries the user's check on a run's checkpoints, and shows how far it has got.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use runpen_compare::Interrupts;
use runpen_host::{Error, ErrorKind, Machine, Notices};
use runpen_run::{CheckOptions, CheckResult};
use runpen_store::{Exit, GapKind, Uncovered};
use runpen_timeline::bisect::{Candidates, Search, Trial};
use runpen_timeline::{Timeline, continued_run, runs};

use crate::args::BisectArgs;
use crate::output;
use crate::output::{DIM, GREEN, RED, YELLOW, duration, listed};
use crate::report::bisect::{Bisection, place_of};
use crate::report::excerpts::{Extent, output_lines};
use crate::report::gap_lines;

/// The statuses of a shell that could not start its command.
const NOT_STARTED: [Exit; 2] = [Exit::Code(126), Exit::Code(127)];

/// The status is 1 unless one change was found.
pub fn bisect(
    machine: &Machine,
    cwd: &Path,
    run: Timeline,
    args: &BisectArgs,
) -> Result<Exit, Error> {
    let run = Arc::new(run);
    let check = args.command_line();
    if check.trim().is_empty() {
        return Err(
            Error::usage("the check is empty").hint("name one, as in `runpen bisect -- make test`")
        );
    }
    let from_today: Vec<_> =
        args.with.iter().map(|path| in_project(&run, cwd, path)).collect::<Result<_, _>>()?;
    let options = CheckOptions {
        command: &check,
        folder: start_folder(&run, cwd),
        from_today: &from_today,
        has_time_limit: false,
        fallback: runpen_config::fallback_backend,
        resources: runpen_config::replay_resources(machine, &run, args.bounds)?,
    };
    runpen_run::ensure_checkable(&run, &options)?;
    let history = runs::history(machine, &run)?;
    let candidates = Candidates::new(&run, &history, args.from, args.to)?;
    warn_of_blind_spots(&run);

    let search = Search::new(candidates.states.len());
    let mut bisection = Bisection {
        run: &run,
        check: &check,
        candidates: &candidates,
        search,
        results: HashMap::new(),
    };
    try_states(machine, &run, &options, &mut bisection)?;
    if args.json {
        output::print_json(&bisection.json())?;
    } else {
        let earlier_run = run.launch.parent.clone().or(continued_run(machine, &run)?);
        output::print(&bisection.text(earlier_run.as_deref())?)?;
    }
    Ok(Exit::Code((!bisection.is_conclusive()).into()))
}

/// Where the user stands in the project. From anywhere else, it is where the run's agent started.
fn start_folder<'a>(run: &'a Timeline, cwd: &'a Path) -> &'a Path {
    let recorded =
        || run.launch.cwd.path().strip_prefix(run.launch.roots.first()?.path.path()).ok();
    cwd.strip_prefix(run.project()).ok().or_else(recorded).unwrap_or(Path::new(""))
}

/// The path of `--with`, relative to the project.
fn in_project(run: &Timeline, cwd: &Path, typed: &Path) -> Result<PathBuf, Error> {
    let path = runpen_files::absolute_path(cwd, typed);
    let relative =
        path.strip_prefix(run.project()).ok().filter(|relative| relative.file_name().is_some());
    match relative {
        Some(relative) if path.symlink_metadata().is_ok() => Ok(relative.into()),
        _ => Err(Error::usage(format!(
            "`{}` is no file or folder in the run's project",
            typed.display()
        ))
        .hint(format!("`--with` takes one below `{}`", run.project().display()))),
    }
}

/// Says which changes of the run no try can tell apart.
fn warn_of_blind_spots(run: &Timeline) {
    let mut gaps = run.gaps();
    gaps.retain(|gap| matches!(gap.kind, GapKind::Interrupted | GapKind::Checkpoint));
    output::print_stderr(&gap_lines(&gaps));
    let saved =
        run.uncovered_writes(0).into_iter().filter(|(content, _)| *content == Uncovered::Saved);
    let paths: Vec<_> = saved.map(|(_, path)| path.to_string_lossy().into_owned()).collect();
    if let Some(paths) = listed(&paths) {
        output::warning(&format!(
            "the run changed dependencies or large files, of which every try has today's version: {paths}"
        ));
    }
}

/// Runs the check in each state that the search asks for.
fn try_states(
    machine: &Machine,
    run: &Arc<Timeline>,
    options: &CheckOptions<'_>,
    bisection: &mut Bisection<'_>,
) -> Result<(), Error> {
    // A box catches these signals only while its check runs.
    let interrupts = Interrupts::catch()?;
    let mut shown_notices = HashSet::new();
    while let Some(state) = bisection.search.next_state() {
        if interrupts.has_arrived() {
            return Err(Error::new(ErrorKind::Interrupted, "interrupted"));
        }
        let place = place_of(run, bisection.candidates, state);
        let number = bisection.search.tries() + 1;
        let most = bisection.search.tries() + bisection.search.tries_left();
        output::print_stderr(&format!(
            "{DIM}runpen:{DIM:#} try {number} of about {most}, {place}: "
        ));
        let notices = Notices::default();
        let started = Instant::now();
        let checkpoint = bisection.candidates.states[state].checkpoint;
        let result = runpen_run::check_checkpoint(machine, run, checkpoint, options, &notices);
        let trial = result.as_ref().ok().and_then(|result| Trial::of(result.exit));
        let took = duration(started.elapsed().as_micros() as u64);
        output::print_stderr(&format!("{}, {took}\n", trial_word(trial)));
        for notice in notices.take() {
            if shown_notices.insert(notice.clone()) {
                output::note(&notice);
            }
        }

        let result = result?;
        match trial {
            Some(trial) if number > 1 || !NOT_STARTED.contains(&result.exit) => {
                bisection.search.record(state, trial)
            }
            _ => return Err(abort(&place, &result)),
        }
        bisection.results.insert(state, result);
    }
    Ok(())
}

fn trial_word(trial: Option<Trial>) -> String {
    match trial {
        Some(Trial::Passed) => format!("{GREEN}passes{GREEN:#}"),
        Some(Trial::Failed) => format!("{RED}fails{RED:#}"),
        Some(Trial::Skipped) => format!("{YELLOW}skipped{YELLOW:#}"),
        None => "stopped".into(),
    }
}

/// Prints the check's last words, and returns the error for a status that ends the search.
fn abort(place: &str, CheckResult { exit, output }: &CheckResult) -> Error {
    output::print_stderr(&output_lines(output, "  ", Extent { lines: 5, width: 200 }));
    if NOT_STARTED.contains(exit) {
        return Error::not_found(format!(
            "the check could not be started {place}: it ended with {exit}"
        ))
        .hint(
            "if it is newer than that, add `--with PATH`, or begin at a later step with `--from N`",
        )
        .hint("it has the run's PATH and not today's, so name a program by its path, such as `.venv/bin/pytest`");
    }
    Error::usage(format!("the check ended with {exit} {place}, which stops a bisection, as in git"))
        .hint("to count a crash as a failure, end the check with `|| exit 1`")
}
