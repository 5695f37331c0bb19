//! Turns a suite into its trials: finds each task's run, and copies the files that they need.

use std::path::Path;

use runpen_checkpoint::TodaysFiles;
use runpen_host::{Error, Machine, Scratch};
use runpen_report::evaluation::{Evaluation, Task, Trial};
use runpen_store::{Hash, Store};
use runpen_timeline::{Timeline, runs};
use serde_json::{Value, json};

use crate::files::{copy_entries, fingerprint};
use crate::state::SuiteState;
use crate::suite::{Suite, TaskTable, VariantTable};

pub struct Planner<'a> {
    pub machine: &'a Machine,
    pub scratch: &'a Scratch,
    pub state: &'a SuiteState,
    pub project: &'a Path,
    pub suite_folder: &'a Path,
    pub is_in_pods: bool,
    /// Whether bundles are imported as with `--trust`.
    pub trusts_bundles: bool,
}

pub struct Plan<'a> {
    pub tasks: Vec<PlannedTask<'a>>,
    pub variants: Vec<PlannedVariant<'a>>,
}

pub struct PlannedTask<'a> {
    pub table: &'a TaskTable,
    pub run: Timeline,
    pub setup: Option<String>,
    pub check_files: TodaysFiles,
    key: String,
}

pub struct PlannedVariant<'a> {
    pub table: &'a VariantTable,
    pub with: TodaysFiles,
    key: String,
}

fn key_of(facts: &Value) -> String {
    Hash::of(facts.to_string().as_bytes()).short()
}

/// Makes an error say which task or variant of the suite it is about.
fn in_table(kind: &str, name: &str) -> impl FnOnce(Error) -> Error {
    move |error| with_context(format!("in the {kind} `{name}`"), &error)
}

/// `error` with its kind and hints, as the cause of `context`.
pub fn with_context(context: String, error: &Error) -> Error {
    let outer = Error::new(error.kind(), context).cause(error.to_string());
    error.hints().iter().fold(outer, Error::hint)
}

impl Planner<'_> {
    pub fn plan<'a>(&self, suite: &'a Suite) -> Result<Plan<'a>, Error> {
        let mut plan = Plan { tasks: Vec::new(), variants: Vec::new() };
        for (number, table) in suite.variants.iter().enumerate() {
            let folder = self.scratch.folder(&format!("variant-{number}"))?;
            let with = copy_entries(&table.with, self.project, self.suite_folder, &folder)
                .map_err(in_table("variant", &table.name))?;
            let image = suite
                .pod_settings(table)
                .ok()
                .flatten()
                .filter(|_| self.is_in_pods)
                .map(|pods| pods.image);
            let caps = suite.caps().unwrap_or_default().arguments();
            let key = key_of(&json!([table, fingerprint(&with)?, image, caps]));
            plan.variants.push(PlannedVariant { table, with, key });
        }
        for (number, table) in suite.tasks.iter().enumerate() {
            let folder = self.scratch.folder(&format!("task-{number}"))?;
            let check_files =
                copy_entries(&table.verify_with, self.project, self.suite_folder, &folder)
                    .map_err(in_table("task", &table.name()))?;
            let (run, identity) = self.find_run(table).map_err(in_table("task", &table.name()))?;
            let of_pods = suite
                .kubernetes
                .as_ref()
                .filter(|_| self.is_in_pods)
                .and_then(|pods| pods.setup.as_ref());
            let setups = of_pods.into_iter().chain(table.setup.as_ref().or(suite.setup.as_ref()));
            let setup =
                setups.cloned().reduce(|first, second| format!("(\n{first}\n) && (\n{second}\n)"));
            let facts = json!([
                table.name(),
                identity,
                table.from.max(1),
                setup,
                table.verify,
                fingerprint(&check_files)?,
                self.is_in_pods
            ]);
            plan.tasks.push(PlannedTask { table, run, setup, check_files, key: key_of(&facts) });
        }
        Ok(plan)
    }

    /// The task's run, and a name for it that is the same on every machine.
    fn find_run(&self, task: &TaskTable) -> Result<(Timeline, String), Error> {
        let Self { machine, project, .. } = *self;
        let Some(bundle) = &task.bundle else {
            let name = task.run.as_deref().filter(|name| *name != "last");
            // Each trial is a newer run, and `last` must not come to mean one of those.
            let run = runs::find_fork_parent(machine, project, name)?;
            let id = run.id().to_owned();
            return Ok((run, id));
        };
        let bundle = self.suite_folder.join(bundle);
        let identity =
            format!("{}-{}", Hash::of(&fs_err::read(&bundle)?).short(), self.trusts_bundles);
        let id_file = self.state.import_file(&identity);
        let store = Store::open(&machine.store)?;
        if let Some(id) = std::fs::read_to_string(&id_file).ok().filter(|id| store.has_run(id)) {
            return Ok((runs::open(machine, &id)?, identity));
        }
        let keys = runpen_config::keys_in_project(machine, project);
        let id = runpen_archive::import_into_project(machine, &bundle, project, &keys)?.id;
        if self.trusts_bundles {
            runpen_archive::trust_import(machine, &id)?;
        }
        fs_err::write(id_file, &id)?;
        Ok((runs::open(machine, &id)?, identity))
    }
}

impl Plan<'_> {
    /// Every trial, with no result. Each round of repeats comes whole before the next, so that an
    /// evaluation which stops early still compares like with like.
    pub fn blank_evaluation(&self, suite: &Suite) -> Evaluation {
        let mut trials = Vec::new();
        for repeat in 1..=suite.repeat.get() {
            for task in &self.tasks {
                trials.extend(self.variants.iter().map(|variant| Trial {
                    task: task.table.name(),
                    variant: variant.table.name.clone(),
                    repeat,
                    key: key_of(&json!([task.key, variant.key, repeat])),
                    ..Trial::default()
                }));
            }
        }
        let task = |task: &PlannedTask<'_>| Task {
            name: task.table.name(),
            key: task.key.clone(),
            passes_at_start: None,
        };
        Evaluation {
            fingerprint: key_of(&trials.iter().map(|trial| &*trial.key).collect()),
            planned: trials.len(),
            started_ms: std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            tasks: self.tasks.iter().map(task).collect(),
            variants: suite.variants_with_thresholds(),
            suite_version: suite.version(),
            trials,
            ..Evaluation::default()
        }
    }
}
