//! Keeps the earlier version of each single file that a box was given to write. No checkpoint has one.

use std::io;
use std::path::{Path, PathBuf};

use runpen_files::{OsText, create_private_dir};
use runpen_host::{Reporter, Scratch, quoted};
use serde::{Deserialize, Serialize};

/// The subfolder with the earlier versions: first of the scratch folder, and then of the run's kept files.
const BEFORE: &str = "added-files";

/// The single files that a box can write, of which the scratch folder has copies.
#[derive(Serialize, Deserialize)]
pub struct AddedFiles(Vec<OsText>);

impl AddedFiles {
    /// Copies each file. This must happen before the agent starts.
    pub fn save(files: &[OsText], scratch: &Scratch) -> io::Result<Self> {
        for (number, file) in files.iter().enumerate() {
            let copy = Self::earlier_version(scratch.path(), number, file.path());
            create_private_dir(copy.parent().unwrap_or(&copy))?;
            std::fs::copy(file.path(), copy)?;
        }
        Ok(Self(files.to_vec()))
    }

    /// Where `folder` has the earlier version of `file`, which has this number among the run's.
    pub fn earlier_version(folder: &Path, number: usize, file: &Path) -> PathBuf {
        folder.join(BEFORE).join(number.to_string()).join(file.file_name().unwrap_or_default())
    }

    /// Moves the earlier version of each changed file into `kept`, and says how to get it back.
    pub(crate) fn keep_changed(&self, scratch: &Path, kept: &Path, reporter: &dyn Reporter) {
        for (number, file) in self.0.iter().map(OsText::path).enumerate() {
            let saved = Self::earlier_version(scratch, number, file);
            let earlier = Self::earlier_version(kept, number, file);
            if std::fs::read(&saved).ok() != std::fs::read(file).ok()
                && create_private_dir(earlier.parent().unwrap_or(kept)).is_ok()
                && std::fs::rename(saved, &earlier).is_ok()
            {
                reporter.finding(&format!(
                    "`{}` has changed, and `undo` covers no single file; to take that back: `cp {} {}`",
                    file.display(),
                    quoted(&earlier),
                    quoted(file),
                ));
            }
        }
    }
}
