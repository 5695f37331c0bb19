//! An agent's set-up folder, and the ledger there of what the set-up changed.

use std::io;

use runpen_agents::Agent;
use runpen_files::{OsText, replace_file};
use runpen_guest::RunFolder;
use runpen_host::Machine;
use serde::{Deserialize, Serialize};

use crate::settings_edit::AppliedEdit;

/// The store's subfolder that has a folder for each agent that is set up.
pub const SETUP_FOLDER: &str = "setup";
const LEDGER_FILE: &str = "changes.json";

/// What a set-up changed. Later versions read the ledger: add fields, and rename none.
#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    /// Each edit with its file, oldest first.
    pub edits: Vec<(OsText, AppliedEdit)>,
    /// The agent's instruction file, which has the index of the user's shell.
    pub instructions: OsText,
    /// The files and folders that did not exist.
    pub created: Vec<OsText>,
}

/// The folder that has an agent's shims and ledger, if the agent is set up.
pub fn setup_folder(machine: &Machine, agent: &dyn Agent) -> RunFolder {
    RunFolder(machine.store.join(SETUP_FOLDER).join(agent.name()))
}

impl Ledger {
    pub fn read(folder: &RunFolder) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(folder.0.join(LEDGER_FILE)).ok()?).ok()
    }

    pub fn write(&self, folder: &RunFolder) -> io::Result<()> {
        let bytes = serde_json::to_vec(self).map_err(io::Error::other)?;
        replace_file(&folder.0.join(LEDGER_FILE), &bytes)
    }
}
