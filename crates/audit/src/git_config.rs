//! Tells which git settings are harmless, and reverts changes to the other ones.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use runpen_sandbox::{HostGit, split_git_key};

/// Sections in which every setting counts as harmless.
const HARMLESS_SECTIONS: &[&str] = &[
    "advice",
    "apply",
    "author",
    "blame",
    "branch",
    "checkout",
    "color",
    "column",
    "committer",
    "extensions",
    "feature",
    "fetch",
    "gc",
    "grep",
    "index",
    "log",
    "pack",
    "pull",
    "push",
    "rebase",
    "rerere",
    "stash",
    "status",
    "user",
];

/// Harmless settings of other sections. Each stands for that setting in any subsection too.
const HARMLESS_SETTINGS: &[&str] = &[
    "commit.cleanup",
    "commit.gpgsign",
    "commit.verbose",
    "core.autocrlf",
    "core.bare",
    "core.eol",
    "core.filemode",
    "core.ignorecase",
    "core.logallrefupdates",
    "core.quotepath",
    "core.repositoryformatversion",
    "core.safecrlf",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "core.symlinks",
    "core.untrackedcache",
    "core.whitespace",
    "diff.algorithm",
    "diff.colormoved",
    "diff.context",
    "diff.mnemonicprefix",
    "diff.noprefix",
    "diff.renames",
    "init.defaultbranch",
    "lfs.access",
    "lfs.repositoryformatversion",
    "maintenance.auto",
    "maintenance.strategy",
    "merge.conflictstyle",
    "merge.ff",
    "remote.fetch",
    "remote.gh-resolved",
    "remote.partialclonefilter",
    "remote.promisor",
    "remote.prune",
    "remote.push",
    "remote.pushurl",
    "remote.tagopt",
    "remote.url",
    "submodule.active",
    "submodule.branch",
    "submodule.recurse",
    "submodule.url",
    "tag.gpgsign",
    "tag.sort",
];

/// Whether a setting with these values has git run no program.
pub fn is_harmless(key: &str, values: &[String]) -> bool {
    let (section, _, name) = split_git_key(key);
    let is_listed = HARMLESS_SECTIONS.contains(&section)
        || HARMLESS_SETTINGS.iter().any(|setting| setting.split_once('.') == Some((section, name)));
    // A submodule's own config names the submodule's work tree.
    let is_submodule_work_tree =
        key == "core.worktree" && values.iter().all(|value| value.starts_with("../"));
    (is_listed || is_submodule_work_tree) && !values.iter().any(|value| names_remote_helper(value))
}

/// Whether a value is an address such as `helper::place`, for which git runs that helper.
fn names_remote_helper(value: &str) -> bool {
    value.starts_with("ext::") || value.contains("::") && !value.contains("://")
}

pub struct GitSetting {
    pub key: String,
    pub value: String,
}

/// A config whose risky changes have been reverted.
pub struct RevertedConfig {
    pub content: Vec<u8>,
    /// The settings that were taken out, each with the last of its values.
    pub reverted: Vec<GitSetting>,
}

/// Takes the config `now`, and gives each changed setting that is not harmless its values from
/// `before`. Returns `None` if git cannot read or edit the configs.
pub fn revert_risky_settings(
    git: &HostGit,
    before: &[u8],
    now: &[u8],
    scratch: &Path,
) -> Option<RevertedConfig> {
    let copy = ConfigCopy { git, file: scratch.join("git-config") };
    let settings_before = copy.load(before)?;
    // This comes second, so that the edits below start from `now`.
    let settings_now = copy.load(now)?;
    let mut reverted = Vec::new();
    for (key, values) in &settings_now {
        let values_before = settings_before.get(key);
        if values_before == Some(values) || is_harmless(key, values) {
            continue;
        }
        copy.edit(&["--unset-all", "--", key])?;
        for value in values_before.into_iter().flatten() {
            copy.edit(&["--add", "--", key, value])?;
        }
        if let Some(value) = values.last() {
            reverted.push(GitSetting { key: key.clone(), value: value.clone() });
        }
    }
    Some(RevertedConfig { content: std::fs::read(&copy.file).ok()?, reverted })
}

/// A config in the scratch folder, on which git works in place of the repository's own.
struct ConfigCopy<'a> {
    git: &'a HostGit,
    file: PathBuf,
}

impl ConfigCopy<'_> {
    /// Replaces the copy's content, and returns the values of each setting in that content.
    fn load(&self, content: &[u8]) -> Option<BTreeMap<String, Vec<String>>> {
        std::fs::write(&self.file, content).ok()?;
        let mut settings: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for [_, key, value] in self.git.list(Some(&self.file), false)? {
            settings.entry(key).or_default().push(value);
        }
        Some(settings)
    }

    /// Runs `git config` on the copy. Returns `None` if that fails.
    fn edit(&self, args: &[&str]) -> Option<()> {
        let status = self.git.config().arg("--file").arg(&self.file).args(args).status().ok()?;
        status.success().then_some(())
    }
}
