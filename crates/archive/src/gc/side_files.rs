//! What runpen keeps beside runs and their content: how large it is, and what of it may go.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use runpen_files::Dir;
use runpen_host::state_layout::{CACHES, COPIES, LAYERS, OF_RUNS, PROJECTS, SEARCH};
use runpen_host::{Machine, Scratch};

/// The folders of the store that its own size leaves out.
const IN_STORE: [&str; 2] = ["cache", "undos"];

pub struct SideFiles {
    /// What only saves time, the longest unused first.
    pub spares: Vec<Folder>,
    /// The files that were kept, saved or held back from a run. Each folder has its run's name.
    pub of_runs: Vec<Folder>,
    /// Conversations, containers' environments, undos and the like. No quota removes them.
    pub fixed_bytes: u64,
}

pub struct Folder {
    pub path: PathBuf,
    /// For a package cache, the folder of its project.
    pub project: Option<PathBuf>,
    pub bytes: u64,
    /// When anything in it was last written.
    pub modified: SystemTime,
}

impl SideFiles {
    pub fn measure(machine: &Machine) -> Self {
        let measure_each = |name| entries(&machine.state.join(name)).map(Folder::measure);
        let mut spares: Vec<_> = measure_each(COPIES).collect();
        spares.extend(
            Some(machine.state.join(SEARCH)).filter(|path| path.exists()).map(Folder::measure),
        );
        let mut fixed: Vec<_> = IN_STORE.iter().map(|name| machine.store.join(name)).collect();
        for project in entries(&machine.state.join(PROJECTS)) {
            let caches = [CACHES, LAYERS].map(|name| project.join(name));
            fixed.extend(entries(&project).filter(|path| !caches.contains(path)));
            for path in caches.iter().flat_map(|folder| entries(folder)) {
                if path.symlink_metadata().is_ok_and(|meta| meta.is_dir()) {
                    spares.push(Folder { project: Some(project.clone()), ..Folder::measure(path) });
                } else {
                    fixed.push(path);
                }
            }
        }
        spares.retain(|spare| spare.bytes > 0 || spare.project.is_none());
        spares.sort_by_key(|spare| spare.modified);
        Self {
            spares,
            of_runs: OF_RUNS.into_iter().flat_map(measure_each).collect(),
            fixed_bytes: fixed.into_iter().map(|path| Folder::measure(path).bytes).sum(),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.fixed_bytes + bytes_of(&self.spares) + bytes_of(&self.of_runs)
    }
}

pub fn bytes_of(folders: &[Folder]) -> u64 {
    folders.iter().map(|folder| folder.bytes).sum()
}

/// The bytes of the files that were kept, saved or held back from the run `id`.
pub fn bytes_beside_run(machine: &Machine, id: &str) -> u64 {
    OF_RUNS.iter().map(|name| Folder::measure(machine.state.join(name).join(id)).bytes).sum()
}

impl Folder {
    /// Follows no symlink. A file with several names is shared out among them, and holes do not count.
    fn measure(path: PathBuf) -> Self {
        let mut pending = vec![path.clone()];
        let mut folder = Self { path, project: None, bytes: 0, modified: SystemTime::UNIX_EPOCH };
        while let Some(path) = pending.pop() {
            let Ok(meta) = path.symlink_metadata() else { continue };
            folder.modified = folder.modified.max(meta.modified().unwrap_or(folder.modified));
            if meta.is_dir() {
                pending.extend(entries(&path));
            } else {
                folder.bytes += meta.len().min(meta.blocks() * 512) / meta.nlink().max(1);
            }
        }
        folder
    }

    pub fn name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// Whether this is a cache of a project that has a box now.
    pub fn is_in_use(&self) -> bool {
        self.project.as_deref().is_some_and(|project| lock_alone(project).is_none())
    }

    /// Removes the folder, unless it is in use. It is moved away first, so nobody finds it half gone.
    pub fn remove(&self, state: &Path) -> io::Result<bool> {
        let scratch = Scratch::new(state).map_err(io::Error::other)?;
        let lock = self.project.as_deref().map(lock_alone);
        if matches!(lock, Some(None)) {
            return Ok(false);
        }
        // Moving a folder needs leave to write it, which a box may have taken away.
        let parent = Dir::open(self.path.parent().unwrap_or(state));
        let _ = parent.and_then(|parent| parent.dir(self.name())?.set_mode(0o700));
        match fs_err::rename(&self.path, scratch.path().join("removed")) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(true),
        }
    }
}

fn lock_alone(folder: &Path) -> Option<File> {
    File::open(folder).ok().filter(|folder| folder.try_lock().is_ok())
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
