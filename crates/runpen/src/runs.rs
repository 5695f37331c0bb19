//! Finds the run that the user means.

use std::path::Path;

use runpen_run::{Error, Machine};
use runpen_store::Store;
use runpen_timeline::Timeline;

pub fn open(machine: &Machine, id: &str) -> Result<Timeline, Error> {
    let timeline = Store::open(&machine.store)?.open_run(id).and_then(Timeline::new);
    timeline.map_err(|error| Error::new(format!("cannot read run {id}: {error}")))
}

/// `wanted` is an id, a unique start of one, or `last` for the project's newest run.
pub fn find(machine: &Machine, project: &Path, wanted: &str) -> Result<Timeline, Error> {
    let runs = Store::open(&machine.store)?.runs()?;
    let mut summaries = runs.iter().map(|(summary, _)| summary);
    if wanted == "last" {
        let Some(last) = summaries.find(|summary| summary.project.path() == project) else {
            let hint = if runs.is_empty() {
                "record one with `runpen claude`, or try `runpen demo`"
            } else {
                "runpen list --all"
            };
            return Err(
                Error::new(format!("there is no run for `{}`", project.display())).hint(hint)
            );
        };
        return open(machine, &last.id);
    }
    let matching: Vec<_> = summaries
        .map(|summary| &*summary.id)
        .filter(|id| !wanted.is_empty() && id.starts_with(wanted))
        .collect();
    match matching[..] {
        [id] => open(machine, id),
        [] => Err(Error::new(format!("there is no run `{wanted}`")).hint("runpen list --all")),
        [first, ..] => Err(Error::new(format!("{} runs start with `{wanted}`", matching.len()))
            .hint(format!("give more of the id, such as `{first}`; see `runpen list --all`"))),
    }
}
