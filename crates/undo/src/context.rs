//! What an undo, a redo and an apply all need from their caller.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use runpen_host::{Error, Machine, Reporter};
use runpen_secrets::Masker;
use runpen_store::Store;
use runpen_timeline::Timeline;

use crate::journal::JournalStack;

pub struct Context<'a> {
    pub machine: &'a Machine,
    /// Finds the API keys that a run's agent would have today. A file may hold them, and the store
    /// must not.
    pub provider_keys: &'a dyn Fn(&Machine, &Timeline) -> Masker,
    /// Finds the places in these roots that the host obeys, such as the target of a linked rc file.
    pub trusted_places: &'a dyn Fn(&Machine, &[&Path]) -> Vec<PathBuf>,
    pub reporter: &'a dyn Reporter,
    /// Report what would change, and leave the project as it is.
    pub is_dry_run: bool,
    /// Also overwrite what somebody else has changed.
    pub is_forced: bool,
}

impl Context<'_> {
    pub(crate) fn open_store(&self) -> Result<Store, Error> {
        Ok(Store::open(&self.machine.store)?)
    }

    /// Waits for any other undo in the project.
    pub(crate) fn lock_journals(&self, project: &Path) -> Result<JournalStack, Error> {
        Ok(JournalStack::lock(&self.open_store()?, project)?)
    }

    pub(crate) fn keys_of(&self, run: &Timeline) -> Arc<Masker> {
        Arc::new((self.provider_keys)(self.machine, run))
    }
}
