//! Decides whether a file that names another, such as git's list of borrowed objects, is believed.
//!
//! What a box can write must never decide what the next box gets. So the host notes each folder that a
//! box could write, and what a file in it named before the first such box. Nothing else is believed.

use std::io;
use std::path::{Path, PathBuf};

use runpen_agents::Voucher;
use runpen_checkpoint::git::{MAX_INDEX_LEN, staged_entries};
use runpen_files::{Dir, create_private_dir, real_path};
use runpen_host::Machine;
use runpen_host::state_layout::project_folder;
use runpen_store::{Hash, folder_id};

use crate::launch::options::LiveOptions;

/// The folder in runpen's state that has an empty file for each fact.
const FACTS: &str = "vouched";

pub struct Vouching<'a> {
    state: &'a Path,
    project: &'a Path,
    /// The folder that has the project's index.
    git_folder: PathBuf,
}

impl<'a> Vouching<'a> {
    pub fn new(machine: &'a Machine, options: &'a LiveOptions) -> Self {
        let git_folder = options.git.as_ref().map(|git| git.git_dir.clone());
        Self {
            state: &machine.state,
            project: &options.project,
            git_folder: git_folder.unwrap_or_else(|| options.project.join(".git")),
        }
    }

    /// Notes that a run starts in the project, whose box can write `writable`. Call it once all
    /// questions are asked, and before that box starts.
    pub fn note_run(&self, writable: &[&Path]) -> io::Result<()> {
        let of_earlier_version = self.has_been_writable(self.project).then_some(self.project);
        for path in writable.iter().copied().chain(of_earlier_version) {
            self.note(&written(path))?;
        }
        self.note(&[b"run in", bytes_of(self.project)].concat())
    }

    fn has_been_writable(&self, path: &Path) -> bool {
        // Version 0.1.0 noted nothing, but left a folder for each project that it ran in.
        self.knows(&written(path))
            || project_folder(self.state, path).exists()
                && !self.knows(&[b"run in", bytes_of(path)].concat())
    }

    fn file_of(&self, fact: &[u8]) -> PathBuf {
        self.state.join(FACTS).join(Hash::of(fact).to_string())
    }

    fn knows(&self, fact: &[u8]) -> bool {
        self.file_of(fact).exists()
    }

    fn note(&self, fact: &[u8]) -> io::Result<()> {
        if !self.knows(fact) {
            create_private_dir(&self.state.join(FACTS))?;
            fs_err::write(self.file_of(fact), "")?;
        }
        Ok(())
    }
}

impl Voucher for Vouching<'_> {
    fn vouches(&self, file: &Path, target: &Path) -> bool {
        let claim = [b"names", bytes_of(file), b"\0", bytes_of(target)].concat();
        if self.knows(&claim) {
            return true;
        }
        let real = real_path(file);
        let mut on_the_way = file.ancestors().chain(real.ancestors());
        if on_the_way.any(|path| self.has_been_writable(path)) {
            return false;
        }
        // If this fails, the claim is only not believed the next time.
        let _ = self.note(&claim);
        true
    }

    fn is_tracked(&self, file: &Path) -> bool {
        let Ok(git) = Dir::open(&self.git_folder) else { return false };
        let Ok(index) = git.read("index", MAX_INDEX_LEN) else { return false };
        let path = bytes_of(file.strip_prefix(self.project).unwrap_or(file));
        // A submodule has one entry for all that is in it.
        let is_or_holds = |entry: &[u8]| matches!(path.strip_prefix(entry), Some([] | [b'/', ..]));
        staged_entries(&index, |shared| git.read(shared, MAX_INDEX_LEN).ok())
            .is_none_or(|entries| entries.iter().any(|entry| is_or_holds(&entry.path)))
    }
}

/// The fact that a box could write `path`. It follows the folder when that is moved, and does not hold
/// for a new one in its place.
fn written(path: &Path) -> Vec<u8> {
    [b"written".to_vec(), folder_id(path).map_or_else(|| bytes_of(path).to_vec(), Vec::from)]
        .concat()
}

fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_project<'a>(state: &'a Path, project: &'a Path) -> Vouching<'a> {
        std::fs::create_dir_all(project).unwrap();
        Vouching { state, project, git_folder: PathBuf::new() }
    }

    #[test]
    fn only_what_a_file_named_before_the_first_box_is_believed() {
        let top = tempfile::tempdir().unwrap();
        let [state, project, other] = ["state", "shop", "other"].map(|name| top.path().join(name));
        let vouching = in_project(&state, &project);
        let file = project.join("a/list");
        assert!(vouching.vouches(&file, "/early".as_ref()));
        vouching.note_run(&[&project]).unwrap();
        assert!(vouching.vouches(&file, "/early".as_ref()));
        assert!(!vouching.vouches(&file, "/late".as_ref()));
        assert!(vouching.vouches(&other.join("list"), "/late".as_ref()));
    }

    #[test]
    fn a_project_of_the_first_release_counts_as_written_even_after_a_run_with_no_box() {
        let top = tempfile::tempdir().unwrap();
        let [state, project] = ["state", "shop"].map(|name| top.path().join(name));
        let vouching = in_project(&state, &project);
        create_private_dir(&project_folder(&state, &project)).unwrap();
        assert!(!vouching.vouches(&project.join("list"), "/any".as_ref()));
        vouching.note_run(&[]).unwrap();
        assert!(!vouching.vouches(&project.join("list"), "/any".as_ref()));
    }
}
