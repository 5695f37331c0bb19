//! The snapshot of the user's shell, taken again whenever the rc changes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use runpen_files::OsText;
use runpen_host::{Level, Machine, Reporter};
use runpen_sandbox::Toolchains;
use runpen_shell::{Captured, RcSource, Settings, ShellSnapshot};
use runpen_store::Hash;

const MAX_NAMED: usize = 40;

/// Where the agent's commands run.
#[derive(Clone)]
pub enum ShellLocation {
    /// On the host, where commands inherit the user's variables.
    Host,
    /// In a box that has the host's programs.
    Box,
    /// In a container. `shell` is the image's shell of the rc's family, if the image has one.
    Image { shell: Option<PathBuf> },
}

/// A snapshot of the user's shell, with what is needed to take the snapshot again.
pub struct LiveShell {
    source: RcSource,
    settings: Settings,
    location: ShellLocation,
    host_env: BTreeMap<String, OsString>,
    search_path: OsString,
    /// The last capture, less its state, which has moved into the snapshot.
    captured: Captured,
    pub snapshot: Arc<ShellSnapshot>,
    /// Problems with the rc that the user has not been told of yet.
    unreported_problems: Vec<String>,
}

impl LiveShell {
    /// Takes the first snapshot, which runs the rc unless a fresh capture is cached.
    pub fn new(
        machine: &Machine,
        source: RcSource,
        settings: &Settings,
        location: ShellLocation,
    ) -> Self {
        let mut shell = Self {
            source,
            settings: settings.clone(),
            location,
            host_env: machine.env.clone(),
            search_path: machine.search_path().into(),
            captured: Captured::default(),
            snapshot: Arc::default(),
            unreported_problems: Vec::new(),
        };
        shell.reload();
        shell
    }

    pub fn is_boxed(&self) -> bool {
        !matches!(self.location, ShellLocation::Host)
    }

    /// The files that the snapshot came from.
    pub fn files_read(&self) -> impl Iterator<Item = &Path> {
        self.captured.files_read()
    }

    /// Whether something that the snapshot came from has changed.
    pub fn is_stale(&self) -> bool {
        self.captured.is_stale()
    }

    /// Takes the snapshot again. A new problem with the rc waits for [`Self::report_problems`].
    pub fn reload(&mut self) {
        let mut captured = self.source.load();
        let mut state = std::mem::take(&mut captured.state);
        if self.is_boxed() {
            state.adopt_variables(&self.host_env);
        }
        if let ShellLocation::Image { shell } = &self.location {
            let is_tool_variable =
                |name: &str| Toolchains::variables().any(|variable| variable == name);
            state.adapt_to_image(shell.as_deref(), is_tool_variable);
        }
        self.snapshot =
            Arc::new(ShellSnapshot::new(state, &self.source, &self.settings, &self.search_path));
        if captured.problem != self.captured.problem {
            self.unreported_problems.extend(captured.problem.clone());
        }
        self.captured = captured;
    }

    /// Reports each problem with the rc once.
    pub fn report_problems(&mut self, level: Level, reporter: &dyn Reporter) {
        for problem in self.unreported_problems.drain(..) {
            reporter.report(level, &problem);
        }
    }

    /// Names the aliases and functions that are left out, unless the user has been told of just
    /// these names before.
    pub fn report_left_out(&self, machine: &Machine, reporter: &dyn Reporter) {
        let left_out = self.snapshot.state.left_out(&self.snapshot.shadow);
        let mut names: Vec<_> = left_out.into_iter().map(|definition| definition.name).collect();
        let marker = format!("told-{}", Hash::of(names.join(" ").as_bytes()).short());
        let marker = machine.state.join("shell").join(marker);
        if names.is_empty() || marker.exists() {
            return;
        }
        let _ = std::fs::write(marker, "");
        let first = names[0].clone();
        if names.len() > MAX_NAMED {
            let more = names.split_off(MAX_NAMED).len();
            names.push(format!("{more} more"));
        }
        reporter.note(&format!(
            "these aliases or functions of yours are off for the agent, since they would change real commands: {}; to keep one, set `shell.shadow = [{first:?}]`",
            names.join(", ")
        ));
    }

    /// The rc's PATH and its variables that say where tools are, by which a box gets those tools.
    pub fn tool_variables(&self) -> BTreeMap<String, OsText> {
        let state = &self.snapshot.state;
        let path = std::env::join_paths(state.path.iter().map(OsText::path)).unwrap_or_default();
        let mut variables: BTreeMap<_, _> = Toolchains::variables()
            .filter_map(|name| Some((name.to_owned(), state.exported(name)?.clone())))
            .collect();
        variables.insert("PATH".into(), path.into());
        variables
    }
}
