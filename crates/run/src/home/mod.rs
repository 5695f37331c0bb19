//! The agent's home in a live run: a private folder filled from the user's, with the project's
//! lasting folders mounted in it.

mod first_start;
mod settings;
mod sync;

use std::io;
use std::path::{Path, PathBuf};

use runpen_agents::{Needed, Setup};
use runpen_files::{Dir, create_private_dir};
use runpen_sandbox::{Mount, Source};
use runpen_secrets::Masker;
use runpen_snapshot::Whole;
use runpen_store::{Launch, Objects};

pub struct Home<'a> {
    setup: &'a Setup,
    /// Knows the provider keys alone, which are all that must stay out of the box.
    keys: &'a Masker,
    folder: PathBuf,
    /// Holds this agent's lasting folders for this project.
    lasting: PathBuf,
}

impl<'a> Home<'a> {
    /// Fills `folder` with the agent's files and `extra`, and brings the lasting folders up to date.
    pub fn prepare(
        setup: &'a Setup,
        keys: &'a Masker,
        launch: &Launch,
        folder: PathBuf,
        state: &Path,
        extra: Vec<(PathBuf, Vec<u8>)>,
    ) -> io::Result<Self> {
        let dir = Dir::open(&folder)?;
        for (path, bytes) in extra {
            dir.write(path, &keys.mask(&bytes), 0o600)?;
        }
        for file in &setup.files {
            dir.write(&file.path, &keys.mask(&file.bytes), file.mode)?;
            // Agents judge their caches by age.
            if let Ok(meta) = std::fs::File::open(&file.origin).and_then(runpen_files::Meta::of) {
                dir.set_mtime(&file.path, meta.mtime_ns)?;
            }
        }
        let lasting = crate::caches::project_state(state, launch).join(&launch.agent);
        let home = Self { setup, keys, folder, lasting };
        for lasting in &setup.lasting {
            create_private_dir(&home.lasting_folder(&lasting.path))?;
        }
        Ok(home)
    }

    /// Side by side, so that no box can plant a link on the way to one.
    fn lasting_folder(&self, path: &Path) -> PathBuf {
        self.lasting.join(path.to_string_lossy().trim_start_matches('.').replace('/', "-"))
    }

    /// Call it just before the agent starts. `is_up` says that it has got as far as a model call.
    pub fn take_turn(
        &self,
        notify: crate::Notify<'_>,
        is_up: impl Fn() -> bool + Send + 'static,
    ) -> io::Result<()> {
        let folder = self.setup.database.as_ref().map(|path| self.lasting_folder(path));
        folder.map_or(Ok(()), |folder| first_start::take_turn(&folder, notify, is_up))
    }

    pub fn mounts(&self, home: &Path) -> Vec<Mount> {
        let lasting = self.setup.lasting.iter().map(|it| {
            Mount::new(home.join(&it.path), Source::Writable(self.lasting_folder(&it.path)))
        });
        lasting.chain([Mount::new(home, Source::Writable(self.folder.clone()))]).collect()
    }

    /// Keeps what a replay needs of the home, with every secret masked.
    pub fn store(&self, launch: &mut Launch, objects: &Objects, masker: &Masker) -> io::Result<()> {
        let all = Whole {
            objects,
            wanted: &|_| true,
            filter: &|bytes| masker.mask_file(bytes).into_owned(),
        };
        launch.home_tree = Some(all.store(&self.folder)?);
        for lasting in &self.setup.lasting {
            let folder = self.lasting_folder(&lasting.path);
            let wanted = |path: &Path| match lasting.needed {
                Needed::Subfolder(name) => path.iter().nth(1).is_none_or(|part| part == name),
                needed => needed == Needed::All,
            };
            match lasting.needed {
                Needed::Lent => {
                    launch.lent.push((folder.into(), launch.home.path().join(&lasting.path).into()))
                }
                // Even if nothing of it is needed, the folder itself must be there.
                Needed::Nothing | Needed::All | Needed::Subfolder(_) => {
                    launch.state_trees.push((
                        (&lasting.path).into(),
                        Whole { wanted: &wanted, ..all }.store(&folder)?,
                    ));
                }
            }
        }
        Ok(())
    }

    /// Exchanges conversations and memory with the plain agent. Gives what the user should know.
    pub fn share(&self) -> Vec<String> {
        let mut notices = Vec::new();
        for (lasting, shared) in
            self.setup.lasting.iter().filter_map(|it| Some((it, it.shared.as_ref()?)))
        {
            if let Err(error) =
                sync::sync(shared, &self.lasting_folder(&lasting.path), self.keys, &mut notices)
            {
                notices.push(format!(
                    "conversations were not shared with `{}`: {error}",
                    shared.folder.display()
                ));
            }
        }
        notices
    }

    /// Returns or holds back what the box changed in the settings, keeping copies in `held`.
    pub fn settle(&self, held: &Path) -> Vec<String> {
        let settled = Dir::open(&self.folder)
            .and_then(|dir| settings::settle(self.setup, self.keys, &dir, held));
        settled.unwrap_or_else(|error| {
            vec![format!("the agent's changes to its settings were not kept: {error}")]
        })
    }
}
