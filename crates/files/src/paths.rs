//! Questions about a path: where it leads, and whether it is a program.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

/// Yields `path`, and then the target of each symlink in turn. The last path may not exist.
pub(crate) fn link_chain(path: &Path) -> impl Iterator<Item = PathBuf> {
    const MAX_LINKS: usize = 40;
    let next = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS)
}

/// Whether whoever can write `folders` could have written `path`, or a link on the way to it.
/// The paths in `folders` must be canonical.
pub fn passes_through(path: &Path, folders: &[impl AsRef<Path>]) -> bool {
    let is_within = |link: PathBuf| {
        link.ancestors()
            .filter_map(|ancestor| ancestor.canonicalize().ok())
            .any(|real| folders.iter().any(|folder| real.starts_with(folder)))
    };
    !folders.is_empty() && link_chain(path).any(is_within)
}

/// Whether one of two paths is the other, or lies in it, going by their text alone.
pub fn paths_overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

/// Resolves `.` and `..` by the text alone, as `cd` does.
pub fn normalise(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => {
                normal.pop();
            }
            Component::CurDir => {}
            other => normal.push(other),
        }
    }
    normal
}

/// Like [`Path::canonicalize`], and right in a [held overlay](crate::held_overlay) too.
pub fn canonical(path: &Path) -> std::io::Result<PathBuf> {
    crate::held_overlay::canonical(path).unwrap_or_else(|| path.canonicalize())
}

/// Makes `path` canonical as far as it exists, and keeps the rest as it is.
pub fn real_path(path: &Path) -> PathBuf {
    let real = path.ancestors().find_map(|ancestor| {
        // Joining an empty rest would add a slash, with which a file's path names nothing.
        let mut real = canonical(ancestor).ok()?;
        real.extend(path.strip_prefix(ancestor).ok()?);
        Some(real)
    });
    real.unwrap_or_else(|| path.to_owned())
}

/// Makes a path that the user typed absolute. Its last part may be a link, and none of it need exist.
pub fn absolute_path(cwd: &Path, typed: &Path) -> PathBuf {
    let path = cwd.join(typed);
    match path.parent().zip(path.file_name()) {
        Some((folder, name)) => real_path(folder).join(name),
        None => real_path(&path),
    }
}

/// Whether `path` is a file that this user may execute.
pub fn is_program(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

/// Each program called `name` in `search_path`, a list in the form of `PATH`. Relative folders in
/// the list are skipped.
pub fn find_programs<'a>(
    name: &'a OsStr,
    search_path: &'a OsStr,
) -> impl Iterator<Item = PathBuf> + 'a {
    let folders = std::env::split_paths(search_path).filter(|folder| folder.is_absolute());
    folders.map(move |folder| folder.join(name)).filter(|file| is_program(file))
}

/// The first result of [`find_programs`].
pub fn find_program(name: impl AsRef<OsStr>, search_path: impl AsRef<OsStr>) -> Option<PathBuf> {
    find_programs(name.as_ref(), search_path.as_ref()).next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_real_path_of_a_file_is_that_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert!(real_path(file.path()).is_file());
    }

    #[test]
    fn a_link_in_the_middle_of_a_chain_counts() {
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        let dir = crate::Dir::open(&top).unwrap();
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
