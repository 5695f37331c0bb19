//! Holds back what a box wrote into git's hooks and config that git on the host would run.
//!
//! The box has its own copy of the hooks. The config cannot be mounted, since git replaces it at
//! each change and `git push -u` needs to, so it is put right afterwards.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, OsText, copy_tree, create_private_dir};
use runpen_sandbox::{HostGit, Mount, Source, split_git_key};
use runpen_snapshot::{Node, Tree};
use runpen_store::{Hash, Launch, RootKind};
use runpen_timeline::Timeline;
use serde::{Deserialize, Serialize};

use super::planted::fingerprints;
use super::some_of;
use crate::scratch::Scratch;
use crate::{Machine, quoted};

/// These run nothing: a section, or a key with any subsection left out.
const HARMLESS: &str = "user author committer branch push pull fetch rebase rerere gc pack index feature advice color status log \
    extensions blame grep apply checkout column stash maintenance.auto maintenance.strategy diff.algorithm diff.renames diff.colormoved \
    diff.context diff.noprefix diff.mnemonicprefix tag.sort commit.verbose commit.cleanup submodule.recurse core.whitespace core.safecrlf \
    init.defaultbranch commit.gpgsign tag.gpgsign merge.ff merge.conflictstyle lfs.repositoryformatversion lfs.access \
    remote.url remote.pushurl remote.fetch remote.push remote.tagopt remote.prune remote.promisor remote.partialclonefilter remote.gh-resolved \
    submodule.url submodule.active submodule.branch core.repositoryformatversion core.filemode core.bare core.logallrefupdates \
    core.ignorecase core.symlinks core.autocrlf core.eol core.sparsecheckout core.sparsecheckoutcone core.quotepath core.untrackedcache";
const MAX_CONFIG_LEN: u64 = 4 << 20;
const MAX_FOLDERS: usize = 500;

/// One git folder before the run.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Baseline {
    root: OsText,
    /// In the root.
    folder: OsText,
    /// By path in the root: its configs, its submodules' and its worktrees'.
    configs: Vec<(OsText, OsText)>,
    /// Their hooks, and the files that lead git to another folder.
    others: Vec<(OsText, Hash)>,
}

fn git_folders(launch: &Launch) -> impl Iterator<Item = (&Path, &'static Path)> {
    launch
        .covered_roots()
        .map(|it| (it.path.path(), Path::new(if it.kind == RootKind::Git { "" } else { ".git" })))
}

/// Mounts a copy of each git folder's hooks over them. `mounts` say where each root's files are.
pub fn own_hooks(launch: &Launch, mounts: &[Mount], scratch: &Scratch) -> io::Result<Vec<Mount>> {
    let mut own = Vec::new();
    for (number, (root, folder)) in git_folders(launch).enumerate() {
        let files = mounts.iter().filter(|it| it.at == root).find_map(|it| match &it.source {
            Source::Writable(files) | Source::Overlay { upper: files, .. } => {
                Dir::open(files).and_then(|it| it.dir(folder)).ok()
            }
            _ => None,
        });
        if let Some(git) = files.filter(|it| it.dir("hooks").is_ok()) {
            let copy = scratch.folder(&format!("git-{number}"))?;
            copy_tree(&git, &Dir::open(&copy)?, "hooks".as_ref())?;
            own.push(Mount::new(
                root.join(folder).join("hooks"),
                Source::Writable(copy.join("hooks")),
            ));
        }
    }
    Ok(own)
}

impl Baseline {
    fn take(root: &Path, folder: &Path) -> Self {
        let mut baseline = Self { root: root.into(), folder: folder.into(), ..Self::default() };
        let Ok(dir) = Dir::open(root) else { return baseline };
        let (mut pending, mut others) = (vec![folder.to_owned()], Vec::new());
        let below = |path: PathBuf| {
            dir.dir(&path)
                .and_then(|it| it.names())
                .unwrap_or_default()
                .into_iter()
                .map(move |name| path.join(name))
        };
        for _ in 0..MAX_FOLDERS {
            let Some(git) = pending.pop() else { break };
            if git != folder && dir.meta(git.join("HEAD")).is_err() {
                // A submodule's name may have several parts.
                pending.extend(below(git));
                continue;
            }
            for config in ["config", "config.worktree"].map(|it| git.join(it)) {
                match dir.read(&config, MAX_CONFIG_LEN) {
                    Ok(bytes) => baseline.configs.push((config.into(), OsText::from_bytes(bytes))),
                    Err(_) => others.push(config),
                }
            }
            let is_usual = dir.read(git.join("commondir"), 64).is_ok_and(|it| it == b"../..\n")
                && git != folder;
            others.extend(
                [git.join("hooks")].into_iter().chain((!is_usual).then(|| git.join("commondir"))),
            );
            pending.extend(["modules", "worktrees"].into_iter().flat_map(|it| below(git.join(it))));
        }
        let found =
            fingerprints(root, others.into_iter().filter(|_| dir.dir(folder).is_ok())).into_iter();
        baseline.others = found
            .filter(|(path, _)| !is_sample(path))
            .map(|(path, hash)| (path.into(), hash))
            .collect();
        baseline
    }
}

