//! A base: a copy of a large project that is never written, and that its branches share through overlays.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, remove_tree};
use runpen_store::{Hash, Root};

use crate::copy::Listing;

/// Beside the branches, none of whose names starts with a dot. It has a folder for each project.
const BASES: &str = ".bases";
/// What the project was like when it was copied. Only a base that has this file takes new branches.
const LISTINGS_FILE: &str = "listings";
const COPY: &str = "copy";

/// The bases of one project, which no other process makes or removes while this lasts.
pub(crate) struct Bases {
    folder: PathBuf,
    _lock: File,
}

impl Bases {
    /// `branches` is the folder of all branches.
    pub fn of_project(branches: &Path, roots: &[Root]) -> io::Result<Self> {
        let key = Hash::of(&serde_json::to_vec(roots)?).short();
        Self::lock(branches.join(BASES).join(key))
    }

    /// The bases beside `base`.
    pub fn around(base: &Path) -> io::Result<Self> {
        Self::lock(base.with_file_name(""))
    }

    fn lock(folder: PathBuf) -> io::Result<Self> {
        let lock = runpen_files::lock_folder(&folder)?;
        Ok(Self { folder, _lock: lock })
    }

    fn all(&self) -> impl Iterator<Item = PathBuf> {
        std::fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path())
    }

    /// The base that takes new branches, and the listing of each of its roots.
    pub fn current(&self) -> Option<(PathBuf, Vec<Listing>)> {
        self.all().find_map(|base| {
            let listings = postcard::from_bytes(&std::fs::read(base.join(LISTINGS_FILE)).ok()?);
            Some((base, listings.ok()?))
        })
    }

    /// Makes the folder of a new base. Its copy is to be moved to [`copy_in`].
    pub fn add(&self) -> io::Result<PathBuf> {
        let base = self.folder.join(format!("{:08x}", fastrand::u32(..)));
        fs_err::create_dir(&base)?;
        Ok(base)
    }

    /// Lets `base` take new branches.
    pub fn offer(&self, base: &Path, listings: &[Listing]) -> io::Result<()> {
        let bytes = postcard::to_stdvec(listings).map_err(io::Error::other)?;
        Dir::open(base)?.write(LISTINGS_FILE, &bytes, 0o600)
    }

    /// Has the next branch make a new base.
    pub fn retire(&self, base: &Path) -> io::Result<()> {
        fs_err::remove_file(base.join(LISTINGS_FILE))
    }

    pub fn remove_all_but(&self, in_use: &BTreeSet<PathBuf>) -> io::Result<()> {
        for base in self.all().filter(|base| !in_use.contains(base)) {
            // A kill must not leave a part that takes new branches.
            remove_tree(&base.join(LISTINGS_FILE))?;
            remove_tree(&base)?;
        }
        Ok(())
    }
}

/// Where `base` has its copy of each root.
pub(crate) fn copy_in(base: &Path) -> PathBuf {
    base.join(COPY)
}
