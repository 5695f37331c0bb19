//! What git obeys in a git folder, as it was before the run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Node, Tree};
use runpen_files::{Dir, Kind, OsText};
use runpen_git_trust::{ContentRule, FileKind, MAX_CONFIG_LEN, is_git_folder};
use runpen_store::{Hash, Objects, Root, RootKind};
use serde::{Deserialize, Serialize};

use crate::fingerprints::{fingerprint_of_link, fingerprint_of_node, fingerprints};
use crate::git_walk::{GitEntry, walk_git_folder};

/// The path and the content of each config.
type Configs = Vec<(OsText, OsText)>;

/// One git folder, with the folders of its submodules and worktrees. Every path but `root` is relative
/// to `root`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct GitBaseline {
    pub root: OsText,
    pub folder: OsText,
    pub configs: Configs,
    /// The hooks, the links, the configs that cannot be read, and all else that git would obey.
    #[serde(rename = "others")]
    pub fingerprints: Vec<(OsText, Hash)>,
    /// The configs as they were before any box could write them, if another box was at work when
    /// `configs` were read.
    #[serde(default)]
    pub configs_before_other_box: Option<Configs>,
    /// All that is not plain data. Some of it is judged only afterwards, by its change time.
    #[serde(skip)]
    pub entries: Vec<GitEntry>,
}

impl GitBaseline {
    /// The baseline of each writable root's own repository, in the roots' order.
    pub fn of_roots(roots: &[Root]) -> Vec<Self> {
        let writable = roots.iter().filter(|root| root.kind != RootKind::ReadOnly);
        writable.map(|root| Self::take(root.path.path(), git_folder_in(root), i64::MAX)).collect()
    }

    /// Reads the git folder as it is now, less the objects in folders unchanged since `since_ns`.
    pub fn take(root: &Path, folder: &Path, since_ns: i64) -> Self {
        let mut baseline = Self { root: root.into(), folder: folder.into(), ..Self::default() };
        let Ok(dir) = Dir::open(root) else { return baseline };
        baseline.entries = walk_git_folder(&dir, folder, since_ns);
        let mut obeyed: Vec<PathBuf> = Vec::new();
        for entry in &baseline.entries {
            let path = &entry.path;
            match (entry.on_disk, entry.kind) {
                // What such a link leads to is data, and changes all the time.
                (Kind::Symlink, FileKind::Data | FileKind::Checked(ContentRule::Index)) => {
                    let target = dir.link_target(path).unwrap_or_default();
                    baseline.fingerprints.push((path.into(), fingerprint_of_link(&target)));
                }
                (Kind::Symlink, _) | (Kind::File, FileKind::Obeyed) => obeyed.push(path.clone()),
                (Kind::File, FileKind::Config) => match dir.read(path, MAX_CONFIG_LEN) {
                    Ok(bytes) => baseline.configs.push((path.into(), OsText::from_bytes(bytes))),
                    Err(_) => obeyed.push(path.clone()),
                },
                // An index can be large, so it is read only afterwards, and only if it has changed.
                (Kind::File, FileKind::Checked(rule))
                    if rule != ContentRule::Index && !is_accepted(&dir, entry, rule) =>
                {
                    obeyed.push(path.clone());
                }
                _ => {}
            }
        }
        let obeyed = fingerprints(root, obeyed).into_iter().map(|(path, hash)| (path.into(), hash));
        baseline.fingerprints.extend(obeyed);
        baseline
    }

    /// Turns a baseline taken after the run into one from before the run. `first` is the root's tree in
    /// the first checkpoint. `None` if that checkpoint left the git folder out. `moved_configs` are
    /// the hashes of the configs that are gone from their places.
    pub fn rewound(&self, objects: &Objects, first: Hash, moved_configs: &[Hash]) -> Option<Self> {
        let find = |path: &Path| Tree::find(objects, first, path).ok().flatten();
        let folder = self.folder.path();
        if folder.ancestors().any(|above| matches!(find(above), Some(Node::LeftOut(_)))) {
            return None;
        }
        let mut before = Self { root: self.root.clone(), folder: folder.into(), ..Self::default() };
        // Nobody had judged the files of a folder that was no git folder then.
        if !is_git_folder(folder, |name| find(&folder.join(name)).is_some()) {
            return Some(before);
        }
        for (path, content) in &self.configs {
            if find(path.path()).is_none() && moved_configs.contains(&Hash::of(content.bytes())) {
                before.configs.push((path.clone(), content.clone()));
            }
        }
        let mut configs = BTreeSet::from([folder.join("config")]);
        configs.extend(self.configs.iter().map(|(path, _)| path.path().to_owned()));
        for path in configs {
            if let Ok(Some(content)) = Tree::file(objects, first, &path) {
                before.configs.push((path.into(), OsText::from_bytes(content)));
            }
        }
        for (path, _) in &self.fingerprints {
            if let Some(hash) =
                find(path.path()).and_then(|node| fingerprint_of_node(objects, &node))
            {
                before.fingerprints.push((path.clone(), hash));
            }
        }
        Some(before)
    }

    /// Notes what `other`, the baseline of a run that began earlier, knows of the same configs.
    pub fn learn_from_earlier_run(&mut self, other: &Self) {
        let root = self.root.path();
        let other_root = other.root.path();
        if root.join(self.folder.path()) != other_root.join(other.folder.path()) {
            return;
        }
        let configs = other.configs_before_other_box.as_ref().unwrap_or(&other.configs);
        let in_this_root = |(path, content): &(OsText, OsText)| {
            Some((other_root.join(path.path()).strip_prefix(root).ok()?.into(), content.clone()))
        };
        self.configs_before_other_box = Some(configs.iter().filter_map(in_this_root).collect());
    }

    /// The versions of the config at `path` whose settings may stay, the one to go back to first.
    /// What another box may have written is left to that box's audit, if that is still to come.
    pub fn trusted_versions(&self, path: &OsText, is_other_audit_due: bool) -> Vec<&[u8]> {
        let at_start = content_at(&self.configs, path);
        match &self.configs_before_other_box {
            None => vec![at_start],
            Some(earlier) if is_other_audit_due => vec![content_at(earlier, path), at_start],
            Some(earlier) => vec![content_at(earlier, path)],
        }
    }
}

/// A config that did not exist is empty.
fn content_at<'a>(configs: &'a Configs, path: &OsText) -> &'a [u8] {
    let config = configs.iter().find(|(known, _)| known == path);
    config.map_or(&[], |(_, content)| content.bytes())
}

/// Whether `rule` accepts the file of `entry`. `root` is the open root.
pub fn is_accepted(root: &Dir, entry: &GitEntry, rule: ContentRule) -> bool {
    root.read(&entry.path, rule.max_len())
        .is_ok_and(|content| rule.accepts(&content, &entry.git_folder))
}

/// Where a root's git folder is, relative to the root.
pub fn git_folder_in(root: &Root) -> &'static Path {
    Path::new(if root.kind == RootKind::Git { "" } else { ".git" })
}