impl Baseline {
    /// What the user would not expect to find gone.
    fn losses(&self) -> Vec<String> {
        let (root, folder) = (self.root.path(), self.folder.path());
        let Ok(dir) = Dir::open(root) else { return Vec::new() };
        if !self.configs.is_empty() && dir.meta(folder.join("HEAD")).is_err() {
            return vec![format!(
                "the run deleted the repository `{}`; `runpen undo` brings back one that was recorded",
                root.join(folder).display()
            )];
        }
        let names = dir.dir(folder.join("worktrees")).and_then(|it| it.names()).unwrap_or_default();
        let links = names.iter().filter_map(|name| {
            dir.read(folder.join("worktrees").join(name).join("gitdir"), 4096).ok()
        });
        let trees = links.filter_map(|it| {
            Some(Path::new(str::from_utf8(&it).ok()?.trim()).parent()?.to_owned())
        });
        let lost = trees.filter(|it| it.parent() == Some("/tmp".as_ref()) && !it.exists());
        lost.map(|it| format!("the worktree `{}` is gone, as all in the box's /tmp is; its commits are kept, and `git worktree prune` frees its branch", it.display())).collect()
    }
}

pub(super) fn is_sample(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "sample")
}

pub fn baselines(launch: &Launch) -> Vec<Baseline> {
    git_folders(launch).map(|(root, folder)| Baseline::take(root, folder)).collect()
}

/// The repositories inside the roots that the run changed, as its first checkpoint has them.
pub fn nested_baselines(timeline: &Timeline) -> Vec<Baseline> {
    let (objects, mut all) = (&timeline.run.objects, Vec::new());
    let Some((first, last)) = timeline.checkpoints.first().zip(timeline.checkpoints.last()) else {
        return all;
    };
    for (root, (&before, &after)) in
        timeline.launch.covered_roots().zip(first.trees.iter().zip(&last.trees))
    {
        let changed =
            runpen_snapshot::git::changed_folders(objects, [before, after]).unwrap_or_default();
        for (folder, _) in changed.into_iter().filter(|(it, _)| it != Path::new(".git")) {
            let then = |path: &OsText| Tree::find(objects, before, path.path()).ok().flatten();
            let content = |path: &OsText| match then(path)? {
                Node::File { content, .. } => objects.get(content).ok().map(OsText::from_bytes),
                _ => None,
            };
            let mut baseline = Baseline::take(root.path.path(), &folder);
            baseline.configs = baseline
                .configs
                .iter()
                .filter_map(|(path, _)| Some((path.clone(), content(path)?)))
                .collect();
            baseline.others.retain(|(path, _)| {
                then(path).is_some()
                    && then(path) == Tree::find(objects, after, path.path()).ok().flatten()
            });
            all.push(baseline);
        }
    }
    all
}

pub(super) fn is_harmless(key: &str, values: &[String]) -> bool {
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
fn without_new_commands(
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

pub fn hold_back(
    machine: &Machine,
    baselines: Vec<Baseline>,
    scratch: &Path,
    held: &Path,
) -> Vec<String> {
    let roots: Vec<_> = baselines.iter().map(|it| it.root.path()).collect();
    let (git, mut notices, mut told) = (machine.git(&roots), Vec::new(), BTreeSet::new());
    for (number, before) in baselines.iter().enumerate() {
        let (root, now) =
            (before.root.path(), Baseline::take(before.root.path(), before.folder.path()));
        for (path, bytes) in now.configs.iter().filter(|it| !before.configs.contains(it)) {
            let old =
                before.configs.iter().find(|it| it.0 == *path).map_or(&[][..], |it| it.1.bytes());
            let write = |bytes: &[u8]| {
                Dir::open(root)
                    .and_then(|it| it.write(path.path(), bytes, it.meta(path.path())?.mode))
                    .is_ok()
            };
            match git.as_ref().and_then(|git| without_new_commands(git, old, bytes.bytes(), scratch)) {
                Some((_, settings)) if settings.is_empty() => {}
                Some((rest, settings)) if write(&rest) => notices.extend(settings.iter().map(|[key, value]| format!(
                    "held back, since git could run it on your machine: `{key}`; to accept it: `git config --file {} {} {}`",
                    quoted(root.join(path.path())), quoted(key), quoted(value)
                ))),
                _ => drop(told.insert(root.join(path.path()))),
            }
        }
        notices.extend(before.losses());
        told.extend(
            now.others
                .iter()
                .filter(|it| !before.others.contains(it))
                .map(|(path, _)| root.join(path.path())),
        );

        let (copy, hooks) = (scratch.join(format!("git-{number}")), before.folder.path());
        let in_box = fingerprints(&copy, ["hooks".into()].into_iter()).into_iter();
        let is_new = |(path, hash): &(PathBuf, Hash)| {
            !is_sample(path) && !before.others.contains(&(hooks.join(path).into(), *hash))
        };
        let new: Vec<_> = in_box.filter(is_new).map(|(path, _)| path).collect();
        let kept = held.join(format!("git-{number}"));
        if !new.is_empty()
            && create_private_dir(held).and_then(|()| std::fs::rename(&copy, &kept)).is_ok()
        {
            notices.push(format!(
                "held back, since git would run them on your machine: {}; to accept one: `cp -P {} {}`",
                some_of(new.iter().map(|it| hooks.join(it).display().to_string()).collect()),
                quoted(kept.join(&new[0])),
                quoted(root.join(hooks).join(&new[0])),
            ));
        }
    }
    let names: Vec<_> = told.iter().map(|it| it.display().to_string()).collect();
    notices.extend((!names.is_empty()).then(|| {
        format!(
            "the run changed what git runs on this machine: {}; read them before you use git there",
            some_of(names)
        )
    }));
    notices
}
