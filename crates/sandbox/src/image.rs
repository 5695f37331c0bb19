//! A container's image, and the programs in it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use runpen_guest::{ImageContents, RunFolder};
use runpen_store::StoredImage;

#[derive(Clone)]
pub struct Image {
    /// The engine, name and id, as a record keeps them.
    pub identity: StoredImage,
    pub contents: ImageContents,
}

impl Image {
    /// False only in a dry run, which builds and fetches nothing.
    pub fn exists(&self) -> bool {
        !self.identity.id.is_empty()
    }

    /// The image's program of the same name as `program`.
    pub fn find(&self, program: impl AsRef<Path>) -> Option<PathBuf> {
        let program = program.as_ref();
        if program.starts_with(RunFolder::in_box().0) {
            return None;
        }
        self.contents.programs.get(program.file_name()?.to_str()?).cloned()
    }

    /// The image's shell of the same name as the user's, or else the nearest to it.
    pub fn shell_like(&self, user_shell: Option<&OsString>) -> PathBuf {
        let fallbacks = ["bash", "sh"].map(Path::new);
        let mut candidates = user_shell.map(Path::new).into_iter().chain(fallbacks);
        candidates.find_map(|shell| self.find(shell)).unwrap_or("/bin/sh".into())
    }
}
