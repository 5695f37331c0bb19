//! What a box has of the user's set-up and what it lacks, in the words that the user reads.

use std::path::Path;

use runpen_files::create_private_dir;
use runpen_host::{Machine, Reporter};
use runpen_store::Hash;

/// The folder in runpen's state that has an empty file for each notice that a project has had.
const TOLD: &str = "told";

#[derive(Default)]
pub struct Inventory {
    pub carried: Vec<String>,
    /// Each is a sentence with the reason, and with the fix if there is one.
    pub left_out: Vec<String>,
    /// Those of `left_out` that a project hears of once.
    notes: Vec<String>,
    /// Those that each run warns of.
    warnings: Vec<String>,
}

impl Inventory {
    pub(crate) fn carries(&mut self, what: String) {
        if !self.carried.contains(&what) {
            self.carried.push(what);
        }
    }

    /// Notes something without which a command only takes longer, or needs the network.
    pub(crate) fn omits(&mut self, sentence: String) {
        self.left_out.push(sentence);
    }

    /// Notes something that a command may miss.
    pub(crate) fn lacks(&mut self, sentence: String) {
        self.notes.push(sentence.clone());
        self.omits(sentence);
    }

    /// Notes something without which a command fails, or skips a check.
    pub(crate) fn breaks(&mut self, sentence: String) {
        self.warnings.push(sentence.clone());
        self.omits(sentence);
    }

    /// Says what a run that starts now must say.
    pub(crate) fn report(&self, machine: &Machine, project: &Path, reporter: &dyn Reporter) {
        for note in &self.notes {
            note_once(machine, project, note, reporter);
        }
        for warning in &self.warnings {
            reporter.warn(warning);
        }
    }
}

/// Gives a note, unless an earlier run in `project` has given the very same.
pub fn note_once(machine: &Machine, project: &Path, note: &str, reporter: &dyn Reporter) {
    let folder = machine.state.join(TOLD);
    let key = [project.as_os_str().as_encoded_bytes(), b"\0", note.as_bytes()].concat();
    let marker = folder.join(Hash::of(&key).short());
    if !marker.exists() {
        // If the marker cannot be written, the user only hears it again.
        let _ = create_private_dir(&folder).and_then(|()| std::fs::write(marker, ""));
        reporter.note(note);
    }
}
