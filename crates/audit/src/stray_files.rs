//! Keeps the files that the agent left in its home or beside the project, where no folder of the
//! user's is behind them.

use std::io;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, OsText, create_private_dir};
use runpen_host::{Reporter, Scratch, quoted};
use runpen_sandbox::{Mount, MountSource};
use serde::{Deserialize, Serialize};

use crate::path_list::list_paths;

/// The scratch folder's subfolder that is the box's home.
pub const HOME_FOLDER: &str = "home";
/// The scratch folder's subfolder that takes the place of the project's parent folder.
pub const BESIDE_FOLDER: &str = "beside";

/// The places of a box in which the agent may leave files that would be lost with the box.
#[derive(Serialize, Deserialize)]
pub struct StrayFiles {
    /// Each is the name of a subfolder of the scratch folder, and that subfolder's path in the box.
    folders: Vec<(String, OsText)>,
    /// Every mount point of the box. Neither one of these nor a folder above one is the agent's.
    mount_points: Vec<OsText>,
}

/// The project's parent folder, if [`BESIDE_FOLDER`] must be mounted there for a file such as
/// `../notes` to outlast the box.
pub fn folder_beside_project(project: &Path, other_mounts: &[Mount]) -> Option<PathBuf> {
    let parent = project.parent()?;
    let is_system = ["/usr", "/etc", "/opt", "/run"].iter().any(|top| parent.starts_with(top))
        || ["/", "/var"].iter().any(|folder| parent == Path::new(folder));
    let is_mounted = other_mounts.iter().any(|mount| {
        mount.at == parent || parent.starts_with(&mount.at) && mount.source != MountSource::Scratch
    });
    (!is_system && !is_mounted).then(|| parent.to_owned())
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

    /// Adds the files, by their paths in the box, that runpen has put there itself.
    pub fn besides(mut self, given: impl IntoIterator<Item = PathBuf>) -> Self {
        self.mount_points.extend(given.into_iter().map(OsText::from));
        self
    }

    /// Moves the stray files from `scratch` into `kept`, and says how to get them.
    pub(crate) fn keep(&self, scratch: &Path, kept: &Path, reporter: &dyn Reporter) {
        for (name, in_box) in &self.folders {
            let in_box = in_box.path();
            let source = scratch.join(name);
            let destination = kept.join(name);
            let mut strays = Vec::new();
            if let Ok(dir) = Dir::open(&source) {
                self.collect(&dir, in_box, Path::new(""), &mut strays);
            }
            strays.sort();
            strays.retain(|path| move_entry(&source, &destination, path).is_ok());
            if strays.is_empty() {
                continue;
            }
            let has_worktree =
                strays.iter().any(|path| destination.join(path).join(".git").is_file());
            reporter.finding(&format!(
                "the agent left files outside the project: {}; they are kept, so get them with `cp -Ri {}/* {}`{}",
                list_paths(strays.iter().map(|path| in_box.join(path))),
                quoted(&destination),
                quoted(in_box),
                if has_worktree { ", before git prunes the worktree among them" } else { "" },
            ));
        }
    }

    /// Adds the stray entries of `dir`, which is `subfolder` of the folder mounted at `in_box`.
    fn collect(&self, dir: &Dir, in_box: &Path, subfolder: &Path, strays: &mut Vec<PathBuf>) {
        for name in dir.names().unwrap_or_default() {
            let entry = subfolder.join(&name);
            let path_in_box = in_box.join(&entry);
            // Hidden entries at the top are the caches and state of tools.
            let is_tool_state =
                subfolder == Path::new("") && name.as_encoded_bytes().starts_with(b".");
            if is_tool_state || self.mount_points.contains(&(&path_in_box).into()) {
                continue;
            }
            let is_above_mount =
                self.mount_points.iter().any(|point| point.path().starts_with(&path_in_box));
            if !is_above_mount {
                strays.push(entry);
            } else if let Ok(inner) = dir.dir(&name) {
                self.collect(&inner, in_box, &entry, strays);
            }
        }
    }
}

/// Moves the entry at the relative `path` from one folder to another.
fn move_entry(source: &Path, destination: &Path, path: &Path) -> io::Result<()> {
    let target = destination.join(path);
    create_private_dir(target.parent().unwrap_or(destination))?;
    std::fs::rename(source.join(path), target)
}
