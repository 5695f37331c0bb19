//! Finds changes to the project's files that a program on the host runs, or obeys, without being asked to.
//!
//! These files belong to the project, and a checkout may change them, so they stay writable and
//! nothing is reverted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use runpen_files::platform::file_time_now_ns;
use runpen_files::{Dir, OsText, normalise, real_path};
use runpen_git_trust::ObeyedPaths;
use runpen_host::{Machine, Reporter};
use runpen_sandbox::HostGit;
use runpen_store::{Hash, Root, RootKind};
use serde::{Deserialize, Serialize};

use crate::autorun_paths::{AutorunPaths, name_matches};
use crate::fingerprints::fingerprints;
use crate::path_list::list_paths;
use crate::walk::entries_of;

/// The names of git's hooks, for a user whose hooks lie at the top of the project among other files.
const HOOK_NAMES: &[&str] =
    &["pre-*", "post-*", "*-msg", "push-to-checkout", "reference-transaction"];

/// The autorun files at the top of each root, as they were before the run.
#[derive(Serialize, Deserialize)]
pub struct AutorunBaseline {
    /// The project comes first.
    roots: Vec<OsText>,
    /// Each file's absolute path and fingerprint.
    files: Vec<(OsText, Hash)>,
    /// When the baseline was taken, by the clock that stamps files.
    pub(crate) started_ns: i64,
    /// The user's own patterns, in `.gitignore` syntax.
    #[serde(default)]
    patterns: Vec<String>,
    /// The absolute paths that the user's git settings name. A last name may have a `*`.
    #[serde(default)]
    git_paths: Vec<OsText>,
    /// The relative values of `core.hooksPath`, which hold in any worktree inside a root.
    #[serde(default)]
    hook_folders: Vec<String>,
}

impl AutorunBaseline {
    /// Looks at the project and at the folders that the user made writable.
    pub(crate) fn take(machine: &Machine, roots: &[Root], patterns: &[String]) -> Self {
        let mut baseline = Self {
            roots: roots
                .iter()
                .filter(|root| matches!(root.kind, RootKind::Project | RootKind::Added))
                .map(|root| root.path.clone())
                .collect(),
            files: Vec::new(),
            started_ns: file_time_now_ns(),
            patterns: patterns.to_vec(),
            git_paths: Vec::new(),
            hook_folders: Vec::new(),
        };
        let roots = baseline.roots();
        let git = HostGit::find(machine, &roots);
        let obeyed: Vec<_> = roots
            .iter()
            .filter_map(|root| Some(ObeyedPaths::find(git.as_ref()?, &machine.home, root)))
            .collect();
        for obeyed in obeyed {
            baseline.git_paths.extend(absolute_paths(&obeyed).into_iter().map(OsText::from));
            let relative = obeyed.hook_folders.iter().filter(|folder| folder.is_relative());
            let relative = relative.map(|folder| normalise(folder).to_string_lossy().into_owned());
            baseline.hook_folders.extend(relative.filter(|folder| !folder.is_empty()));
        }
        baseline.files = baseline.top_level_files();
        baseline
    }

    /// The project, and then the added folders.
    pub(crate) fn roots(&self) -> Vec<&Path> {
        self.roots.iter().map(OsText::path).collect()
    }

    pub(crate) fn paths(&self) -> AutorunPaths {
        AutorunPaths::new(&self.hook_folders, &self.patterns)
    }

    /// Whether the baseline has the file at this absolute path.
    pub(crate) fn has_file(&self, path: &Path) -> bool {
        self.files.iter().any(|(known, _)| known.path() == path)
    }

    /// The absolute paths of the files at the top of a root that are new or changed.
    pub(crate) fn changed_at_top_level(&self) -> BTreeSet<PathBuf> {
        let before: BTreeSet<_> = self.files.iter().collect();
        let changed = self.top_level_files().into_iter().filter(|file| !before.contains(file));
        changed.map(|(path, _)| path.path().to_owned()).collect()
    }

    /// Names these files, which have absolute paths.
    /// `unseen` are the files that have changed, though the write journal did not see the box write them.
    pub(crate) fn warn(
        &self,
        changed: &BTreeSet<PathBuf>,
        unseen: &BTreeSet<PathBuf>,
        reporter: &dyn Reporter,
    ) {
        let Some(project) = self.roots.first() else { return };
        let listed = |files: &BTreeSet<PathBuf>| {
            list_paths(files.iter().map(|path| path.strip_prefix(project.path()).unwrap_or(path)))
        };
        let kind = "files that your shell, editor, git or agent may run on this machine";
        if !changed.is_empty() {
            let names = listed(changed);
            reporter
                .finding(&format!("the run changed {kind}: {names}; read them before you go on"));
        }
        if !unseen.is_empty() {
            let names = listed(unseen);
            reporter.finding(&format!(
                "{kind} changed during the run, but runpen did not see the agent write them: {names}; if that was not you, read them before you go on"
            ));
        }
    }

    /// The absolute path and the fingerprint of each autorun file at the top of a root.
    fn top_level_files(&self) -> Vec<(OsText, Hash)> {
        let autorun_paths = AutorunPaths::new(&[], &[]);
        let mut files = Vec::new();
        for root in self.roots() {
            let Ok(dir) = Dir::open(root) else { continue };
            let mut paths = autorun_paths.at_top_level(&dir.names().unwrap_or_default());
            let in_root =
                self.git_paths.iter().filter_map(|path| path.path().strip_prefix(root).ok());
            paths.extend(in_root.map(Path::to_owned));
            // A `.git` that is a file or a link can lead git to any config.
            if !root.join(".git").symlink_metadata().is_ok_and(|meta| meta.is_dir()) {
                paths.push(".git".into());
            }
            let paths = paths.into_iter().flat_map(|path| expand_star(&dir, path));
            for (path, hash) in fingerprints(root, paths) {
                files.push((root.join(path).into(), hash));
            }
        }
        files
    }
}

/// The hooks, includes and programs by absolute paths, both as they are written and as links lead.
pub(crate) fn absolute_paths(obeyed: &ObeyedPaths) -> BTreeSet<PathBuf> {
    let mut paths: Vec<_> = obeyed.includes.iter().chain(&obeyed.programs).cloned().collect();
    for folder in &obeyed.hook_folders {
        let folder = normalise(&obeyed.work_tree.join(folder));
        if folder == obeyed.work_tree {
            paths.extend(HOOK_NAMES.iter().map(|name| folder.join(name)));
            continue;
        }
        // A hook outside the project may be a link into it.
        let hooks = std::fs::read_dir(&folder).into_iter().flatten().flatten();
        paths.extend(hooks.map(|hook| hook.path()).filter(|hook| hook.is_symlink()));
        paths.push(folder);
    }
    paths.into_iter().flat_map(|path| [real_path(&path), path]).collect()
}

/// The entries that `path` stands for if its last name has a `*`, and otherwise `path` itself.
fn expand_star(dir: &Dir, path: PathBuf) -> Vec<PathBuf> {
    let Some(wanted) =
        path.file_name().and_then(|name| name.to_str()).filter(|name| name.contains('*'))
    else {
        return vec![path];
    };
    let mut entries = entries_of(dir, path.parent().unwrap_or(Path::new("")));
    entries.retain(|entry| entry.file_name().is_some_and(|name| name_matches(wanted, name)));
    entries
}
