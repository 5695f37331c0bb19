//! Keeps a captured state until something that it came from changes.
//!
//! Invariants: a state is one file, replaced at once, so no reader sees half of one. A failed
//! capture keeps the last good state. No capture reads a folder that the box can write.

mod refresh;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use runpen_files::{create_private_dir, replace_file};
use serde::{Deserialize, Serialize};

use crate::mentions::mentions;
use crate::reach::Names;
use crate::watch::Watch;
use crate::{Family, Settings, Shadow, State, capture};

/// Raise it when [`Captured`] changes, or what goes into it.
const FORMAT: u8 = 3;
/// An rc that ran out of time may only have met a busy machine.
const RETRY_AFTER_S: u64 = 600;
const MAX_HEAD_LEN: u32 = 16 << 20;
const MAX_RC_LEN: u64 = 1 << 20;

/// Where a state comes from, and where it is kept.
pub struct Source {
    pub(crate) shell: PathBuf,
    pub(crate) family: Family,
    pub(crate) env: BTreeMap<String, OsString>,
    pub(crate) home: PathBuf,
    pub(crate) timeout: Duration,
    pub(crate) on_terminal: bool,
    /// A command that runs the rest of its arguments with `hidden` out of sight.
    pub(crate) wrapper: Vec<OsString>,
    hidden: Vec<PathBuf>,
    config: PathBuf,
    folder: PathBuf,
    is_on: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Captured {
    watches: Vec<Watch>,
    /// When to try again, in seconds since the Unix epoch.
    retry_at: Option<u64>,
    /// Why the state may lack something, with the fix.
    pub problem: Option<String>,
    /// Tells one capture from another.
    pub serial: u128,
    names: Names,
    pub state: State,
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Captured {
    pub fn is_stale(&self) -> bool {
        self.retry_at.is_some_and(|time| now().as_secs() >= time)
            || self.watches.iter().any(Watch::has_changed)
    }
}

impl Source {
    /// `config` and `folder` are runpen's folders for settings and for states.
    pub fn new(
        shell: PathBuf,
        env: BTreeMap<String, OsString>,
        home: &Path,
        config: &Path,
        folder: PathBuf,
        settings: &Settings,
    ) -> Self {
        Self {
            family: Family::of(&shell).unwrap_or_default(),
            shell,
            env,
            home: home.into(),
            timeout: settings.timeout,
            on_terminal: settings.terminal,
            wrapper: Vec::new(),
            hidden: Vec::new(),
            config: config.into(),
            folder,
            is_on: settings.rc,
        }
    }

    pub fn family(&self) -> Family {
        self.family
    }

    /// `wrapper` runs the rest of its arguments with `folders` out of sight.
    pub fn hiding(mut self, folders: Vec<PathBuf>, wrapper: Vec<OsString>) -> Self {
        (self.hidden, self.wrapper) = (folders, wrapper);
        let path = self.env.get("PATH").into_iter().flat_map(std::env::split_paths);
        let path = std::env::join_paths(path.filter(|it| it.is_absolute() && !self.is_hidden(it)));
        self.env.extend(path.map(|path| ("PATH".into(), path)));
        self
    }

    pub(crate) fn is_hidden(&self, path: &Path) -> bool {
        runpen_files::passes_through(path, &self.hidden)
    }

    /// Where an agent-only file may be, the first that exists counting.
    fn agent_files(&self, family: Family) -> Vec<PathBuf> {
        let own = self.config.join(format!("shell.{}", family.name()));
        let of_plugin = (family == Family::Zsh)
            .then(|| self.config.with_file_name("opencode").join("shell.zsh"));
        [own].into_iter().chain(of_plugin).collect()
    }

    pub fn agent_file(&self, family: Family) -> Option<PathBuf> {
        self.agent_files(family)
            .into_iter()
            .find(|file| file.is_file())
            .filter(|file| !self.is_hidden(file))
    }

    fn rc_files(&self) -> Vec<PathBuf> {
        let moved = self.env.get("ZDOTDIR").filter(|it| !it.is_empty()).map(Path::new);
        let files = match self.family {
            Family::Zsh => [".zshenv", ".zshrc"].map(|name| moved.unwrap_or(&self.home).join(name)),
            Family::Bash => [".bashrc", ".bash_profile"].map(|name| self.home.join(name)),
        };
        files
            .into_iter()
            .chain([Family::Bash, Family::Zsh].into_iter().flat_map(|it| self.agent_files(it)))
            .collect()
    }

    fn watch_rc_files(&self) -> Vec<Watch> {
        self.rc_files().iter().map(|file| Watch::file(file)).collect()
    }

    /// The file of the state for any run or, with `hidden`, for those that hide these folders.
    fn file(&self, hidden: &[PathBuf]) -> PathBuf {
        let mut hasher = blake3::Hasher::new();
        hasher
            .update(&[FORMAT, self.on_terminal.into()])
            .update(capture::script(self.family).as_bytes());
        for path in self.rc_files().iter().chain([&self.shell]).chain(hidden) {
            hasher.update(path.as_os_str().as_encoded_bytes()).update(&[0]);
        }
        self.folder.join(format!("{}-{}", self.family.name(), &hasher.finalize().to_hex()[..16]))
    }

    fn read(&self, hidden: &[PathBuf]) -> Option<Captured> {
        let (mut captured, mut rest) = self.read_head(hidden)?;
        let mut bytes = Vec::new();
        rest.read_to_end(&mut bytes).ok()?;
        captured.state.definitions = postcard::from_bytes(&bytes).ok()?;
        Some(captured)
    }

    /// A file is a length, that much of all but the definitions, and then those.
    fn read_head(&self, hidden: &[PathBuf]) -> Option<(Captured, File)> {
        let (mut file, mut len) = (File::open(self.file(hidden)).ok()?, [0; 4]);
        file.read_exact(&mut len).ok()?;
        let mut head =
            vec![0; Some(u32::from_le_bytes(len)).filter(|it| *it < MAX_HEAD_LEN)? as usize];
        file.read_exact(&mut head).ok()?;
        Some((postcard::from_bytes(&head).ok()?, file))
    }

    fn write(&self, hidden: &[PathBuf], captured: &mut Captured) -> Option<()> {
        let definitions = std::mem::take(&mut captured.state.definitions);
        let parts = [postcard::to_stdvec(captured), postcard::to_stdvec(&definitions)];
        captured.state.definitions = definitions;
        let [Ok(head), Ok(rest)] = parts else { return None };
        replace_file(
            &self.file(hidden),
            &[&(head.len() as u32).to_le_bytes()[..], &head, &rest].concat(),
        )
        .ok()
    }

    /// Like [`Source::load`], but with no definitions, if `command` is sure to need none. That is
    /// much quicker, for a process that serves one command.
    pub fn load_without_definitions(
        &self,
        command: &str,
        settings: &Settings,
        with_shadowing: bool,
    ) -> Option<Captured> {
        let (head, _) = self.read_head(&[]).filter(|(it, _)| self.is_on && !it.is_stale())?;
        let with_shadowing = with_shadowing || settings.shadow != Shadow::default();
        let is_guarded = |name: &str| settings.guards.iter().any(|guard| guard.name == name);
        (!head.names.may_be_reached(command, with_shadowing, is_guarded)
            && self.agent_file(self.family).is_none())
        .then_some(head)
    }

    /// A kept state that still holds, or else the last good one.
    fn kept(&self) -> Result<Captured, Box<State>> {
        let mut general = self.read(&[]);
        if let Some(fresh) = general.take_if(|it| !it.is_stale()) {
            return Ok(fresh);
        }
        if let Some(general) = general.as_mut().filter(|it| it.retry_at.is_none()) {
            let changed: Vec<_> = general
                .watches
                .iter()
                .filter(|it| it.has_changed())
                .map(|it| it.path.path().to_owned())
                .collect();
            if changed.iter().all(|path| self.is_hidden(path)) {
                general.problem = changed
                    .first()
                    .map(|path| refresh::held_back(path, "the change is not taken up"));
                general.watches.retain(|it| !self.is_hidden(it.path.path()));
                return Ok(std::mem::take(general));
            }
        }
        match Some(&self.hidden).filter(|it| !it.is_empty()).and_then(|hidden| self.read(hidden)) {
            Some(own) if !own.is_stale() => Ok(own),
            own => Err(own.or(general).unwrap_or_default().state.into()),
        }
    }

    /// The state as it is now, captured again if need be.
    pub fn load(&self) -> Captured {
        if let Some(Ok(kept)) = self.is_on.then(|| self.kept()) {
            return kept;
        }
        let watches = self.watch_rc_files();
        if !self.is_on || !watches.iter().any(Watch::was_read) {
            return Captured { watches, ..Captured::default() };
        }
        // Runs that start together read the rc once. Where nothing can be written, each does.
        let turn = create_private_dir(&self.folder)
            .and_then(|()| File::create(self.file(&[]).with_extension("lock")));
        let _ = turn.as_ref().map(File::lock);
        self.kept().unwrap_or_else(|last_good| self.capture(watches, *last_good))
    }

    /// Like [`Source::load`], but a failure is tried again.
    pub fn load_anew(&self) -> Captured {
        match self.kept() {
            Ok(kept) if self.is_on && kept.retry_at.is_some() => {
                self.capture(self.watch_rc_files(), kept.state)
            }
            _ => self.load(),
        }
    }

    /// Where no wrapper can hide the folders, the rc must not run at all if it leads into one.
    fn hidden_file_named(&self) -> Option<PathBuf> {
        let value_of = |name: &str| Some(self.env.get(name)?.to_str()?.to_owned());
        let before = [&[][..], &self.hidden]
            .into_iter()
            .filter_map(|it| self.read_head(it))
            .flat_map(|it| it.0.watches);
        let mut pending = self.rc_files();
        pending.extend(before.map(|it| it.path.path().to_owned()));
        let mut seen = BTreeSet::new();
        while let Some(file) = pending.pop().filter(|_| !self.hidden.is_empty()) {
            if self.is_hidden(&file) {
                return Some(file);
            } else if file.metadata().is_ok_and(|it| it.is_file() && it.len() < MAX_RC_LEN)
                && seen.insert(file.clone())
            {
                let text = std::fs::read_to_string(file).unwrap_or_default();
                let named = mentions(&text, &self.home, &value_of).into_iter();
                pending.extend(named.filter(|it| it.is_read || it.is_tested).map(|it| it.path));
            }
        }
        None
    }
}
