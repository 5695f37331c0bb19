//! Holds back what a box did to the way to a file that the host obeys, where no mount could stop it:
//! a link that it replaced, or a missing file that it made.

use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use runpen_files::{OsText, create_private_dir};
use runpen_host::{Reporter, quoted};
use serde::{Deserialize, Serialize};

use crate::path_list::list_paths;

/// The places in writable folders that the host obeys, as they were before the run. No path here
/// has a link before its last part.
#[derive(Clone, Serialize, Deserialize)]
pub struct TrustedBaseline {
    /// Each link with its target, and each path at which there was nothing with `None`.
    entries: Vec<(OsText, Option<OsText>)>,
    /// The paths that the box has read-only. A mount goes when its path is replaced from outside.
    read_only: Vec<(OsText, Option<Identity>)>,
}

/// Tells a file from a later one, which may get the same inode.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Identity {
    inode: u64,
    created: Option<SystemTime>,
}

impl Identity {
    fn of(path: &Path) -> Option<Self> {
        let meta = path.symlink_metadata().ok()?;
        let created = meta.created().ok().filter(|time| *time >= SystemTime::UNIX_EPOCH);
        Some(Self { inode: meta.ino(), created })
    }
}

impl TrustedBaseline {
    pub fn take<'a>(
        entries: impl Iterator<Item = (&'a Path, Option<&'a Path>)>,
        read_only: impl Iterator<Item = &'a Path>,
    ) -> Self {
        Self {
            entries: entries.map(|(path, target)| (path.into(), target.map(Into::into))).collect(),
            read_only: read_only.map(|path| (path.into(), Identity::of(path))).collect(),
        }
    }

    /// Puts each entry back as it was, and keeps the box's version in `held`.
    pub(crate) fn hold_back(&self, held: &Path, reporter: &dyn Reporter) {
        for (number, (path, target)) in self.entries.iter().enumerate() {
            let path = path.path();
            let target = target.as_ref().map(OsText::path);
            match put_back(path, target, &held.join(format!("trusted-{number}"))) {
                Ok(Outcome::Unchanged) => {}
                Ok(Outcome::LinkRestored) => reporter.finding(&format!(
                    "the run removed the link `{}`, by which this machine finds your settings, so it is put back",
                    path.display()
                )),
                Ok(Outcome::Moved { from, to }) => reporter.finding(&format!(
                    "a change to `{}` is held back, since this machine would obey it; read it, and accept it with `{}mv -T {} {}`",
                    from.display(),
                    if target.is_some() { format!("rm {} && ", quoted(&from)) } else { String::new() },
                    quoted(&to),
                    quoted(&from)
                )),
                Err(error) => reporter.finding(&format!(
                    "cannot hold back a change to `{}`, which this machine obeys: {error}; read it before you go on",
                    path.display()
                )),
            }
        }
        let replaced: Vec<_> = (self.read_only.iter())
            .filter(|(path, before)| Identity::of(path.path()) != *before)
            .map(|(path, _)| path.path())
            .collect();
        if !replaced.is_empty() {
            reporter.finding(&format!(
                "replaced from outside the box, and from then on writable in it: {}; this machine obeys them, so read them before you go on",
                list_paths(replaced)
            ));
        }
    }
}

enum Outcome {
    Unchanged,
    LinkRestored,
    Moved { from: PathBuf, to: PathBuf },
}

fn put_back(path: &Path, target: Option<&Path>, held: &Path) -> io::Result<Outcome> {
    let mut outcome = Outcome::Unchanged;
    if let Some(found) = what_answers_to(path)? {
        if found == path && target.is_some() && found.read_link().ok().as_deref() == target {
            return Ok(outcome);
        }
        outcome = Outcome::Moved { to: move_away(&found, held)?, from: found };
    }
    if let Some(target) = target {
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        with_access(path.parent(), || std::os::unix::fs::symlink(target, path))?;
        if matches!(outcome, Outcome::Unchanged) {
            outcome = Outcome::LinkRestored;
        }
    }
    Ok(outcome)
}

