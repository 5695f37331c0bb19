//! Keeps the files that the agent left in its home or beside the project, where no folder of the
//! user's is behind them.

use std::path::{Path, PathBuf};

use runpen_files::{Dir, OsText, create_private_dir};
use runpen_sandbox::{Mount, Source};
use runpen_store::Launch;
use serde::{Deserialize, Serialize};

use super::some_of;
use crate::quoted;

#[derive(Serialize, Deserialize)]
pub struct Places {
    /// Each is a name in the scratch folder, and a path in the box.
    folders: Vec<(String, OsText)>,
    mount_points: Vec<OsText>,
}

/// The folder that holds the project, if the box needs one of the host's there for `../x` to last.
pub fn beside_project(launch: &Launch, others: &[Mount]) -> Option<PathBuf> {
    let parent = launch.roots.first()?.path.path().parent()?;
    let is_system = ["/usr", "/etc", "/opt", "/run"].iter().any(|it| parent.starts_with(it))
        || ["/", "/var"].iter().any(|it| parent == Path::new(it));
    let is_taken = others
        .iter()
        .any(|it| it.at == parent || parent.starts_with(&it.at) && it.source != Source::Scratch);
    (!is_system && !is_taken).then(|| parent.to_owned())
}

impl Places {
    pub fn of(launch: &Launch, mounts: &[Mount]) -> Self {
        let backed = |name: &str| {
            let mount = mounts.iter().find(|it| {
                matches!(&it.source, Source::Writable(from) if from.ends_with(name) && *from != it.at && launch.roots.iter().all(|root| root.path.path() != it.at))
            });
            Some((name.to_owned(), (&mount?.at).into()))
        };
        Self {
            folders: ["home", "beside"].into_iter().filter_map(backed).collect(),
            mount_points: mounts.iter().map(|it| (&it.at).into()).collect(),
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

    pub fn keep(&self, scratch: &Path, kept: &Path) -> Vec<String> {
        let mut notices = Vec::new();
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
            notices.push(format!(
                "the agent left files outside the project: {}; they are kept, so get them with `cp -Ri {}/* {}`{}",
                some_of(found.iter().map(|it| at.path().join(it).display().to_string()).collect()),
                quoted(&to),
                quoted(at.path()),
                if has_worktree { ", before git prunes the worktree among them" } else { "" },
            ));
        }
        notices
    }
}
