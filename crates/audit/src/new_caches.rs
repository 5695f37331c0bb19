//! Keeps, for the project's next box, the caches that a box has begun in its home.

use std::io;
use std::path::Path;

use runpen_files::{Dir, Kind, OsText};
use serde::{Deserialize, Serialize};

use crate::stray_files::HOME_FOLDER;

/// The folders of a box's home, such as `.cache`, whose new entries last.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct NewCaches {
    /// The project's folder of caches on the host, which any of its boxes can write.
    pub store: OsText,
    /// Each folder's path in the home, and its path in `store`.
    pub folders: Vec<(OsText, OsText)>,
    /// The paths in the home that runpen has filled in some other way.
    pub given: Vec<OsText>,
}

impl NewCaches {
    /// Moves the new entries out of the home in `scratch`. One that cannot be moved was only a cache.
    pub(crate) fn keep(&self, scratch: &Path) {
        for (in_home, in_store) in &self.folders {
            let _ = self.keep_entries(scratch, in_home.path(), in_store.path());
        }
    }

    fn keep_entries(&self, scratch: &Path, in_home: &Path, in_store: &Path) -> io::Result<()> {
        let scratch = Dir::open(scratch)?;
        let folder = scratch.dir(HOME_FOLDER)?.dir(in_home)?;
        for (name, kind) in folder.entries()? {
            let is_given = self.given.contains(&(&in_home.join(&name)).into());
            if is_given || !matches!(kind, Kind::File | Kind::Dir) {
                continue;
            }
            let store = Dir::open(self.store.path())?.make_dir(in_store)?;
            if store.meta(&name).is_ok() {
                let _ = store
                    .move_into(&name, &scratch.make_dir(Path::new("replaced").join(in_store))?);
            }
            let _ = folder.move_into(&name, &store);
        }
        Ok(())
    }
}
