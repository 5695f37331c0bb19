//! A suite's folder in runpen's state: its newest results, what they have cost, and its imported bundles.

use std::io;
use std::path::{Path, PathBuf};

use runpen_cost::SharedBudget;
use runpen_files::{create_private_dir, replace_file};
use runpen_host::state_layout::EVALUATIONS;
use runpen_host::{Error, ErrorKind, Machine, Scratch};
use runpen_report::evaluation::{Evaluation, RESULTS_FILE};
use runpen_store::Hash;

use crate::shard::Shard;

pub struct SuiteState {
    folder: PathBuf,
}

impl SuiteState {
    /// `suite` is a real path. The folder is this command's for as long as `scratch` lives.
    pub fn lock(
        machine: &Machine,
        scratch: &Scratch,
        project: &Path,
        suite: &Path,
        shard: Option<Shard>,
    ) -> Result<Self, Error> {
        let name = Hash::of(format!("{project:?} {suite:?} {shard:?}").as_bytes()).short();
        let folder = machine.state.join(EVALUATIONS).join(name);
        create_private_dir(&folder)?;
        if !scratch.try_lock_on(&folder.join("lock"))? {
            return Err(Error::new(
                ErrorKind::Busy,
                format!("`{}` is being evaluated already", suite.display()),
            )
            .hint("wait for that to end, or watch it in `runpen ui`"));
        }
        Ok(Self { folder })
    }

    pub fn saved(&self) -> Option<Evaluation> {
        serde_json::from_slice(&std::fs::read(self.folder.join(RESULTS_FILE)).ok()?).ok()
    }

    pub fn save(&self, evaluation: &Evaluation) -> io::Result<()> {
        replace_file(&self.folder.join(RESULTS_FILE), &serde_json::to_vec(evaluation)?)
    }

    pub fn budget(&self, max_dollars: Option<f64>) -> SharedBudget {
        SharedBudget { file: self.folder.join("spent"), max_dollars }
    }

    /// The file with the id of the run that the bundle of this name was imported as.
    pub fn import_file(&self, name: &str) -> PathBuf {
        self.folder.join(format!("import-{name}"))
    }
}
