//! Writes an export's file so that it appears whole, or not at all.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use runpen_host::{Error, ErrorKind};
use tempfile::NamedTempFile;

/// Replaces the file at `path` with what `fill` writes. A symlink is followed, and a pipe or a
/// device is written to directly.
pub fn write_atomically(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    write_and_rename(path, fill).map_err(|error| {
        Error::new(ErrorKind::Io, format!("cannot write `{}`", path.display()))
            .cause(error)
            .hint("name another file with `-o`")
    })
}

fn write_and_rename(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| Path::new(".").join(path));
    if path.exists() && !path.is_file() {
        return fill_buffered(&File::options().write(true).open(path)?, fill);
    }
    let folder = path.parent().unwrap_or(&path);
    // Only the error's kind is kept, since its message names a file that the user never asked for.
    let draft = NamedTempFile::new_in(folder).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
        kind => kind.into(),
    })?;
    fill_buffered(draft.as_file(), fill)?;
    // Without this, a power cut could leave the new name on a file with half its content.
    draft.as_file().sync_data()?;
    draft.persist(path)?;
    Ok(())
}

fn fill_buffered(
    file: &File,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffered = io::BufWriter::with_capacity(64 << 10, file);
    fill(&mut buffered)?;
    buffered.flush()
}

#[test]
fn a_failed_write_leaves_the_old_file_and_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.html");
    write_atomically(&path, |file| file.write_all(b"old")).unwrap();

    let failed = write_atomically(&path, |file| {
        file.write_all(b"new")?;
        Err(io::Error::other("cut off"))
    });

    let expected = format!("cannot write `{}`: cut off", path.display());
    assert_eq!(failed.unwrap_err().to_string(), expected);
    assert_eq!(std::fs::read(&path).unwrap(), b"old");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}
