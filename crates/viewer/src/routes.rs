//! Which answer is behind each path that the page asks its server for.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use runpen_host::{Error, Machine};
use runpen_report::list_runs;
use runpen_store::{Status, Store, Summary};
use serde::Serialize;

use crate::answers::card::{card_of, is_waiting_for_user};
use crate::answers::forks::{self, UngroupedFork};
use crate::answers::{changes, home, rows, run, step};
use crate::api::{Forks, LiveRun, RunCard};
use crate::run_cache::RunCache;
use crate::run_view::RunView;

/// How many of its newest steps are shown of each live run.
const LIVE_ROWS: usize = 3;

/// Brings the costs in some summaries up to date, for which the viewer would have to read settings.
pub type CostUpdater = fn(&Machine, &mut [Summary]);

pub struct Routes {
    machine: Machine,
    /// The project whose runs are listed. `None` lists every project's.
    project: Option<PathBuf>,
    update_costs: CostUpdater,
    views: RunCache<Arc<RunView>>,
    live_runs: RunCache<LiveRun>,
    forks: RunCache<UngroupedFork>,
}

impl Routes {
    pub fn new(machine: Machine, project: Option<PathBuf>, update_costs: CostUpdater) -> Self {
        Self {
            machine,
            project,
            update_costs,
            views: RunCache::new(2),
            live_runs: RunCache::new(100),
            forks: RunCache::new(100),
        }
    }

    /// Closes the open runs, which keep `gc` from sweeping the store, and lets edited settings be seen.
    pub fn clear_caches(&self) {
        self.views.clear();
        self.live_runs.clear();
        self.forks.clear();
    }

    /// The JSON at the path with these segments.
    pub fn get(&self, path: &[&str], query: &HashMap<String, String>) -> Result<Vec<u8>, Error> {
        let store = Store::open(&self.machine.store)?;
        let wanted = query.get("q").map_or("", String::as_str);
        match path {
            ["runs"] => {
                json(home::home(&self.machine, self.project.as_deref(), &self.priced_runs()?)?)
            }
            ["live"] => json(self.live(&store)?),
            ["search"] => json(home::search(&self.machine, &self.listed_runs()?, wanted)?),
            ["runs", name, rest @ ..] => {
                let id = self.find_id(&store, name)?;
                if rest == ["forks"] {
                    return json(self.forks_of(&store, &id)?);
                }
                let view = self.view(&store, &id)?;
                let row = |number: &str| {
                    let number = number
                        .parse()
                        .ok()
                        .filter(|number| *number == 0 || view.run.exchange(*number).is_some());
                    number.ok_or_else(nothing_there)
                };
                match rest {
                    [] => json(run::run(&view, self.card(&view)?, store.verdict(&id), |id| {
                        store.has_run(id)
                    })?),
                    ["changes"] => json(changes::changes(&view)?),
                    ["file"] => json(changes::whole_file(&view, query).ok_or_else(nothing_there)?),
                    ["search"] => json(step::matching_rows(&view, wanted)?),
                    ["rows", number] => json(step::step(&view, row(number)?, None)?),
                    ["rows", number, "request"] => json(view.request_body(row(number)?)?),
                    ["rows", number, "response"] => json(view.response_body(row(number)?)?),
                    _ => Err(nothing_there()),
                }
            }
            _ => Err(nothing_there()),
        }
    }

    fn listed_runs(&self) -> Result<Vec<(Summary, Status)>, Error> {
        Ok(list_runs(&self.machine, self.project.as_deref())?.runs)
    }

    fn priced_runs(&self) -> Result<Vec<(Summary, Status)>, Error> {
        let (mut summaries, statuses): (Vec<_>, Vec<_>) = self.listed_runs()?.into_iter().unzip();
        (self.update_costs)(&self.machine, &mut summaries);
        Ok(summaries.into_iter().zip(statuses).collect())
    }

    /// `name` is an id, the start of one, `last`, or the name of a branch.
    fn find_id(&self, store: &Store, name: &str) -> Result<String, Error> {
        if store.has_run(name) {
            return Ok(name.into());
        }
        let mut listed = self.listed_runs()?.into_iter().map(|(summary, _)| summary);
        if let Some(newest) =
            listed.find(|run| name == "last" || run.branch.as_deref() == Some(name))
        {
            return Ok(newest.id);
        }
        let mut ids = store.run_ids()?;
        ids.retain(|id| id.starts_with(name));
        match &ids[..] {
            [id] => Ok(id.clone()),
            [] => {
                Err(Error::not_found(format!("There is no run {name}. It may have been removed.")))
            }
            _ => Err(Error::not_found(format!(
                "{} runs start with {name}. Give more of the id.",
                ids.len()
            ))),
        }
    }

    fn view(&self, store: &Store, id: &str) -> Result<Arc<RunView>, Error> {
        self.views.get(store, id, || RunView::open(&self.machine, id).map(Arc::new))
    }

    fn card(&self, view: &RunView) -> Result<RunCard, Error> {
        let mut summary = [view.run.record.summary.clone()];
        (self.update_costs)(&self.machine, &mut summary);
        let fate = runpen_undo::fates(&self.machine, &summary)?.into_values().next();
        Ok(card_of(view, &summary[0], fate))
    }

    /// Oldest first, so that a new one moves none of the others.
    fn live(&self, store: &Store) -> Result<Vec<LiveRun>, Error> {
        let read = |id: &str| {
            let view = RunView::open(&self.machine, id)?;
            let is_step = |number: &u32| {
                view.run.exchange(*number).is_none_or(|exchange| exchange.request.step.is_some())
            };
            let mut numbers: Vec<_> = view.row_numbers().filter(is_step).collect();
            let newest = numbers.split_off(numbers.len().saturating_sub(LIVE_ROWS));
            Ok(LiveRun {
                run: self.card(&view)?,
                is_waiting_for_user: is_waiting_for_user(&view),
                rows: rows::rows(&view, newest.into_iter()),
            })
        };
        let live =
            self.listed_runs()?.into_iter().rev().filter(|(_, status)| *status == Status::Running);
        // A run that cannot be read is still in the list, and its own page has the error.
        Ok(live
            .filter_map(|(run, _)| self.live_runs.get(store, &run.id, || read(&run.id)).ok())
            .collect())
    }

    fn forks_of(&self, store: &Store, parent: &str) -> Result<Forks, Error> {
        let mut summaries: Vec<_> =
            store.runs()?.into_iter().rev().map(|(summary, _)| summary).collect();
        summaries.retain(|summary| summary.parent.as_deref() == Some(parent));
        let mut readable = Vec::new();
        let mut unreadable = Vec::new();
        for Summary { id, .. } in summaries {
            let read = || {
                let view = RunView::open(&self.machine, &id)?;
                Ok(forks::fork(&view, self.card(&view)?)?)
            };
            match self.forks.get(store, &id, read) {
                Ok(fork) => readable.push(fork),
                Err(_) => unreadable.push(id),
            }
        }
        Ok(Forks { groups: forks::grouped(readable), unreadable })
    }
}

fn json(answer: impl Serialize) -> Result<Vec<u8>, Error> {
    Ok(serde_json::to_vec(&answer).map_err(std::io::Error::from)?)
}

fn nothing_there() -> Error {
    Error::not_found("There is nothing at this address.")
}
