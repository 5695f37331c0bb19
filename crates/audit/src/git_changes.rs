//! Holds back what a box wrote into git's hooks and config that git on the host would run.
//!
//! The box has its own copy of the hooks. The config cannot be mounted, since git replaces it at
//! each change and `git push -u` needs to, so it is put right afterwards.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, create_private_dir};
use runpen_host::{Machine, Reporter, quoted};
use runpen_sandbox::HostGit;
use runpen_store::Hash;

use crate::fingerprints::fingerprints;
use crate::git_baseline::{GitBaseline, is_sample};
use crate::git_config::without_new_commands;
use crate::git_hooks::hooks_copy_name;
use crate::listing::list_paths;

pub fn hold_back(
    machine: &Machine,
    baselines: &[GitBaseline],
    scratch: &Path,
    held: &Path,
    reporter: &dyn Reporter,
) {
    let roots: Vec<_> = baselines.iter().map(|it| it.root.path()).collect();
    let (git, mut notices, mut told) =
        (HostGit::find(machine, &roots), Vec::new(), BTreeSet::new());
    for (number, before) in baselines.iter().enumerate() {
        let (root, now) =
            (before.root.path(), GitBaseline::take(before.root.path(), before.folder.path()));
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

        let (copy, hooks) = (scratch.join(hooks_copy_name(number)), before.folder.path());
        let in_box = fingerprints(&copy, ["hooks".into()].into_iter()).into_iter();
        let is_new = |(path, hash): &(PathBuf, Hash)| {
            !is_sample(path) && !before.others.contains(&(hooks.join(path).into(), *hash))
        };
        let new: Vec<_> = in_box.filter(is_new).map(|(path, _)| path).collect();
        let kept = held.join(hooks_copy_name(number));
        if !new.is_empty()
            && create_private_dir(held).and_then(|()| std::fs::rename(&copy, &kept)).is_ok()
        {
            notices.push(format!(
                "held back, since git would run them on your machine: {}; to accept one: `cp -P {} {}`",
                list_paths(new.iter().map(|path| hooks.join(path))),
                quoted(kept.join(&new[0])),
                quoted(root.join(hooks).join(&new[0])),
            ));
        }
    }
    if !told.is_empty() {
        notices.push(format!(
            "the run changed what git runs on this machine: {}; read them before you use git there",
            list_paths(told)
        ));
    }
    for notice in notices {
        reporter.finding(&notice);
    }
}
