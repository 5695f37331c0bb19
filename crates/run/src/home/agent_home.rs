//! The agent's home in a box: a private folder, filled from the user's home or from a recording.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use runpen_agents::{AgentSetup, PersistentDir, ReplayNeeds};
use runpen_audit::{Cleanup, HOME_FOLDER, SettingsBaseline, SharedFolder};
use runpen_checkpoint::{FolderStorer, restore};
use runpen_files::{Dir, create_private_dir};
use runpen_host::Level;
use runpen_sandbox::{Mount, MountSource};
use runpen_secrets::Masker;
use runpen_store::Objects;
use runpen_timeline::Timeline;

use crate::auth::credentials::Credentials;
use crate::context::RunContext;
use crate::home::dotfiles::HomeFiles;
use crate::launch::definition::Launch;
use crate::launch::stored::HomeSnapshot;
use crate::mounts::caches::project_state;

/// Where the agent's home and its package caches come from.
pub enum HomeSource {
    /// The user's settings as they are now, with the project's persistent folders mounted in.
    User { setup: Box<AgentSetup>, dotfiles: HomeFiles },
    /// The home as this run began with it. Nothing that the agent writes there lasts.
    Recorded(Arc<Timeline>),
    /// runpen does not start the agent, so it makes no home.
    None,
}

/// A home that has been filled.
#[derive(Default)]
pub struct Home {
    pub mounts: Vec<Mount>,
    /// `None` unless the home is the user's.
    user: Option<UserHome>,
}

struct UserHome {
    setup: Box<AgentSetup>,
    /// The folder that has this agent's persistent folders for this project.
    persistent: PathBuf,
    /// The paths in the box of the files that runpen has put into the home.
    given: Vec<PathBuf>,
}

impl HomeSource {
    /// Fills the home. `tool_files` are what the user's tools need in it. If the run has a record,
    /// `objects` gets what a replay needs of the home.
    pub fn prepare(
        self,
        context: RunContext<'_>,
        launch: &Launch,
        credentials: &Credentials,
        tool_files: HomeFiles,
        objects: Option<&Objects>,
    ) -> io::Result<(Home, HomeSnapshot)> {
        let mount =
            |folder: PathBuf| Mount::new(&launch.folders.home, MountSource::Writable(folder));
        match self {
            Self::None => Ok(Default::default()),
            Self::Recorded(recorded) => {
                let folder = context.scratch.folder(HOME_FOLDER)?;
                let snapshot = restore_home(&recorded, &folder)?;
                Ok((Home { mounts: vec![mount(folder)], user: None }, snapshot))
            }
            Self::User { setup, dotfiles } => {
                let folder = context.scratch.folder(HOME_FOLDER)?;
                let persistent =
                    project_state(&context.machine.state, launch).join(launch.agent.name());
                let paths = setup.files.iter().map(|file| &file.path);
                let paths = paths.chain(dotfiles.iter().map(|(path, _)| path));
                let given = paths.map(|path| launch.folders.home.join(path)).collect();
                let user = UserHome { setup, persistent, given };
                user.fill(&folder, [tool_files, dotfiles].concat(), &credentials.keys)?;
                for shared in user.shared_folders() {
                    shared.sync(Some(&credentials.keys), Level::Note, context.reporter);
                }
                let snapshot = match objects {
                    Some(objects) => user.store(&folder, launch, objects, &credentials.masker)?,
                    None => HomeSnapshot::default(),
                };
                let mut mounts = user.persistent_mounts(&launch.folders.home);
                mounts.push(mount(folder));
                Ok((Home { mounts, user: Some(user) }, snapshot))
            }
        }
    }
}

impl Home {
    /// Whether what the agent leaves in its home and its caches is kept for later runs.
    pub fn is_persistent(&self) -> bool {
        self.user.is_some()
    }

    /// The files that runpen has put into the user's home, by their paths in the box.
    pub fn given_files(&self) -> impl Iterator<Item = PathBuf> {
        self.user.iter().flat_map(|user| user.given.iter().cloned())
    }

    /// What must be done with the home after the run. `keys` masks the provider keys.
    pub fn cleanup(&self, keys: &Masker) -> Vec<Cleanup> {
        let Some(user) = &self.user else { return Vec::new() };
        vec![
            Cleanup::SyncConversations(user.shared_folders()),
            Cleanup::WriteBackSettings(SettingsBaseline::new(&user.setup, keys)),
        ]
    }

