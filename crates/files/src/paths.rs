//! Questions about a path: where it leads, and whether it is a program.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

/// The path, then each that its links lead to. The last may not exist.
pub(crate) fn link_chain(path: &Path) -> impl Iterator<Item = PathBuf> {
    const MAX_LINKS: usize = 40;
    let next = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS)
}

/// Whether whoever can write `folders` could have written `path`, or a link on the way to it.
/// The folders are canonical.
pub fn passes_through(path: &Path, folders: &[impl AsRef<Path>]) -> bool {
    let is_within = |link: PathBuf| {
        let mut real = link.ancestors().filter_map(|above| above.canonicalize().ok());
        real.any(|real| folders.iter().any(|folder| real.starts_with(folder)))
    };
    !folders.is_empty() && link_chain(path).any(is_within)
}

/// Resolves `.` and `..` by the text alone, as `cd` does.
pub fn normalise(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(normal.pop()),
            Component::CurDir => {}
            other => normal.push(other),
        }
    }
    normal
}

pub fn is_program(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

/// Each program called `name` in the absolute folders of `path`.
pub fn find_programs<'a>(name: &'a OsStr, path: &'a OsStr) -> impl Iterator<Item = PathBuf> + 'a {
    let folders = std::env::split_paths(path).filter(|folder| folder.is_absolute());
    folders.map(move |folder| folder.join(name)).filter(|file| is_program(file))
}

pub fn find_program(name: impl AsRef<OsStr>, path: impl AsRef<OsStr>) -> Option<PathBuf> {
    find_programs(name.as_ref(), path.as_ref()).next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_in_the_middle_of_a_chain_counts() {
        let top = tempfile::tempdir().unwrap();
        let (top, dir) =
            (top.path().canonicalize().unwrap(), crate::Dir::open(top.path()).unwrap());
        dir.write("outside/real", b"", 0o600).unwrap();
        dir.symlink("project/middle", "../outside/real".as_ref()).unwrap();
        dir.symlink("outside/first", "../project/middle".as_ref()).unwrap();
        let passes = |path| passes_through(&top.join(path), &[top.join("project")]);
        assert_eq!(
            ["outside/first", "project/middle", "outside/real"].map(passes),
            [true, true, false]
        );
    }
}
