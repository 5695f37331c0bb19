//! The JSON behind each path that the page asks its server for. `page/types.d.ts` has the shapes.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use runpen_host::{Error, Machine};
use runpen_report::{Outcome, json, list_runs};
use runpen_store::{Status, Store, Summary};
use serde_json::{Value, json};

use crate::run_cache::RunCache;
use crate::run_view::RunView;

/// What the viewer needs from the command line, to report forks as `runpen compare` does.
pub struct ForkReporting {
    /// Brings the cost in a summary up to date. It is called each time, so it sees edited settings.
    pub update_cost: fn(&Machine, &mut Summary),
    /// Puts an outcome into a few words, such as `passed`.
    pub result_text: fn(&Outcome) -> String,
}

pub struct Routes {
    pub machine: Machine,
    /// The project whose runs are listed. `None` lists every project's.
    pub project: Option<PathBuf>,
    pub cache: Arc<RunCache>,
    pub forks: ForkReporting,
}

impl Routes {
    /// The JSON at the path with these segments. `None` if there is no such route.
    pub fn get(&self, path: &[&str]) -> Result<Option<Value>, Error> {
        let store = Store::open(&self.machine.store)?;
        Ok(match path {
            ["runs"] => Some(json::run_list(&list_runs(&self.machine, self.project.as_deref())?)),
            ["runs", id, ..] if !store.has_run(id) => {
                return Err(Error::not_found(format!("There is no run `{id}`.")));
            }
            ["runs", id] => Some(self.overview(&store, id)?),
            ["runs", id, "forks"] => Some(self.forks_of(&store, id)?),
            ["runs", id, rest @ ..] => part_of_run(&*self.cache.get(&self.machine, id)?, rest)?,
            _ => None,
        })
    }

    fn overview(&self, store: &Store, id: &str) -> Result<Value, Error> {
        let view = self.cache.reload(&self.machine, id)?;
        let mut outline = json::outline(&view.run)?;
        outline["replay"] = json!(store.verdict(id));
        Ok(view.overview(outline))
    }

    /// The forks of the run `parent`, oldest first.
    fn forks_of(&self, store: &Store, parent: &str) -> Result<Value, Error> {
        let oldest_first = store.runs()?.into_iter().rev();
        oldest_first
            .filter(|(summary, _)| summary.parent.as_deref() == Some(parent))
            .map(|(summary, _)| self.fork(&summary.id))
            .collect()
    }

    fn fork(&self, id: &str) -> Result<Value, Error> {
        let mut view = RunView::open(&self.machine, id)?;
        (self.forks.update_cost)(&self.machine, &mut view.run.record.summary);
        let run = &view.run;
        let outcome = Outcome::of(run)?;
        let last_step = run.exchanges.iter().rfind(|exchange| exchange.request.step.is_some());
        let mut fork = json!(outcome);
        fork["result"] = match run.record.status {
            Status::Running => "running".into(),
            _ => (self.forks.result_text)(&outcome).into(),
        };
        fork["from"] = json!(run.launch.fork.as_ref().map(|fork| fork.step));
        fork["said"] = json!(last_step.map(|exchange| &exchange.answer.text));
        fork["patches"] = view.patches()?;
        Ok(fork)
    }
}

/// The routes below `runs/ID`, where `path` is what follows the id.
fn part_of_run(view: &RunView, path: &[&str]) -> io::Result<Option<Value>> {
    let exchange = path.first().and_then(|segment| segment.parse().ok());
    Ok(Some(match (path, exchange) {
        (["patches"], _) => view.patches()?,
        (["details"], _) => {
            view.row_numbers().map(|number| view.detail(number)).collect::<io::Result<_>>()?
        }
        ([_], Some(number)) => view.detail(number)?,
        ([_, "request"], Some(number)) => view.request_body(number)?.into(),
        ([_, "response"], Some(number)) => view.response_body(number)?.into(),
        _ => return Ok(None),
    }))
}
