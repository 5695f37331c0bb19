//! Finds what the user's own settings have git obey outside a git folder.
//!
//! Git lists each config, but never sees the repository. Includes are followed here, whatever their
//! conditions: a box can make `onbranch:` come true.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, normalise, real_path};
use runpen_sandbox::{HostGit, split_git_key, work_tree_of};

use crate::folders::{MAX_DOT_GIT_LEN, path_in_dot_git};
use crate::place::Place;
use crate::settings::keys::matches;
use crate::settings::verdict::is_harmless;

/// No more configs are listed than this, whatever they include.
const MAX_CONFIGS: usize = 100;
/// The settings that name a file which git only reads as text.
const TEXT_FILE_KEYS: &[&str] = &[
    "blame.ignoreRevsFile",
    "commit.template",
    "core.attributesFile",
    "core.excludesFile",
    "diff.orderFile",
    "mailmap.file",
];

/// The files that git on the host obeys for one work tree, besides those in its git folder.
#[derive(Debug, Default, PartialEq)]
pub struct ObeyedPaths {
    /// Each value of `core.hooksPath`. A relative one holds in every worktree of the repository.
    pub hook_folders: BTreeSet<PathBuf>,
    /// The included configs, by absolute paths. They need not exist.
    pub includes: BTreeSet<PathBuf>,
    /// The files that a setting's command names, such as a filter's script, by absolute paths.
    pub programs: BTreeSet<PathBuf>,
    /// The work tree, from which git follows a relative path.
    pub work_tree: PathBuf,
}

impl ObeyedPaths {
    /// Asks git about the system's and the user's config, and that of the repository around `folder`.
    pub fn find(git: &HostGit, home: &Path, folder: &Path) -> Self {
        let work_tree = work_tree_of(folder).unwrap_or(folder);
        let mut paths = Self { work_tree: work_tree.to_owned(), ..Self::default() };
        // `None` stands for the system's and the user's config.
        let mut pending: Vec<_> = repository_configs(work_tree).into_iter().map(Some).collect();
        pending.push(None);
        for _ in 0..MAX_CONFIGS {
            let Some(config) = pending.pop() else { break };
            // Git would wait for ever on a FIFO.
            if config.as_ref().is_some_and(|config| !config.is_file()) {
                continue;
            }
            for [origin, key, value] in git.list(config.as_deref(), false).unwrap_or_default() {
                if matches("include.path", &key) || matches("includeIf.*.path", &key) {
                    let origin = config.as_deref().unwrap_or(origin.as_ref());
                    let included = origin.with_file_name("").join(expand(&value, home));
                    if paths.includes.insert(normalise(&included)) {
                        paths.includes.insert(real_path(&included));
                        pending.push(Some(included));
                    }
                } else if matches("core.hooksPath", &key) {
                    paths.hook_folders.insert(expand(&value, home));
                } else if may_be_command(&key, &value) {
                    paths.add_programs(&value, home);
                }
            }
        }
        paths
    }

    fn add_programs(&mut self, command: &str, home: &Path) {
        let words = command.split(|c: char| c.is_whitespace() || "!\"&'();<=>|".contains(c));
        let paths = words.map(|word| normalise(&self.work_tree.join(expand(word, home))));
        let files: Vec<_> = paths.filter(|path| path.is_file()).collect();
        self.programs.extend(files);
    }
}

/// An alias does not count: the user runs it by name, as they do the project's own scripts.
fn may_be_command(key: &str, value: &str) -> bool {
    split_git_key(key).0 != "alias"
        && !TEXT_FILE_KEYS.iter().any(|pattern| matches(pattern, key))
        && !is_harmless(key, value, Place::unknown())
}

/// A setting's path, as git understands it.
fn expand(value: &str, home: &Path) -> PathBuf {
    let value = value.strip_prefix(":(optional)").unwrap_or(value);
    value.strip_prefix("~/").map_or(value.into(), |rest| home.join(rest))
}

/// The configs that the repository of this work tree may have.
fn repository_configs(work_tree: &Path) -> Vec<PathBuf> {
    let read = |folder: &Path, name: &str| Dir::open(folder).ok()?.read(name, MAX_DOT_GIT_LEN).ok();
    let dot_git_file = read(work_tree, ".git");
    let named = dot_git_file.as_deref().and_then(path_in_dot_git);
    let git_folder = work_tree.join(named.unwrap_or(".git".as_ref()));
    let common_folder = match read(&git_folder, "commondir") {
        Some(path) => git_folder.join(String::from_utf8_lossy(&path).trim_end()),
        None => git_folder.clone(),
    };
    vec![real_path(&common_folder).join("config"), real_path(&git_folder).join("config.worktree")]
}
