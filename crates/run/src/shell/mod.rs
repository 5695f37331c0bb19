//! The user's shell in a run: kept fresh while it is live, and as it was in a replay.

mod rules;
mod source;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use runpen_files::OsText;
use runpen_sandbox::Toolchains;
use runpen_secrets::Masker;
use runpen_shell::{Captured, Kit, Settings, Source};
use runpen_store::{Event, Hash};
use runpen_timeline::Timeline;

pub use self::rules::Rules;
pub use self::source::{boxed_shell_source, shell_source};
use crate::recorder::Recorder;
use crate::{Container, Machine, lock};

const MAX_NAMED: usize = 40;
pub struct LiveShell {
    source: Source,
    settings: Settings,
    /// The host's variables, if the commands will not inherit them.
    withheld: Option<BTreeMap<String, OsString>>,
    /// If the commands run in an image, its shell of the rc's family.
    in_image: Option<Option<PathBuf>>,
    path: OsString,
    /// Less its state, which is in the kit.
    captured: Captured,
    pub kit: Arc<Kit>,
    is_recorded: bool,
    /// Those not yet told, and the last one met.
    problems: (Vec<String>, Option<String>),
}

impl LiveShell {
    pub fn new(
        machine: &Machine,
        source: Source,
        settings: &Settings,
        is_boxed: bool,
        container: Option<&Container>,
    ) -> Self {
        let mut shell = Self {
            in_image: container.map(|it| it.find(source.family().name())),
            source,
            settings: settings.clone(),
            withheld: is_boxed.then(|| machine.env.clone()),
            path: machine.search_path().into(),
            captured: Captured::default(),
            kit: Arc::default(),
            is_recorded: false,
            problems: Default::default(),
        };
        shell.load();
        shell
    }

    fn load(&mut self) {
        self.captured = self.source.load();
        let mut state = std::mem::take(&mut self.captured.state);
        self.withheld.iter().for_each(|env| state.adopt(env));
        if let Some(shell) = &self.in_image {
            state.leave_host(shell.as_deref(), |name| Toolchains::variables().any(|it| it == name));
        }
        self.kit = Arc::new(Kit::new(state, &self.source, &self.settings, &self.path));
        self.is_recorded = false;
        if self.captured.problem != self.problems.1 {
            self.problems.0.extend(self.captured.problem.clone());
            self.problems.1 = self.captured.problem.clone();
        }
    }

    pub fn take_problems(&mut self) -> Vec<String> {
        std::mem::take(&mut self.problems.0)
    }

    /// What a box must have of the rc's tools.
    pub fn tool_variables(&self) -> BTreeMap<String, OsText> {
        let state = &self.kit.state;
        let path = std::env::join_paths(state.path.iter().map(OsText::path)).unwrap_or_default();
        let named = Toolchains::variables()
            .filter_map(|name| Some((name.to_owned(), state.exported(name)?.clone())));
        named.chain([("PATH".into(), path.into())]).collect()
    }

    /// Names what is left out, unless the user has been told of just these before.
    pub fn news(&self, machine: &Machine) -> Option<String> {
        let mut names: Vec<_> =
            self.kit.state.left_out(&self.kit.shadow).into_iter().map(|it| it.name).collect();
        let mark = machine
            .state
            .join("shell")
            .join(format!("told-{}", Hash::of(names.join(" ").as_bytes()).short()));
        if names.is_empty() || mark.exists() {
            return None;
        }
        let _ = std::fs::write(mark, "");
        if names.len() > MAX_NAMED {
            let more = names.split_off(MAX_NAMED).len();
            names.push(format!("{more} more"));
        }
        Some(format!(
            "left out of the agent's shell, since they would change arguments or real commands: {}; `runpen doctor` says why, and `shell.shadow` lets one in",
            names.join(", ")
        ))
    }

    /// `keys` knows what must stay out of a box.
    pub fn current(&mut self, recorder: &Recorder, keys: &Masker) -> Arc<Kit> {
        if self.captured.is_stale() {
            self.load();
        }
        if !std::mem::replace(&mut self.is_recorded, true) {
            let exported = Masker::default();
            self.kit.exported_secrets().iter().for_each(|(name, it)| exported.add_named(name, it));
            for (name, secret) in [self.kit.state.secrets(), self.kit.exported_secrets()].concat() {
                recorder.masker.add_named(&name, &secret);
            }
            let json = serde_json::to_vec(&*self.kit).unwrap_or_default();
            if let Some(kit) = recorder.content(&json) {
                recorder.event(Event::Shell { step: recorder.step(), kit });
            }
            let for_box = keys.mask(&json);
            let for_box = exported.mask(&for_box);
            if self.withheld.is_some() && *for_box != json {
                self.kit = Arc::new(serde_json::from_slice(&for_box).unwrap_or_default());
            }
        }
        self.kit.clone()
    }
}

pub enum Kits {
    Off,
    Live(Arc<Mutex<LiveShell>>, Arc<Masker>),
    /// Each with the step from which it holds.
    Recorded(Vec<(u32, Arc<Kit>)>),
}

impl Kits {
    /// The one that a recording had when this step began, for the whole of a fork.
    pub fn recorded_at(timeline: &Timeline, step: u32) -> io::Result<Self> {
        let mut kits = Self::recorded(timeline)?;
        if let Self::Recorded(all) = &mut kits {
            *all = Vec::from_iter(
                std::mem::take(all)
                    .into_iter()
                    .rfind(|(since, _)| *since < step)
                    .map(|(_, kit)| (0, kit)),
            );
        }
        Ok(kits)
    }

    pub fn recorded(timeline: &Timeline) -> io::Result<Self> {
        let mut kits = Vec::new();
        for record in &timeline.run.records {
            if let Event::Shell { step, kit } = record.event {
                kits.push((
                    step,
                    Arc::new(serde_json::from_slice(&timeline.run.objects.get(kit)?)?),
                ));
            }
        }
        Ok(Self::Recorded(kits))
    }

    pub async fn current(&self, recorder: &Arc<Recorder>) -> Arc<Kit> {
        let found = match self {
            Self::Off => None,
            Self::Recorded(kits) => kits
                .iter()
                .rfind(|(step, _)| *step <= recorder.step())
                .or(kits.first())
                .map(|it| it.1.clone()),
            Self::Live(shell, keys) => {
                let is_ready = |it: &std::sync::MutexGuard<'_, LiveShell>| {
                    it.is_recorded && !it.captured.is_stale()
                };
                if let Some(ready) = shell.try_lock().ok().filter(is_ready) {
                    return ready.kit.clone();
                }
                let (shell, keys, recorder) = (shell.clone(), keys.clone(), recorder.clone());
                tokio::task::spawn_blocking(move || lock(&shell).current(&recorder, &keys))
                    .await
                    .ok()
            }
        };
        found.unwrap_or_default()
    }
}
