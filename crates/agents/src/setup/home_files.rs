//! Fills the box's home with files that are written or copied, read-only mounts and persistent
//! folders. Each `path` here is relative to that home, and each `origin` is on the host.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{AgentSetup, HomeFile, PersistentDir, ReplayNeeds, SetupContext, WriteBack, settings};

/// A settings folder that holds more than either of these is mounted read-only, not copied.
const MAX_COPIED_BYTES: u64 = 16 << 20;
const MAX_COPIED_FILES: usize = 2000;

impl AgentSetup {
    /// One of the user's JSON or TOML files; an empty object if it is missing. A file that does not
    /// parse gives `None` and a notice: it must stay out of the box, since its API keys cannot be
    /// found.
    pub(crate) fn read_settings(
        &mut self,
        context: &SetupContext<'_>,
        file: &Path,
    ) -> Option<Value> {
        match settings::read(context, file) {
            Ok(parsed) => Some(parsed),
            Err(why) => {
                let file = file.display();
                self.notices
                    .push(format!("`{file}` stays out of the box until it is mended: {why}"));
                None
            }
        }
    }

    pub(crate) fn add_json(
        &mut self,
        path: &str,
        json: &Value,
        origin: &Path,
        write_back: WriteBack,
    ) {
        self.add_text(path, format!("{json:#}\n"), origin, write_back);
    }

    pub(crate) fn add_text(
        &mut self,
        path: &str,
        text: String,
        origin: &Path,
        write_back: WriteBack,
    ) {
        self.files.push(HomeFile {
            path: path.into(),
            bytes: text.into_bytes(),
            mode: 0o600,
            origin: origin.to_owned(),
            write_back,
        });
    }

    /// Copies a file or folder of the user's to `path`, following the user's own links.
    pub(crate) fn copy(
        &mut self,
        context: &SetupContext<'_>,
        origin: &Path,
        path: impl AsRef<Path>,
        write_back: &WriteBack,
    ) {
        let path = path.as_ref();
        if !matches!(write_back, WriteBack::Scratch(_)) {
            self.settings_paths.push(path.to_owned());
        }
        let mut files = Vec::new();
        let mut mounts = Vec::new();
        let mut total_bytes = 0;
        let mut pending = vec![(origin.to_owned(), path.to_owned())];
        while let Some((from, to)) = pending.pop() {
            let Ok(metadata) = from.metadata() else { continue };
            if context.is_planted(&from) || from.ends_with(".git") {
                continue;
            }
            total_bytes += metadata.len();
            if total_bytes > MAX_COPIED_BYTES || files.len() > MAX_COPIED_FILES {
                self.mount_read_only(context, origin, path);
                return;
            }
            if from.ends_with("node_modules") {
                mounts.push((from, to));
            } else if metadata.is_dir() {
                let names = settings::list_folder(&from).map(|entry| entry.file_name());
                pending.extend(names.map(|name| (from.join(&name), to.join(&name))));
            } else if metadata.is_file()
                && let Ok(bytes) = std::fs::read(&from)
            {
                // The copy is the agent's to change, even if the user's is read-only, as under Nix.
                let mode = metadata.permissions().mode() & 0o777 | 0o600;
                let write_back = write_back.clone();
                files.push(HomeFile { path: to, bytes, mode, origin: from, write_back });
            }
        }
        self.files.extend(files);
        for (from, to) in mounts {
            self.mount_read_only(context, &from, to);
        }
    }

    /// Copies each of `names` from the user's folder `origin` into the folder `path`.
    pub(crate) fn copy_entries(
        &mut self,
        context: &SetupContext<'_>,
        origin: &Path,
        path: impl AsRef<Path>,
        names: &[&str],
        write_back: &WriteBack,
    ) {
        for name in names {
            self.copy(context, &origin.join(name), path.as_ref().join(name), write_back);
        }
    }

    /// Keeps a folder from run to run. Nothing in it is shared with the agent run without runpen.
    pub(crate) fn persist(&mut self, path: impl Into<PathBuf>, needed: ReplayNeeds) {
        self.persistent_dirs.push(PersistentDir {
            path: path.into(),
            shared: None,
            replay_needs: needed,
        });
    }

    /// Mounts a file or folder of the user's read-only, if it exists.
    pub(crate) fn mount_read_only(
        &mut self,
        context: &SetupContext<'_>,
        origin: &Path,
        path: impl AsRef<Path>,
    ) {
        if origin.exists() {
            self.read_only.push((origin.to_owned(), context.box_home.join(path)));
        }
    }
}
