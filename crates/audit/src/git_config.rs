//! Which git settings are harmless, and a config less the new ones that are not.

use std::collections::BTreeMap;
use std::path::Path;

use runpen_sandbox::{HostGit, split_git_key};

/// These run nothing: a section, or a key with any subsection left out.
const HARMLESS: &str = "user author committer branch push pull fetch rebase rerere gc pack index feature advice color status log \
    extensions blame grep apply checkout column stash maintenance.auto maintenance.strategy diff.algorithm diff.renames diff.colormoved \
    diff.context diff.noprefix diff.mnemonicprefix tag.sort commit.verbose commit.cleanup submodule.recurse core.whitespace core.safecrlf \
    init.defaultbranch commit.gpgsign tag.gpgsign merge.ff merge.conflictstyle lfs.repositoryformatversion lfs.access \
    remote.url remote.pushurl remote.fetch remote.push remote.tagopt remote.prune remote.promisor remote.partialclonefilter remote.gh-resolved \
    submodule.url submodule.active submodule.branch core.repositoryformatversion core.filemode core.bare core.logallrefupdates \
    core.ignorecase core.symlinks core.autocrlf core.eol core.sparsecheckout core.sparsecheckoutcone core.quotepath core.untrackedcache";

pub fn is_harmless(key: &str, values: &[String]) -> bool {
    let (section, _, name) = split_git_key(key);
    // A submodule's own config names its work tree.
    let is_listed = key == "core.worktree" && values.iter().all(|it| it.starts_with("../"))
        || HARMLESS
            .split_whitespace()
            .any(|it| it == section || it.split_once('.') == Some((section, name)));
    is_listed
        && !values
            .iter()
            .any(|it| it.contains("::") && !it.contains("://") || it.starts_with("ext::"))
}

/// The config less its new settings that could run something, and those settings.
pub fn without_new_commands(
    git: &HostGit,
    before: &[u8],
    now: &[u8],
    scratch: &Path,
) -> Option<(Vec<u8>, Vec<[String; 2]>)> {
    let file = scratch.join("git-config");
    let read = |bytes: &[u8]| {
        std::fs::write(&file, bytes).ok()?;
        let mut all: BTreeMap<String, Vec<String>> = BTreeMap::new();
        git.list(Some(&file), false)?
            .into_iter()
            .for_each(|[_, key, value]| all.entry(key).or_default().push(value));
        Some(all)
    };
    let (before, now, mut held) = (read(before)?, read(now)?, Vec::new());
    let change = |args: &[&str]| {
        git.config().arg("--file").arg(&file).args(args).status().ok().filter(|it| it.success())
    };
    for (key, values) in now
        .iter()
        .filter(|(key, values)| before.get(*key) != Some(values) && !is_harmless(key, values))
    {
        change(&["--unset-all", "--", key])?;
        before
            .get(key)
            .into_iter()
            .flatten()
            .try_for_each(|value| change(&["--add", "--", key, value]).map(drop))?;
        held.extend(values.last().map(|value| [key.clone(), value.clone()]));
    }
    Some((std::fs::read(&file).ok()?, held))
}
