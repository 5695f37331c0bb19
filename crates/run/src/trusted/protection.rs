//! The one rule for a trusted path that a box could change.
//!
//! | in a writable folder | what is done |
//! |---|---|
//! | the file or folder itself | it is mounted read-only |
//! | a folder on the way | it is made a mount point, which cannot be renamed |
//! | a link on the way, or a missing target | a change is held back after the run |
//! | the same, if runpen itself obeys the path | the folder around it is read-only, or else the run is refused |
//! | a pattern that a new file could match, or an MCP server's program | a change is warned of |
//!
//! runpen cannot wait for the run's end, since another run may start meanwhile. An MCP server in a
//! writable folder is being worked on, and its program is only the first of its files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use runpen_agent_shell::LiveShell;
use runpen_agents::AgentSetup;
use runpen_audit::TrustedBaseline;
use runpen_host::{Error, Machine, Reporter, first_few, quoted};
use runpen_store::ProtectedPaths;

use crate::trusted::list::{Content, Owner, Trusted};
use crate::trusted::survey::{Exposure, MAX_ENTRIES, TrustedByRun, survey};
use crate::trusted::trace::Vacancy;
use crate::trusted::watched::{linked_from_home, pattern_for, pattern_with_wildcards};

const MAX_NAMED: usize = 8;

/// How one box is kept from changing what the host obeys. Every path is in a writable root.
#[derive(Default)]
pub struct Protection {
    /// None of these is inside another.
    read_only: BTreeMap<PathBuf, Owner>,
    pinned: BTreeSet<PathBuf>,
    /// Each link with its target, and each vacant path with `None`.
    held_back: BTreeMap<PathBuf, (Owner, Option<PathBuf>)>,
    /// Patterns as in `.gitignore`.
    watched: BTreeSet<String>,
    /// Each place that cannot be protected, and the error for it.
    refusals: Vec<(PathBuf, Error)>,
    is_cut_short: bool,
}

/// What the audit needs after a run on the user's own folders.
#[derive(Default)]
pub struct AfterRun {
    /// `None` if no trusted path leads into a writable root.
    pub baseline: Option<TrustedBaseline>,
    /// More files whose change is warned of, as `.gitignore` patterns relative to each root.
    pub watched: Vec<String>,
}

/// The places in `roots` at which a change would change what the host obeys.
pub fn trusted_places(machine: &Machine, roots: &[&Path]) -> Vec<PathBuf> {
    let Protection { read_only, held_back, refusals, .. } = Protection::of(machine, roots);
    let refused = refusals.into_iter().map(|(path, _)| path);
    read_only.into_keys().chain(held_back.into_keys()).chain(refused).collect()
}

impl Protection {
    /// `roots` are the folders that a box can write, by their real paths.
    pub fn of(machine: &Machine, roots: &[&Path]) -> Self {
        Self::with(machine, roots, TrustedByRun::default())
    }

    /// Also covers the key helpers of this run, and the files that its rc was seen to read.
    pub(crate) fn of_run(
        machine: &Machine,
        roots: &[&Path],
        setup: &AgentSetup,
        shell: Option<&LiveShell>,
    ) -> Self {
        let read_by_rc = |path: &Path| Trusted {
            path: path.into(),
            owner: Owner::Shell,
            content: Content::Data,
        };
        let for_keys = setup.key_commands.iter().map(|helper| helper.command.clone());
        let for_clouds = setup.clouds.iter().flat_map(|account| account.command_lines());
        let by_run = TrustedByRun {
            key_helpers: for_keys.chain(for_clouds).collect(),
            paths: shell.into_iter().flat_map(LiveShell::files_read).map(read_by_rc).collect(),
        };
        Self::with(machine, roots, by_run)
    }

    fn with(machine: &Machine, roots: &[&Path], by_run: TrustedByRun) -> Self {
        let survey = survey(machine, roots, by_run);
        let mut protection = Self { is_cut_short: survey.is_cut_short, ..Self::default() };
        for (trusted, exposure) in survey.exposures {
            protection.decide(roots, &trusted, exposure);
        }
        let read_only: BTreeSet<_> = protection.read_only.keys().cloned().collect();
        let is_covered = |path: &Path| path.ancestors().any(|above| read_only.contains(above));
        protection.read_only.retain(|path, _| !path.parent().is_some_and(is_covered));
        protection.pinned.retain(|path| !is_covered(path));
        protection.held_back.retain(|path, _| !is_covered(path));
        protection
    }

