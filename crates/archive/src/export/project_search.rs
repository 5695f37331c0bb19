//! Looks for files with secrets in the project as it is today. Checkpoints lack the files that were
//! excluded, and a run with `--no-fs` has none.
//!
//! The box can write these folders, so the search is bounded and opens only regular files. It does
//! follow a link that is named like a `.env`: what is read here only ever tells what to remove.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use runpen_files::{Dir, Kind};
use runpen_store::{Event, RootKind, RunReader};

use super::secret_files::{MAX_FILE_LEN, SecretFileKind, SecretFiles};

/// How many names are looked at below one root. Shallow folders come first.
const MAX_ENTRIES: usize = 200_000;
/// How many files are read below one root.
const MAX_FILES: usize = 1000;
/// Folders that hold only other people's files.
const SKIPPED_FOLDERS: [&str; 3] = ["node_modules", "site-packages", "__pycache__"];

/// Adds the files in each of the run's folders to `files`.
pub fn search_project(run: &RunReader, files: &mut SecretFiles) {
    let project = run.summary.project.path();
    let roots = match run.records.first().map(|record| &record.event) {
        // An import names a stranger's folders. Only the one that it was imported into is the user's.
        _ if run.summary.is_imported => {
            let reason =
                "the run was imported here, so the .env files that it ran with are unknown";
            files.note_unread(project, reason);
            &[][..]
        }
        Some(Event::Start(launch)) => &launch.roots[..],
        _ => &[],
    };
    search_folder(project, Path::new(""), MAX_ENTRIES, files);
    for root in roots.iter().filter(|root| root.path.path() != project) {
        let path = root.path.path();
        if root.kind == RootKind::Git {
            read_git_config(path, files);
        } else {
            search_folder(path, path, MAX_ENTRIES, files);
        }
    }
}

/// Searches below `root`, which the user is told of as `shown`.
fn search_folder(root: &Path, shown: &Path, max_entries: usize, files: &mut SecretFiles) {
    let top = match Dir::open(root) {
        Ok(top) => top,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return files.note_unread(root, "it is gone, so only its checkpoints were read");
        }
        Err(error) => return files.note_unread(root, error.kind()),
    };
    let mut pending = VecDeque::from([PathBuf::new()]);
    let mut entries = 0;
    let mut files_read = 0;
    while let Some(folder) = pending.pop_front() {
        let (dir, names) = match open_and_list(&top, &folder) {
            Ok(listed) => listed,
            Err(error) => {
                files.note_unread(&shown.join(&folder), error.kind());
                continue;
            }
        };
        for name in names {
            entries += 1;
            if entries > max_entries || files_read >= MAX_FILES {
                return files.note_unread(root, "it has too many files to search them all");
            }
            let path = folder.join(&name);
            if !dir.meta(&name).is_ok_and(|meta| meta.kind == Kind::Dir) {
                if let Some(kind) = SecretFileKind::of_name(&name.to_string_lossy()) {
                    files_read += 1;
                    read_secret_file(kind, &root.join(&path), &shown.join(&path), files);
                }
            } else if name == ".git" {
                read_git_config(&root.join(path), files);
            } else if !SKIPPED_FOLDERS.map(OsStr::new).contains(&&*name) {
                pending.push_back(path);
            }
        }
    }
}

fn open_and_list(top: &Dir, folder: &Path) -> io::Result<(Dir, Vec<std::ffi::OsString>)> {
    let dir = top.dir(folder)?;
    let names = dir.names()?;
    Ok((dir, names))
}

fn read_git_config(git_folder: &Path, files: &mut SecretFiles) {
    let path = git_folder.join("config");
    if let Ok(bytes) = read_start(&path) {
        files.add(SecretFileKind::GitConfig, &path, &bytes);
    }
}

/// Adds the file at `path`, which the user is told of as `shown`, or notes why that is impossible.
pub fn read_secret_file(kind: SecretFileKind, path: &Path, shown: &Path, files: &mut SecretFiles) {
    match read_start(path) {
        Ok(bytes) => files.add(kind, shown, &bytes),
        Err(error) => files.note_unread(shown, error),
    }
}

/// Reads a byte more than [`MAX_FILE_LEN`] at most, from the regular file that `path` leads to.
fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    let target = path.canonicalize().map_err(|_| io::Error::other("it is a link to no file"))?;
    let folder = Dir::open(target.parent().unwrap_or(&target))?;
    let name = target.file_name().unwrap_or_default();
    // Merely opening a device or a FIFO can have an effect, so its kind is asked first.
    if folder.meta(name)?.kind != Kind::File {
        return Err(io::Error::other("it is not a regular file"));
    }
    let (file, meta) = folder.file(name)?;
    let mut bytes = Vec::new();
    // The kernel's own files have a size of 0, so nothing is read from one that never ends.
    file.take(meta.size.min(MAX_FILE_LEN as u64 + 1)).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Searches the folder `project`, after `script` has filled it.
    fn search_after(script: &str, max_entries: usize) -> SecretFiles {
        let folder = tempfile::tempdir().unwrap();
        let project = folder.path().join("project");
        std::fs::create_dir(&project).unwrap();
        assert!(
            Command::new("sh")
                .args(["-ec", script])
                .current_dir(&project)
                .status()
                .unwrap()
                .success()
        );
        let mut files = SecretFiles::default();
        search_folder(&project, Path::new(""), max_entries, &mut files);
        files
    }

    fn reasons(files: &SecretFiles) -> Vec<&str> {
        files.unread.iter().map(|(_, reason)| reason.as_str()).collect()
    }

    #[test]
    fn nested_and_linked_files_are_read() {
        let files = search_after(
            "mkdir -p a/b node_modules .env.d; touch a/b/.env.local node_modules/.env ../outside
            ln -s ../outside .env; ln -s . a/loop",
            MAX_ENTRIES,
        );
        assert_eq!(Vec::from_iter(&files.read), [".env", "a/b/.env.local"]);
        assert_eq!(reasons(&files), [""; 0]);
    }

    #[test]
    fn what_cannot_be_read_is_said_and_blocks_nothing() {
        for (script, reason) in [
            ("mkfifo .env", "it is not a regular file"),
            ("mkfifo pipe; ln -s pipe .env", "it is not a regular file"),
            ("ln -s .env .env", "it is a link to no file"),
            (
                "dd if=/dev/null of=.env bs=1048576 seek=50000 2>/dev/null",
                "only its first MiB was read",
            ),
            ("touch a b c d", "it has too many files to search them all"),
            ("rmdir ../project", "it is gone, so only its checkpoints were read"),
        ] {
            assert_eq!(reasons(&search_after(script, 3)), [reason], "{script}");
        }
    }
}
