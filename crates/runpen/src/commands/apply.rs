//! `runpen apply`

use runpen_run::{Error, Machine, keys_today, watch_host_run_files};
use runpen_store::{Exit, Status, Store};
use runpen_timeline::Timeline;
use runpen_undo::{Present, Undos, plan_apply};

use super::undo::{finish_interrupted, write};
use crate::args::Writing;
use crate::report::undo::{Deed, Report};
use crate::{output, runs};

/// Far more than anybody forks by hand. It ends a loop in a damaged store.
const MAX_ANCESTORS: usize = 1000;

pub fn apply(machine: &Machine, fork: Timeline, how: &Writing) -> Result<Exit, Error> {
    let id = fork.run.summary.id.clone();
    runs::refuse_imported(&fork)?;
    if fork.launch.parent.is_none() {
        return Err(Error::new(format!("run {id} is no fork: it worked in the project itself"))
            .hint("`runpen list` shows the forks; `runpen redo` takes an undo back"));
    } else if fork.run.status == Status::Running {
        return Err(Error::new(format!("run {id} is still going"))
            .hint("wait for its end, or interrupt it"));
    }
    let mut lineage = vec![(fork, Vec::new())];
    while let Some(parent) = lineage
        .last()
        .and_then(|(it, _)| it.launch.parent.clone())
        .filter(|_| lineage.len() < MAX_ANCESTORS)
    {
        let parent = runs::open(machine, &parent)?;
        let history = runs::history(machine, &parent)?;
        lineage.push((parent, history));
    }
    let (fork, store) = (&lineage[0].0, Store::open(&machine.store)?);
    let (objects, keys) =
        (store.pack_on_top_of(fork.run.objects.clone()), keys_today(machine, fork));
    let (present, undos) = (
        Present { objects: &objects, keys: &keys },
        Undos::open(&store, fork.run.summary.project.path())?,
    );
    finish_interrupted(&undos, &present, how)?;
    let (plan, warning) = (plan_apply(&lineage, &present)?, watch_host_run_files(machine, fork));
    let report = Report { run: fork, deed: Deed::Apply, how, beyond: Vec::new() };
    let status = write(&report, plan, |plan| undos.apply(&id, plan, &present))?;
    warning()
        .filter(|_| !how.dry_run && status == super::SUCCESS)
        .iter()
        .for_each(|it| output::warning(it));
    Ok(status)
}
