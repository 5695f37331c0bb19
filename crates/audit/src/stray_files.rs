//! Keeps the files that the agent left in its home or beside the project, where no folder of the
//! user's is behind them.

use std::path::{Path, PathBuf};

use runpen_files::{Dir, OsText, create_private_dir};
use runpen_host::{Reporter, Scratch, quoted};
use runpen_sandbox::{Mount, MountSource};
use serde::{Deserialize, Serialize};

use crate::listing::list_paths;

/// The scratch folder's subfolder that is the box's home.
pub const HOME_FOLDER: &str = "home";
/// The scratch folder's subfolder that takes the place of the project's parent folder.
pub const BESIDE_FOLDER: &str = "beside";

#[derive(Serialize, Deserialize)]
pub struct StrayFiles {
    /// Each is a name in the scratch folder, and a path in the box.
    folders: Vec<(String, OsText)>,
    mount_points: Vec<OsText>,
}

/// The folder that holds the project, if the box needs one of the host's there for `../x` to last.
pub fn folder_beside_project(project: &Path, others: &[Mount]) -> Option<PathBuf> {
    let parent = project.parent()?;
    let is_system = ["/usr", "/etc", "/opt", "/run"].iter().any(|it| parent.starts_with(it))
        || ["/", "/var"].iter().any(|it| parent == Path::new(it));
    let is_taken = others.iter().any(|it| {
        it.at == parent || parent.starts_with(&it.at) && it.source != MountSource::Scratch
    });
    (!is_system && !is_taken).then(|| parent.to_owned())
}

impl StrayFiles {
    /// Finds, among the box's `mounts`, the scratch folders in which the agent may leave files.
    pub fn new(scratch: &Scratch, mounts: &[Mount]) -> Self {
        let mounted = |name: &str| {
            let source = MountSource::Writable(scratch.path().join(name));
            let mount = mounts.iter().find(|mount| mount.source == source)?;
            Some((name.to_owned(), (&mount.at).into()))
        };
        Self {
            folders: [HOME_FOLDER, BESIDE_FOLDER].into_iter().filter_map(mounted).collect(),
            mount_points: mounts.iter().map(|mount| (&mount.at).into()).collect(),
        }
    }

    fn find(&self, dir: &Dir, at: &Path, within: &Path, found: &mut Vec<PathBuf>) {
        for name in dir.names().unwrap_or_default() {
            let path = at.join(within).join(&name);
            // The hidden ones at the top are tools' own.
            if within == Path::new("") && name.as_encoded_bytes().starts_with(b".")
                || self.mount_points.contains(&(&path).into())
            {
                continue;
            }
            match self.mount_points.iter().any(|it| it.path().starts_with(&path)) {
                true => dir
                    .dir(&name)
                    .iter()
                    .for_each(|inner| self.find(inner, at, &within.join(&name), found)),
                false => found.push(within.join(name)),
            }
        }
    }

    pub(crate) fn keep(&self, scratch: &Path, kept: &Path, reporter: &dyn Reporter) {
        for (name, at) in &self.folders {
            let (from, to, mut found) = (scratch.join(name), kept.join(name), Vec::new());
            Dir::open(&from)
                .iter()
                .for_each(|dir| self.find(dir, at.path(), "".as_ref(), &mut found));
            found.sort();
            found.retain(|path| {
                let target = to.join(path);
                create_private_dir(target.parent().unwrap_or(&to))
                    .and_then(|()| std::fs::rename(from.join(path), target))
                    .is_ok()
            });
            if found.is_empty() {
                continue;
            }
            let has_worktree = found.iter().any(|it| to.join(it).join(".git").is_file());
            reporter.finding(&format!(
                "the agent left files outside the project: {}; they are kept, so get them with `cp -Ri {}/* {}`{}",
                list_paths(found.iter().map(|path| at.path().join(path))),
                quoted(&to),
                quoted(at.path()),
                if has_worktree { ", before git prunes the worktree among them" } else { "" },
            ));
        }
    }
}
