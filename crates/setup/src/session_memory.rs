//! Keeps the directory rules' memory from one shim process to the next, for one session of an agent.
//!
//! The memory is in the temporary folder, which Codex's own sandbox lets a command write.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use runpen_agents::KNOWN;
use runpen_files::{Dir, create_private_dir};
use runpen_host::Machine;
use runpen_shell::CwdMemory;
use runpen_store::Hash;

/// An older file is ignored, since the process id that may be its name comes round again.
const MAX_AGE_S: u64 = 12 * 3600;
const MAX_FILE_LEN: u64 = 1 << 20;

/// The file that has one session's [`CwdMemory`].
pub struct SessionMemory {
    folder: PathBuf,
    name: String,
    user_id: u32,
}

impl SessionMemory {
    /// A session is known by the id that the agent exports, or else by the agent's process id.
    pub fn of_current_session(machine: &Machine) -> Self {
        let session_id = KNOWN
            .iter()
            .filter_map(|agent| agent.profile().session_id_variable)
            .find_map(|variable| machine.env.get(variable));
        let name = match session_id {
            Some(id) => Hash::of(id.as_encoded_bytes()).short(),
            None => std::os::unix::process::parent_id().to_string(),
        };
        let user_id = rustix::process::getuid().as_raw();
        Self { folder: std::env::temp_dir().join(format!("runpen-{user_id}")), name, user_id }
    }

    /// Has `change` work on the stored memory, and stores the memory again if it differs.
    pub fn update<T>(&self, change: impl FnOnce(&mut CwdMemory) -> T) -> T {
        let before = self.load().unwrap_or_default();
        let mut memory = before.clone();
        let result = change(&mut memory);
        if memory != before {
            self.store(&memory);
        }
        result
    }

    fn load(&self) -> Option<CwdMemory> {
        let bytes = self.open_folder()?.read(&self.name, MAX_FILE_LEN).ok()?;
        let modified = self.folder.join(&self.name).metadata().ok()?.modified().ok()?;
        if modified.elapsed().unwrap_or_default().as_secs() >= MAX_AGE_S {
            return None;
        }
        postcard::from_bytes(&bytes).ok()
    }

    /// A failure is ignored, since it must not break the agent's command.
    fn store(&self, memory: &CwdMemory) {
        if create_private_dir(&self.folder).is_ok()
            && let Some(dir) = self.open_folder()
        {
            let _ = dir.write(&self.name, &postcard::to_stdvec(memory).unwrap_or_default(), 0o600);
        }
    }

    /// Anyone can write the temporary folder, so only a real folder of this user's is trusted.
    fn open_folder(&self) -> Option<Dir> {
        let meta = self.folder.symlink_metadata().ok()?;
        if !meta.is_dir() || meta.uid() != self.user_id {
            return None;
        }
        Dir::open(&self.folder).ok()
    }
}
