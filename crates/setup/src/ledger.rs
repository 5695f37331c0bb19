//! An agent's set-up folder, and the list in it of what was changed.

use runpen_agents::Agent;
use runpen_files::OsText;
use runpen_guest::RunFolder;
use runpen_host::Machine;
use serde::{Deserialize, Serialize};

use crate::settings_edit::Made;

pub const FOLDER: &str = "setup";
pub const LEDGER: &str = "changes.json";

/// What was changed. Later versions read it: add to it, never rename.
#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    pub edits: Vec<(OsText, Made)>,
    pub instructions: OsText,
    /// The files and folders that did not exist.
    pub created: Vec<OsText>,
}

pub fn folder_of(machine: &Machine, agent: &dyn Agent) -> RunFolder {
    RunFolder(machine.store.join(FOLDER).join(agent.name()))
}

pub fn ledger_in(folder: &RunFolder) -> Option<Ledger> {
    serde_json::from_slice(&std::fs::read(folder.0.join(LEDGER)).ok()?).ok()
}
