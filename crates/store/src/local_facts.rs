//! What an undo needs to know of the machine on which a run began, and no export carries. These types
//! are the stored format: add to them, never rename.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use runpen_files::{Attributes, Dir, OsText};
use serde::{Deserialize, Serialize};

use crate::hash::Hash;
use crate::layout::SUMMARY;
use crate::run::{Status, Summary};
use crate::store::Store;

/// The file in a run's folder.
pub(crate) const LOCAL_FACTS: &str = "local.json";
/// The store's folder that has a file for each [`folder_id`], with the path where that project was last.
const PROJECTS: &str = "projects";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LocalFacts {
    /// The [`folder_id`] of the project.
    pub project_id: Option<String>,
    /// The [`key_fingerprint`] of each API key that the checkpoints mask.
    pub keys: Vec<Hash>,
    /// The full paths in checkpoint 0 whose attributes are not the usual ones.
    pub attributes: Vec<(OsText, Attributes)>,
}

/// Tells whether a key is the one that stood behind `placeholder` in a run, and does not give it away.
pub fn key_fingerprint(run: &str, placeholder: &str, key: &str) -> Hash {
    Hash::of([run, placeholder, key].join("\0").as_bytes())
}

/// A name for a folder that stays when it is renamed. `None` on a disk that keeps no time of birth.
pub fn folder_id(folder: &Path) -> Option<String> {
    let meta = folder.metadata().ok()?;
    let born = meta.created().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
    (!born.is_zero()).then(|| format!("{:x}-{:x}", meta.ino(), born.as_nanos()))
}

impl Store {
    pub fn keep_local_facts(&self, id: &str, project: &Path, facts: &LocalFacts) -> io::Result<()> {
        Dir::open(&self.run_folder(id))?.write(LOCAL_FACTS, &serde_json::to_vec(facts)?, 0o600)?;
        match &facts.project_id {
            Some(project_id) if self.last_path_of(project_id).is_none() => {
                self.set_last_path(project_id, project)
            }
            _ => Ok(()),
        }
    }

    /// `None` for a fork, an import, and a run of version 0.1.0.
    pub fn local_facts(&self, id: &str) -> Option<LocalFacts> {
        serde_json::from_slice(&std::fs::read(self.run_folder(id).join(LOCAL_FACTS)).ok()?).ok()
    }

    /// If `project` had another path when it was last seen, lists its runs under the present path, and
    /// returns the other.
    pub fn follow_moved_project(&self, project: &Path) -> io::Result<Option<PathBuf>> {
        let Some(project_id) = folder_id(project) else { return Ok(None) };
        let last_path = self.last_path_of(&project_id);
        // A folder that is mounted at two paths has not moved.
        let has_moved =
            |old: &PathBuf| old != project && folder_id(old).as_ref() != Some(&project_id);
        let Some(old) = last_path.filter(has_moved) else { return Ok(None) };
        let mut runs = self.runs()?;
        runs.retain(|(summary, _)| summary.project.path() == old);
        // Another project may have taken the old path. Oldest first, so that a fork follows its parent.
        let mut moved: Vec<Summary> = Vec::new();
        for (summary, status) in runs.into_iter().rev() {
            let is_ours = match self.local_facts(&summary.id) {
                Some(facts) => facts.project_id.as_ref() == Some(&project_id),
                None => {
                    !old.exists()
                        || moved.iter().any(|run| Some(&run.id) == summary.parent.as_ref())
                }
            };
            if is_ours && status == Status::Running {
                // A live run writes its summary again, so the move is followed after its end.
                return Ok(None);
            } else if is_ours {
                moved.push(Summary { project: project.into(), ..summary });
            }
        }
        for summary in moved.iter().rev() {
            let folder = Dir::open(&self.run_folder(&summary.id))?;
            folder.write(SUMMARY, &serde_json::to_vec(summary)?, 0o600)?;
        }
        self.set_last_path(&project_id, project)?;
        Ok(Some(old))
    }

    fn last_path_of(&self, project_id: &str) -> Option<PathBuf> {
        let path = std::fs::read(self.root.join(PROJECTS).join(project_id)).ok()?;
        Some(OsText::from_bytes(path).0.into())
    }

    fn set_last_path(&self, project_id: &str, project: &Path) -> io::Result<()> {
        let folder = self.root.join(PROJECTS);
        runpen_files::create_private_dir(&folder)?;
        Dir::open(&folder)?.write(project_id, project.as_os_str().as_encoded_bytes(), 0o600)
    }
}