    fn decide(&mut self, roots: &[&Path], trusted: &Trusted, exposure: Exposure) {
        let owner = trusted.owner;
        match exposure {
            Exposure::Pattern(pattern) => {
                self.watched.extend(pattern_with_wildcards(roots, &pattern))
            }
            Exposure::WholeRoot(root) => {
                self.refusals.push((root.clone(), whole_root(trusted, &root)))
            }
            Exposure::Folder(_) if owner == Owner::McpServer => {}
            Exposure::Content(path)
            | Exposure::Link { path, .. }
            | Exposure::Vacancy(Vacancy { path, .. })
                if owner == Owner::McpServer =>
            {
                self.watched.extend(pattern_for(roots, &path));
            }
            Exposure::Folder(folder) => drop(self.pinned.insert(folder)),
            Exposure::Content(path) => drop(self.read_only.entry(path).or_insert(owner)),
            Exposure::Link { path, target } if !owner.is_runpen() => {
                self.held_back.entry(path).or_insert((owner, Some(target)));
            }
            Exposure::Vacancy(Vacancy { path, .. }) if !owner.is_runpen() => {
                self.held_back.entry(path).or_insert((owner, None));
            }
            Exposure::Link { path, .. } => match path.parent() {
                Some(folder) if !roots.contains(&folder) => {
                    self.read_only.entry(folder.into()).or_insert(owner);
                }
                _ => self.refusals.push((path.clone(), replaceable_link(trusted, &path))),
            },
            Exposure::Vacancy(Vacancy { folder, path }) => {
                if roots.contains(&&*folder) {
                    self.refusals.push((path.clone(), missing_target(trusted, &path)));
                } else {
                    self.read_only.entry(folder).or_insert(owner);
                }
            }
        }
    }

    /// Fails if a box that works on the user's own folders could still change what the host obeys.
    pub(crate) fn enforceable(mut self) -> Result<Self, Error> {
        match std::mem::take(&mut self.refusals).into_iter().next() {
            Some((_, error)) => Err(error),
            None => Ok(self),
        }
    }

    /// Adds the mounts of this protection to those that a launch already has.
    pub(crate) fn add_to(&self, paths: &mut ProtectedPaths) {
        paths.read_only.extend(self.read_only.keys().map(Into::into));
        paths.pinned.extend(self.pinned.iter().map(Into::into));
    }

    /// Notes how things stand before the run. `user_patterns` are the setting `watch`.
    pub(crate) fn after_run(
        &self,
        machine: &Machine,
        roots: &[&Path],
        user_patterns: &[String],
    ) -> AfterRun {
        let held_back =
            self.held_back.iter().map(|(path, (_, target))| (&**path, target.as_deref()));
        let read_only = self.read_only.keys().map(PathBuf::as_path);
        let is_needed = !self.read_only.is_empty() || !self.held_back.is_empty();
        let mut watched = linked_from_home(machine, roots, |path| self.holds(path));
        watched.extend(self.watched.iter().chain(user_patterns).cloned());
        AfterRun {
            baseline: is_needed.then(|| TrustedBaseline::take(held_back, read_only)),
            watched: watched.into_iter().collect(),
        }
    }

    /// Whether `path` is read-only in the box, or put back after the run.
    fn holds(&self, path: &Path) -> bool {
        self.held_back.contains_key(path)
            || path.ancestors().any(|above| self.read_only.contains_key(above))
    }

    /// Each read-only path with the reason for it. Paths in `project` are relative to it.
    pub(crate) fn describe_read_only(&self, project: &Path) -> Vec<String> {
        self.read_only.iter().map(|(path, owner)| describe(project, path, *owner)).collect()
    }

    pub(crate) fn describe_held_back(&self, project: &Path) -> Vec<String> {
        self.held_back.iter().map(|(path, (owner, _))| describe(project, path, *owner)).collect()
    }

    pub(crate) fn report(&self, project: &Path, reporter: &dyn Reporter) {
        if !self.read_only.is_empty() {
            reporter.note(&format!(
                "read-only in the box, since this machine obeys them: {}; to have the agent change them, run it in a clone",
                first_few(self.describe_read_only(project), MAX_NAMED)
            ));
        }
        if self.is_cut_short {
            reporter.warn(&format!(
                "your agents' folders have over {MAX_ENTRIES} entries, so some links from there into the project may be writable; remove the plugins that you do not use"
            ));
        }
    }
}

fn describe(project: &Path, path: &Path, owner: Owner) -> String {
    format!("{} ({owner})", path.strip_prefix(project).unwrap_or(path).display())
}

fn whole_root(Trusted { path, owner, .. }: &Trusted, root: &Path) -> Error {
    Error::usage(format!(
        "the agent could change {owner}: this machine obeys all that is in `{}`, and so all of `{}`",
        path.display(),
        root.display()
    ))
    .hint(format!("work in a clone, and pull what you have read: `git clone {} FOLDER`", quoted(root)))
}

fn replaceable_link(Trusted { path, owner, .. }: &Trusted, link: &Path) -> Error {
    Error::usage(format!(
        "the agent could change {owner}: `{}` leads through the link `{}`, which it could replace",
        path.display(),
        link.display()
    ))
    .hint(match link.canonicalize() {
        Ok(target) => format!("make what leads to that link lead straight to {}", quoted(target)),
        Err(_) => format!("that link leads nowhere, so remove {}", quoted(path)),
    })
}

fn missing_target(Trusted { path, owner, .. }: &Trusted, target: &Path) -> Error {
    let is_json = path.extension().is_some_and(|extension| extension == "json");
    Error::usage(format!(
        "the agent could change {owner}: `{}` leads to `{}`, which it could create",
        path.display(),
        target.display()
    ))
    .hint(format!(
        "create it yourself, and it will be read-only in the box: `echo{} | install -D -m 644 /dev/stdin {}`",
        if is_json { " {}" } else { "" },
        quoted(target)
    ))
}
