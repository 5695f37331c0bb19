//! Chooses between a cached state and a new capture.

use super::cache::{CacheFile, Captured};
use super::refresh::{capture, writable_file_problem};
use super::source::RcSource;
use super::watch::Watch;
use crate::settings::{Settings, Shadow};
use crate::state::State;

/// What the cache has for a source.
enum Lookup {
    Current(Captured),
    /// The state is empty if no capture has succeeded yet.
    Stale {
        last_good: State,
    },
}

impl RcSource {
    /// The state as it is now. The rc is read again only if the cached state is stale.
    pub fn load(&self) -> Captured {
        if self.is_enabled
            && let Lookup::Current(captured) = self.look_up()
        {
            return captured;
        }
        let watches = self.watch_rc_files();
        if !self.is_enabled || !watches.iter().any(Watch::is_existing_file) {
            return Captured { watches, ..Captured::default() };
        }
        // Runs that start together read the rc only once. Where no lock can be made, each reads it.
        let _lock = CacheFile::lock(self);
        match self.look_up() {
            Lookup::Current(captured) => captured,
            Lookup::Stale { last_good } => capture(self, watches, last_good),
        }
    }

    /// Like [`RcSource::load`], but a capture that failed is tried again at once.
    pub fn load_or_retry(&self) -> Captured {
        match self.look_up() {
            Lookup::Current(captured) if self.is_enabled && captured.retry_at.is_some() => {
                capture(self, self.watch_rc_files(), captured.state)
            }
            _ => self.load(),
        }
    }

    /// The cached state without its definitions, if it is current and `command` is sure to need no
    /// definition. For a process that serves one command, this is much quicker than
    /// [`RcSource::load`].
    ///
    /// With `with_shadowing`, a command also needs the definitions if it uses a name by which the user
    /// hides a real command.
    pub fn load_without_definitions(
        &self,
        command: &str,
        settings: &Settings,
        with_shadowing: bool,
    ) -> Option<Captured> {
        let head = CacheFile::shared(self).read_without_definitions()?;
        if !self.is_enabled || head.is_stale() {
            return None;
        }
        let with_shadowing = with_shadowing || settings.shadow != Shadow::default();
        let is_guarded = |name: &str| settings.guards.iter().any(|guard| guard.name == name);
        let needs_definitions = head.names.may_be_reached(command, with_shadowing, is_guarded)
            || self.agent_file(self.family).is_some();
        (!needs_definitions).then_some(head)
    }

    fn watch_rc_files(&self) -> Vec<Watch> {
        self.rc_files().iter().map(|file| Watch::file(file)).collect()
    }

    fn look_up(&self) -> Lookup {
        let mut shared = CacheFile::shared(self).read();
        if let Some(current) = shared
            .take_if(|captured| !captured.is_stale() || self.set_hidden_changes_aside(captured))
        {
            return Lookup::Current(current);
        }
        let specific =
            if self.hidden.is_empty() { None } else { CacheFile::for_hidden_folders(self).read() };
        match specific {
            Some(current) if !current.is_stale() => Lookup::Current(current),
            stale => Lookup::Stale { last_good: stale.or(shared).unwrap_or_default().state },
        }
    }

    /// A change to a file that the box can write must not be read. If a successful capture is stale
    /// only through such files, this stops watching them, notes the problem, and returns true.
    fn set_hidden_changes_aside(&self, captured: &mut Captured) -> bool {
        if captured.retry_at.is_some() {
            return false;
        }
        let changed: Vec<_> = captured.watches.iter().filter(|watch| watch.has_changed()).collect();
        if !changed.iter().all(|watch| self.is_hidden(watch.path())) {
            return false;
        }
        captured.problem = changed
            .first()
            .map(|watch| writable_file_problem(watch.path(), "the change is not taken up"));
        captured.watches.retain(|watch| !self.is_hidden(watch.path()));
        true
    }
}
