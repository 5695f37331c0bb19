//! [`ShellSource`]: where commands get the user's shell from.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use runpen_agent_shell::LiveShell;
use runpen_host::{Level, Reporter};
use runpen_secrets::Masker;
use runpen_shell::ShellSnapshot;
use runpen_store::{Event, Hash};
use runpen_timeline::Timeline;

use crate::record::recorder::Recorder;

#[derive(Clone)]
pub enum ShellSource {
    /// Commands get nothing of the user's shell.
    Off,
    /// The user's shell as it is now, recorded again each time that it changes.
    Live(Arc<Mutex<RecordingShell>>),
    /// The snapshots of a recording, oldest first.
    Recorded(Vec<RecordedSnapshot>),
}

/// The user's live shell, and whether the record is up to date with it.
pub struct RecordingShell {
    shell: LiveShell,
    /// Masks the provider keys, which must stay out of a box.
    provider_keys: Arc<Masker>,
    /// The record has the current snapshot.
    is_recorded: bool,
}

#[derive(Clone)]
pub struct RecordedSnapshot {
    /// The step from which the snapshot holds.
    since: u32,
    content: Hash,
    snapshot: Arc<ShellSnapshot>,
}

impl ShellSource {
    pub fn live(shell: LiveShell, provider_keys: Arc<Masker>) -> Self {
        Self::Live(Arc::new(Mutex::new(RecordingShell {
            shell,
            provider_keys,
            is_recorded: false,
        })))
    }

    /// Each snapshot of a recording at its own step, for a replay.
    pub fn replayed(recorded: &Timeline) -> io::Result<Self> {
        let snapshots = snapshot_events(recorded)
            .map(|(since, content)| RecordedSnapshot::read(recorded, since, content));
        Ok(Self::Recorded(snapshots.collect::<io::Result<_>>()?))
    }

    /// The snapshot that a recording had when `step` began, for the whole of a fork.
    pub fn forked(recorded: &Timeline, step: u32) -> io::Result<Self> {
        let mut snapshots = Vec::new();
        if let Some((_, content)) =
            snapshot_events(recorded).filter(|(since, _)| *since < step).last()
        {
            snapshots.push(RecordedSnapshot::read(recorded, 0, content)?);
        }
        Ok(Self::Recorded(snapshots))
    }

    /// Records the snapshots that are known before the agent starts.
    pub fn record_start(&self, recorder: &Recorder) {
        match self {
            Self::Off => {}
            Self::Live(shell) => drop(shell.lock().current(recorder)),
            Self::Recorded(snapshots) => {
                for recorded in snapshots {
                    recorder
                        .event(Event::Shell { step: recorded.since, snapshot: recorded.content });
                }
            }
        }
    }

    /// Reports the problems that have appeared in the user's rc during the run.
    pub fn report_problems(&self, reporter: &dyn Reporter) {
        if let Self::Live(shell) = self {
            shell.lock().shell.report_problems(Level::Finding, reporter);
        }
    }

    /// The snapshot for a command that starts now.
    pub async fn current(&self, recorder: &Arc<Recorder>) -> Arc<ShellSnapshot> {
        match self {
            Self::Off => Arc::default(),
            Self::Recorded(snapshots) => {
                let in_force = snapshots.iter().rfind(|recorded| recorded.since <= recorder.step());
                in_force
                    .or(snapshots.first())
                    .map(|recorded| recorded.snapshot.clone())
                    .unwrap_or_default()
            }
            Self::Live(shell) => {
                if let Some(ready) = shell.try_lock()
                    && ready.is_recorded
                    && !ready.shell.is_stale()
                {
                    return ready.shell.snapshot.clone();
                }
                // Reading the rc again takes a while, and must not hold up the rest of the run.
                let shell = shell.clone();
                let recorder = recorder.clone();
                tokio::task::spawn_blocking(move || shell.lock().current(&recorder))
                    .await
                    .unwrap_or_default()
            }
        }
    }
}

/// The step and the content of each snapshot in a recording.
fn snapshot_events(recorded: &Timeline) -> impl Iterator<Item = (u32, Hash)> {
    recorded.record.records.iter().filter_map(|record| match record.event {
        Event::Shell { step, snapshot } => Some((step, snapshot)),
        _ => None,
    })
}

impl RecordedSnapshot {
    fn read(recorded: &Timeline, since: u32, content: Hash) -> io::Result<Self> {
        let snapshot = serde_json::from_slice(&recorded.record.objects.get(content)?)?;
        Ok(Self { since, content, snapshot: Arc::new(snapshot) })
    }
}

impl RecordingShell {
    /// Reads the rc again if it has changed, and records a snapshot that the record lacks.
    fn current(&mut self, recorder: &Recorder) -> Arc<ShellSnapshot> {
        if self.shell.is_stale() {
            self.shell.reload();
            self.is_recorded = false;
        }
        if !self.is_recorded {
            self.is_recorded = true;
            self.record(recorder);
        }
        self.shell.snapshot.clone()
    }

    /// Records the snapshot. For a box, it then masks the provider keys and the exported secrets in
    /// the snapshot that commands get.
    fn record(&mut self, recorder: &Recorder) {
        let snapshot = &self.shell.snapshot;
        let exported_secrets = Masker::default();
        for (name, secret) in snapshot.exported_secrets() {
            exported_secrets.add_named(&name, &secret);
        }
        for (name, secret) in [snapshot.state.secrets(), snapshot.exported_secrets()].concat() {
            recorder.masker.add_named(&name, &secret);
        }
        let json = serde_json::to_vec(&**snapshot).unwrap_or_default();
        if let Some(content) = recorder.content(&json) {
            recorder.event(Event::Shell { step: recorder.step(), snapshot: content });
        }
        let without_keys = self.provider_keys.mask(&json);
        let for_box = exported_secrets.mask(&without_keys);
        if self.shell.is_boxed() && *for_box != json {
            self.shell.snapshot = Arc::new(serde_json::from_slice(&for_box).unwrap_or_default());
        }
    }
}
