//! Puts today's version of some files into a copy, in place of what the copy has.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, Kind, copy_tree, remove_tree};
use runpen_secrets::Masker;
use serde::{Deserialize, Serialize};

use super::freshen::touch_all;
use crate::stat_cache::now_ns;

/// Files and folders below `source`. A path that `source` lacks is to be removed from the copy.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TodaysFiles {
    pub source: PathBuf,
    /// Relative both to `source` and to the copy, with no `..`.
    pub paths: Vec<PathBuf>,
}

impl TodaysFiles {
    /// Nothing may be writing to `copy`. A box may have left anything there, so no link is followed.
    /// The copy gets placeholders for `keys`, as from a checkpoint.
    pub fn put_into(&self, copy: &Path, keys: &Masker) -> io::Result<()> {
        self.paths.iter().try_for_each(|path| {
            self.put(path, copy, keys).map_err(|error| {
                io::Error::new(error.kind(), format!("cannot copy `{}`: {error}", path.display()))
            })
        })
    }

    fn put(&self, path: &Path, copy: &Path, keys: &Masker) -> io::Result<()> {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        let mut into = Dir::open(copy)?;
        for part in folder {
            if into.meta(part).is_ok_and(|meta| meta.kind != Kind::Dir) {
                into.remove_file(part)?;
            }
            into = into.make_dir(part)?;
        }
        remove_tree(&copy.join(path))?;
        let source = Dir::open(&self.source)?;
        match source.meta(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            found => found?,
        };
        copy_tree(&source.dir(folder)?, &into, name)?;
        if !keys.secrets().is_empty() {
            mask_all(&into, name, keys)?;
        }
        touch_all(&into, name, now_ns())
    }
}

fn mask_all(folder: &Dir, name: &OsStr, keys: &Masker) -> io::Result<()> {
    let meta = folder.meta(name)?;
    if meta.kind == Kind::Dir {
        let inner = folder.dir(name)?;
        return inner.names()?.iter().try_for_each(|child| mask_all(&inner, child, keys));
    }
    if meta.kind == Kind::File
        && let Cow::Owned(masked) = keys.mask_file(&folder.read(name, meta.size)?)
    {
        folder.write(name, &masked, meta.mode)?;
    }
    Ok(())
}

#[test]
fn a_folder_is_replaced_whole_a_deleted_file_goes_and_no_link_is_followed() {
    let folders = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let [today, copy, outside] = folders.each_ref().map(|folder| Dir::open(folder.path()).unwrap());
    for path in ["tests/a", "hidden/b"] {
        today.write(path, b"a-made-up-key-0123", 0o644).unwrap();
    }
    for path in ["tests/a", "tests/cheat", "gone"] {
        copy.write(path, b"old", 0o644).unwrap();
    }
    outside.write("b", b"not the copy's", 0o644).unwrap();
    copy.symlink("hidden", folders[2].path().as_os_str()).unwrap();

    let keys = Masker::default();
    keys.add(&runpen_secrets::Secret::new("a-made-up-key-0123"), "new");
    let paths = ["tests", "hidden/b", "gone"].map(PathBuf::from).into();
    TodaysFiles { source: folders[0].path().into(), paths }
        .put_into(folders[1].path(), &keys)
        .unwrap();

    assert_eq!(["tests/a", "hidden/b"].map(|path| copy.read(path, 99).unwrap()), [b"new"; 2]);
    assert!(copy.meta("tests/cheat").is_err() && copy.meta("gone").is_err());
    assert_eq!(outside.read("b", 99).unwrap(), b"not the copy's");
}
