//! What a list of runs shows that only their logs can tell. It is worked out once for each run, and
//! then kept in a cache that holds nothing but numbers.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use runpen_files::{Dir, create_private_dir};
use runpen_host::{Machine, Reporter, with_progress};
use runpen_store::{Exit, Status, Store, Summary};
use runpen_timeline::runs::{self, Neighbours};
use runpen_timeline::{Diff, Edit, Timeline};
use serde::{Deserialize, Serialize};

use crate::outcome::splice_failure;

/// The cache's file in the state folder. Change the number with the fields of [`RunFacts`].
const CACHE: &str = "run-facts-2";

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct RunFacts {
    /// How many files the run changed. `None` if the record cannot tell.
    pub files: Option<usize>,
    /// Whether the user's check of a fork passed. `None` if there was no check.
    pub passed: Option<bool>,
    /// Whether the run ended in the middle of a command.
    pub is_cut_off: bool,
}

type FactsById = HashMap<String, RunFacts>;

/// The facts of each of `runs`, in their order. A run that cannot be read has none.
pub fn facts_of_runs(
    machine: &Machine,
    runs: &[(Summary, Status)],
    reporter: &dyn Reporter,
) -> Vec<RunFacts> {
    let cached = std::fs::read(machine.state.join(CACHE)).unwrap_or_default();
    let mut known: FactsById = postcard::from_bytes(&cached).unwrap_or_default();
    let unknown: Vec<_> = runs.iter().filter(|(run, _)| !known.contains_key(&run.id)).collect();
    let mut of_live_runs = FactsById::new();
    let count_before = known.len();
    for ((run, status), facts) in read_facts(machine, &unknown, reporter) {
        let by_id = if *status == Status::Running { &mut of_live_runs } else { &mut known };
        by_id.insert(run.id.clone(), facts);
    }
    let facts_of =
        |id: &String| known.get(id).or(of_live_runs.get(id)).copied().unwrap_or_default();
    let facts = runs.iter().map(|(run, _)| facts_of(&run.id)).collect();
    if known.len() > count_before {
        save(machine, known);
    }
    facts
}

fn read_facts<'a>(
    machine: &Machine,
    runs: &[&'a (Summary, Status)],
    reporter: &dyn Reporter,
) -> Vec<(&'a (Summary, Status), RunFacts)> {
    if runs.is_empty() {
        return Vec::new();
    }
    let stored =
        Store::open(&machine.store).ok().and_then(|store| store.runs().ok()).unwrap_or_default();
    let projects: HashSet<_> = runs.iter().map(|(run, _)| run.project.path()).collect();
    let neighbours: HashMap<_, _> = projects
        .into_iter()
        .map(|project| (project, Neighbours::among(machine, project, &stored)))
        .collect();
    let done = AtomicUsize::new(0);
    let progress = || {
        format!(
            "reading runs for the first time: {} of {}",
            done.load(Ordering::Relaxed),
            runs.len()
        )
    };
    let read = |listed: &&'a (Summary, Status)| {
        done.fetch_add(1, Ordering::Relaxed);
        let (summary, _) = listed;
        let run = runs::open(machine, &summary.id).ok()?;
        Some((*listed, RunFacts::of(&run, &neighbours[summary.project.path()])))
    };
    with_progress(reporter, progress, || runs.par_iter().filter_map(read).collect())
}

impl RunFacts {
    fn of(run: &Timeline, neighbours: &Neighbours<'_>) -> Self {
        let has_files = run.checkpoints.iter().any(|checkpoint| !checkpoint.trees.is_empty());
        let history = neighbours.history(run).ok().filter(|_| has_files);
        Self::of_history(run, history.as_deref())
    }

    /// `history` is `None` if the record cannot tell which files changed.
    pub fn of_history(run: &Timeline, history: Option<&[Edit]>) -> Self {
        Self {
            files: history.map(|history| Diff::with_renames(run, history).files.len()),
            passed: run
                .fork_check()
                .map(|(_, exit, _)| exit == Exit::SUCCESS && splice_failure(run).is_none()),
            is_cut_off: run.cut_off_command().is_some(),
        }
    }
}

/// Writes the cache, less the runs that are gone. A failure only costs time.
fn save(machine: &Machine, mut known: FactsById) {
    let Ok(store) = Store::open(&machine.store) else { return };
    known.retain(|id, _| store.has_run(id));
    let bytes = postcard::to_stdvec(&known).unwrap_or_default();
    let _ = create_private_dir(&machine.state)
        .and_then(|()| Dir::open(&machine.state)?.write(CACHE, &bytes, 0o600));
}