    /// The persistent folder in which the agent makes a database at its first start, if it does.
    pub fn database_folder(&self) -> Option<PathBuf> {
        let user = self.user.as_ref()?;
        Some(user.persistent_folder(user.setup.database.as_ref()?))
    }
}

impl UserHome {
    /// Writes `extra_files` and the agent's own into `folder`, with placeholders for the keys.
    fn fill(&self, folder: &Path, extra_files: HomeFiles, keys: &Masker) -> io::Result<()> {
        let dir = Dir::open(folder)?;
        for (path, bytes) in extra_files {
            dir.write(path, &keys.mask(&bytes), 0o600)?;
        }
        for file in &self.setup.files {
            dir.write(&file.path, &keys.mask(&file.bytes), file.mode)?;
            // Agents judge their caches by age.
            if let Ok(meta) = std::fs::File::open(&file.origin).and_then(runpen_files::Meta::of) {
                dir.set_mtime(&file.path, meta.mtime_ns)?;
            }
        }
        for persistent in &self.setup.persistent_dirs {
            create_private_dir(&self.persistent_folder(&persistent.path))?;
        }
        Ok(())
    }

    /// Where the host keeps the persistent folder at this path of the home. All of them are side by
    /// side, so that no box can plant a link on the way to one.
    fn persistent_folder(&self, path: &Path) -> PathBuf {
        self.persistent.join(path.to_string_lossy().trim_start_matches('.').replace('/', "-"))
    }

    fn persistent_mounts(&self, home: &Path) -> Vec<Mount> {
        let mount = |dir: &PersistentDir| {
            Mount::new(
                home.join(&dir.path),
                MountSource::Writable(self.persistent_folder(&dir.path)),
            )
        };
        self.setup.persistent_dirs.iter().map(mount).collect()
    }

    fn shared_folders(&self) -> Vec<SharedFolder> {
        let shared = |dir: &PersistentDir| {
            Some(SharedFolder::new(dir.shared.as_ref()?, &self.persistent_folder(&dir.path)))
        };
        self.setup.persistent_dirs.iter().filter_map(shared).collect()
    }

    /// Stores what a replay needs of the home in `folder`, with every secret masked.
    fn store(
        &self,
        folder: &Path,
        launch: &Launch,
        objects: &Objects,
        masker: &Masker,
    ) -> io::Result<HomeSnapshot> {
        let everything = FolderStorer {
            objects,
            wanted: &|_| true,
            filter: &|bytes| masker.mask_file(bytes).into_owned(),
        };
        let mut snapshot =
            HomeSnapshot { tree: Some(everything.store(folder)?), ..HomeSnapshot::default() };
        for dir in &self.setup.persistent_dirs {
            let folder = self.persistent_folder(&dir.path);
            if dir.replay_needs == ReplayNeeds::TodaysCopy {
                snapshot
                    .read_only_mounts
                    .push((folder.into(), launch.folders.home.join(&dir.path).into()));
                continue;
            }
            // Even if nothing of the folder is needed, the folder itself must be there.
            let wanted = |path: &Path| match dir.replay_needs {
                ReplayNeeds::Subfolder(name) => path.iter().nth(1).is_none_or(|part| part == name),
                needed => needed == ReplayNeeds::All,
            };
            let tree = FolderStorer { wanted: &wanted, ..everything }.store(&folder)?;
            snapshot.persistent_trees.push(((&dir.path).into(), tree));
        }
        Ok(snapshot)
    }
}

/// Writes a recording's home into `folder`, and returns the snapshot that it was made from.
fn restore_home(recorded: &Timeline, folder: &Path) -> io::Result<HomeSnapshot> {
    let snapshot = HomeSnapshot {
        tree: recorded.launch.home_tree,
        persistent_trees: recorded.launch.state_trees.clone(),
        read_only_mounts: Vec::new(),
    };
    let dir = Dir::open(folder)?;
    let whole = snapshot.tree.iter().map(|tree| (Path::new(""), tree));
    let parts = snapshot.persistent_trees.iter().map(|(path, tree)| (path.path(), tree));
    for (path, tree) in whole.chain(parts) {
        restore(&recorded.record.objects, *tree, &dir.make_dir(path)?)?;
    }
    Ok(snapshot)
}
