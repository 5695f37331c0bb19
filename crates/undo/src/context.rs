//! What an undo, a redo and an apply all need from their caller.

use std::path::{Path, PathBuf};

use runpen_host::{Error, Machine, Reporter, Scratch};
use runpen_secrets::Masker;
use runpen_store::{Objects, Store};
use runpen_timeline::Timeline;

use crate::journal::JournalStack;
use crate::keys::Keys;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub machine: &'a Machine,
    /// Finds the API keys that a run's agent would have today. A file may hold them, and the store
    /// must not.
    pub provider_keys: &'a dyn Fn(&Machine, &Timeline) -> Masker,
    /// Finds the places in these roots that the host obeys, such as the target of a linked rc file.
    pub trusted_places: &'a dyn Fn(&Machine, &[&Path]) -> Vec<PathBuf>,
    pub reporter: &'a dyn Reporter,
    /// Report what would change, and leave the project and the store as they are.
    pub is_dry_run: bool,
    /// Also overwrite what somebody else has changed.
    pub is_forced: bool,
    /// Write conflict markers where somebody else has changed the same lines.
    pub writes_markers: bool,
}

impl Context<'_> {
    pub(crate) fn open_store(&self) -> Result<Store, Error> {
        Ok(Store::open(&self.machine.store)?)
    }

    /// Waits for any other undo in the project, unless this is a dry run.
    pub(crate) fn lock_journals(&self, project: &Path) -> Result<JournalStack, Error> {
        let store = self.open_store()?;
        if self.is_dry_run {
            return Ok(JournalStack::for_reading(&store, project));
        }
        Ok(JournalStack::lock(&store, project)?)
    }

    /// A place for new content, on top of the run's. In a dry run it is in the scratch folder that
    /// comes with it.
    pub(crate) fn new_pack(&self, run: &Timeline) -> Result<(Objects, Option<Scratch>), Error> {
        let base = run.record.objects.clone();
        if !self.is_dry_run {
            return Ok((self.open_store()?.pack_on_top_of(base), None));
        }
        let scratch = Scratch::new(&self.machine.state)?;
        let store = Store::on_top_of(base.clone(), &scratch.folder("store")?);
        store.create_layout()?;
        Ok((store.pack_on_top_of(base), Some(scratch)))
    }

    pub(crate) fn keys_of(&self, run: &Timeline) -> Result<Keys, Error> {
        Ok(Keys::for_run(&self.open_store()?, run, (self.provider_keys)(self.machine, run)))
    }
}