/// The entry at `path`, or else a link that now stands in place of a folder above it.
fn what_answers_to(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut so_far = PathBuf::new();
    for part in path {
        so_far.push(part);
        match with_access(so_far.parent(), || so_far.symlink_metadata()) {
            Ok(meta) if meta.is_symlink() || so_far == path => return Ok(Some(so_far)),
            Ok(meta) if meta.is_dir() => {}
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => break,
        }
    }
    Ok(None)
}

/// Moves `entry` into `held`. If that is on another filesystem, the entry is renamed where it is.
fn move_away(entry: &Path, held: &Path) -> io::Result<PathBuf> {
    let in_held = held.join(entry.file_name().unwrap_or_default());
    if create_private_dir(held).and_then(|()| std::fs::rename(entry, &in_held)).is_ok() {
        return Ok(in_held);
    }
    let mut beside = entry.with_added_extension("held");
    while beside.symlink_metadata().is_ok() {
        beside.add_extension("held");
    }
    with_access(entry.parent(), || std::fs::rename(entry, &beside))?;
    Ok(beside)
}

/// Does `action`, and again after giving the user back any access to `folder` that the box took away.
fn with_access<T>(folder: Option<&Path>, action: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match (action(), folder) {
        (Err(error), Some(folder)) if error.kind() == io::ErrorKind::PermissionDenied => {
            let mode = folder.metadata()?.mode() | 0o700;
            std::fs::set_permissions(folder, PermissionsExt::from_mode(mode))?;
            action()
        }
        (result, _) => result,
    }
}

#[cfg(test)]
mod tests {
    use runpen_host::Notices;

    use super::*;

    /// Before the run, `link` leads to `old`, `a/b` is missing, and `file` is read-only in the box.
    /// `expected` lists the project and the held folder afterwards.
    #[track_caller]
    fn check(run: &str, expected: &str, finding: Option<&str>) {
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        let sh = |script: &str| {
            let mut command = std::process::Command::new("sh");
            let output = command.args(["-ec", script]).current_dir(&top).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        sh("mkdir p; ln -s old p/link; touch p/file");
        let [link, missing, file] = ["p/link", "p/a/b", "p/file"].map(|path| top.join(path));
        let entries = [(&*link, Some(Path::new("old"))), (&*missing, None)];
        let baseline = TrustedBaseline::take(entries.into_iter(), [&*file].into_iter());
        sh(&format!("cd p; {run}"));

        let notices = Notices::default();
        baseline.hold_back(&top.join("held"), &notices);

        assert_eq!(link.read_link().unwrap(), Path::new("old"), "{run}");
        let listing = sh("find . ! -type d ! -path ./p/link ! -path ./p/file | sort");
        assert_eq!(listing.trim().replace('\n', " "), expected, "{run}");
        let notices = notices.take();
        assert_eq!(notices.len(), usize::from(finding.is_some()), "{notices:?}");
        assert!(notices.concat().contains(finding.unwrap_or_default()), "{notices:?}");
    }

    #[test]
    fn what_the_host_would_not_reach_is_left_alone() {
        check("mkdir a; touch a/other; echo more >> file", "./p/a/other", None);
        check("touch a", "./p/a", None);
    }

    #[test]
    fn a_new_file_or_another_link_is_held_back() {
        check("mkdir a; touch a/b", "./held/trusted-1/b", Some("p/a/b` is held back"));
        check("ln -s elsewhere a", "./held/trusted-1/a", Some("p/a` is held back"));
        check("ln -sfn new link", "./held/trusted-0/link", Some("p/link` is held back"));
        check("rm link; mkdir link; touch link/x", "./held/trusted-0/link/x", Some("held back"));
        check("rm link", "", Some("so it is put back"));
    }

    #[test]
    fn a_read_only_file_that_lost_its_mount_is_named() {
        check("touch new; mv new file", "", Some("replaced from outside the box"));
    }
}
