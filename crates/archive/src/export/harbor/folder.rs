//! Fills a new or empty folder, and leaves nothing in it after a failure.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use runpen_files::Dir;
use runpen_host::{Error, ErrorKind};

/// Fails if there is anything at `path` but an empty folder.
pub fn check_unused(path: &Path) -> Result<(), Error> {
    let is_empty_folder = fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
    if is_empty_folder || path.symlink_metadata().is_err() {
        return Ok(());
    }
    Err(Error::usage(format!("`{}` exists, and is not an empty folder", path.display()))
        .hint("name a new folder with `-o`"))
}

/// Gives the folder at `path` what `fill` writes into a draft.
pub fn write_folder(path: &Path, fill: impl FnOnce(&Dir) -> io::Result<()>) -> Result<(), Error> {
    check_unused(path)?;
    let is_new = !path.exists();
    let made = if is_new { DirBuilder::new().mode(0o700).create(path) } else { Ok(()) };
    made.and_then(|()| fill_through_draft(path, fill)).map_err(|error| {
        if is_new {
            let _ = fs::remove_dir(path);
        }
        Error::new(ErrorKind::Io, format!("cannot write `{}`", path.display()))
            .cause(error)
            .hint("name another folder with `-o`")
    })
}

/// The draft is inside the folder, which may be a mount point or somebody's working directory.
fn fill_through_draft(path: &Path, fill: impl FnOnce(&Dir) -> io::Result<()>) -> io::Result<()> {
    let path = path.canonicalize()?;
    let draft = tempfile::tempdir_in(&path)?;
    let filled = Dir::open(draft.path())?;
    fill(&filled)?;
    let folder = Dir::open(&path)?;
    filled.names()?.iter().try_for_each(|name| filled.move_into(name, &folder))
}

#[test]
fn only_an_unused_folder_is_filled_and_a_failure_leaves_nothing() {
    let top = tempfile::tempdir().unwrap();
    let path = top.path().join("task");
    let failed = write_folder(&path, |draft| {
        draft.write("half", b"", 0o644)?;
        Err(io::Error::other("cut off"))
    });
    assert!(failed.is_err() && !path.exists());

    fs::create_dir(&path).unwrap();
    write_folder(&path, |draft| draft.write("a", b"old", 0o644)).unwrap();
    for used in [&path, &path.join("a")] {
        assert!(write_folder(used, |draft| draft.write("a", b"new", 0o644)).is_err());
    }
    assert_eq!(fs::read(path.join("a")).unwrap(), b"old");
    assert_eq!(fs::read_dir(path).unwrap().count(), 1);
}
