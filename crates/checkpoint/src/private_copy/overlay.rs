//! The overlay layers through which a private copy shows large paths of today's folder.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use runpen_files::Dir;

const MASK: &str = "mask";
const WORK: &str = "work";

/// What an overlay mount needs besides its upper layer, which is the private copy's files.
#[derive(Clone, Debug)]
pub struct Overlay {
    /// The read-only layers, lowest first.
    pub lower: [PathBuf; 2],
    /// The overlay's work folder.
    pub work: PathBuf,
}

impl Overlay {
    /// Makes layers in `scratch` that show only `paths` of the folder `today`, open as `today_dir`.
    ///
    /// Today's folder is the lowest layer. Over it goes a mask, with a whiteout for each name that
    /// must not show. One overlay for the whole folder lets `rm -rf node_modules` work, which a
    /// mount for each path would not.
    pub(super) fn create(
        scratch: &Path,
        today: &Path,
        today_dir: &Dir,
        paths: &[PathBuf],
    ) -> io::Result<Self> {
        let scratch_dir = Dir::open(scratch)?;
        let mask = scratch_dir.make_dir(MASK)?;
        scratch_dir.make_dir(WORK)?;
        let visible: BTreeSet<&Path> = paths.iter().flat_map(|path| path.ancestors()).collect();
        let parents = visible.iter().filter(|folder| !paths.iter().any(|path| path == *folder));
        for folder in parents {
            let layer = mask.make_dir(folder)?;
            for name in today_dir.dir(folder)?.names()? {
                if !visible.contains(folder.join(&name).as_path()) {
                    white_out(&layer, &name)?;
                }
            }
        }
        Ok(Self { lower: [today.to_owned(), scratch.join(MASK)], work: scratch.join(WORK) })
    }
}

#[cfg(target_os = "linux")]
fn white_out(layer: &Dir, name: &OsStr) -> io::Result<()> {
    use rustix::fs::{FileType, Mode, mknodat};
    Ok(mknodat(layer, name, FileType::CharacterDevice, Mode::empty(), 0)?)
}

/// Other systems have no overlays. This error makes the caller copy the large paths.
#[cfg(not(target_os = "linux"))]
fn white_out(_: &Dir, _: &OsStr) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
