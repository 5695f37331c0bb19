//! `runpen replay`: runs a recording again, and prints the verdict.

use std::sync::Arc;

use runpen_config::CapFlags;
use runpen_host::{Error, Machine};
use runpen_matching::Verdict;
use runpen_run::{ReplayOptions, Replayed};
use runpen_store::Exit;
use runpen_timeline::Timeline;
use serde_json::json;

use crate::args::ReplayArgs;
use crate::findings::RunReporter;
use crate::output;
use crate::output::Stderr;
use crate::report::cost::exit_of;
use crate::report::{gap_lines, summary, verdict};

pub fn replay(machine: &Machine, timeline: Timeline, args: &ReplayArgs) -> Result<Exit, Error> {
    let timeline = Arc::new(timeline);
    let access =
        args.loose.then(|| runpen_config::loose_access(machine, &timeline, &Stderr)).transpose()?;
    if !args.loose && args.caps != CapFlags::default() {
        return Err(Error::usage("a replay calls no model, so it has no caps")
            .hint("leave out the `--max-` option, or add `--loose` or `--from N`"));
    }
    let spending = runpen_config::loose_spending_rules(machine, &timeline, args.caps)?;
    let ignored =
        [runpen_config::replay_ignored(machine, &timeline)?, args.ignore.clone()].concat();
    let options = ReplayOptions {
        ignored: &ignored,
        is_frozen: args.frozen,
        loose: access.as_ref().map(|access| (access, &spending)),
        idle_timeout: args.idle_timeout,
        resources: runpen_config::replay_resources(machine, &timeline, args.bounds)?,
        fallback: Some(runpen_config::fallback_backend),
        known_keys: Some(runpen_config::keys_of_run),
    };
    let reporter = RunReporter::new(machine, timeline.project());
    let Replayed { judgement, live_run, notes } =
        runpen_run::replay(machine, timeline.clone(), options, &reporter)?;
    let gaps = timeline.gaps();
    if args.json {
        output::print_json(&json!({
            "run": timeline.id(),
            "verdict": judgement.verdict,
            "first_difference": judgement.differences.first(),
            "differences": judgement.differences,
            "live_run": live_run.as_ref().and_then(|run| run.id.as_ref()),
            "notes": notes,
            "gaps": gaps,
        }))?;
    } else {
        output::print(&verdict::render(&timeline, &judgement))?;
        for note in &notes {
            output::note(note);
        }
        // A verdict says nothing of what the recording lacks.
        output::print_stderr(&gap_lines(&gaps));
    }
    let Some(live_run) = live_run else {
        let strictness = if args.strict { Strictness::Strict } else { Strictness::Lenient };
        return Ok(exit_status(judgement.verdict, strictness));
    };
    output::note(
        "it went on live from the first request that had no answer, on a copy of the project",
    );
    summary::print(machine, &live_run, reporter);
    Ok(exit_of(&live_run))
}

/// Whether a replay fails when only its text differs.
#[derive(Clone, Copy, PartialEq)]
pub enum Strictness {
    Lenient,
    Strict,
}

pub fn exit_status(verdict: Verdict, strictness: Strictness) -> Exit {
    match verdict {
        Verdict::Identical => Exit::SUCCESS,
        Verdict::Drifted if strictness == Strictness::Lenient => Exit::SUCCESS,
        Verdict::Drifted | Verdict::Diverged => Exit::Code(1),
    }
}
