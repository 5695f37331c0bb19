//! A look through every checkpoint, for what git ignores, the repositories, and the secrets in `.env` files.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use runpen_files::OsText;
use runpen_secrets::Redactor;
use runpen_snapshot::git::index_entries;
use runpen_snapshot::{Node, Tree};
use runpen_store::{Event, Hash, Objects, RootKind, RunReader};

use super::learning;

/// Each place is a root's number, and a path there.
#[derive(Default)]
pub struct Survey {
    /// Each one's trees.
    pub checkpoints: Vec<Vec<Hash>>,
    /// What is ignored at any checkpoint stays out of all.
    pub ignored: HashSet<(usize, PathBuf)>,
    /// Each git folder's trees, oldest first.
    pub repositories: BTreeMap<(usize, PathBuf), Vec<Hash>>,
}

struct Walk<'a> {
    objects: &'a Objects,
    redactor: &'a mut Redactor,
    survey: Survey,
    root: usize,
    /// What the user has git ignore everywhere.
    global: Vec<u8>,
    seen: HashSet<(usize, PathBuf, Hash, Hash)>,
    indexes: HashSet<Hash>,
    tracked: BTreeSet<(usize, PathBuf)>,
    /// The folders above, each with its rules.
    rules: Vec<(PathBuf, Gitignore)>,
}

impl Survey {
    pub fn of(run: &RunReader, redactor: &mut Redactor) -> io::Result<Self> {
        let mut checkpoints: Vec<_> = run.trees().cloned().collect();
        checkpoints.dedup();
        let Some(Event::Start(launch)) = run.records.first().map(|it| &it.event) else {
            return Ok(Self::default());
        };
        let git_root = launch.covered_roots().position(|it| it.kind == RootKind::Git);
        let (seen, indexes, tracked, rules) = Default::default();
        let mut walk = Walk {
            objects: &run.objects,
            redactor,
            survey: Self::default(),
            root: 0,
            global: launch
                .home_tree
                .map(|it| global_rules(&run.objects, it))
                .transpose()?
                .unwrap_or_default(),
            seen,
            indexes,
            tracked,
            rules,
        };
        for trees in &checkpoints {
            let shared =
                git_root.and_then(|it| trees.get(it)).map(|it| (*it, launch.own_git_folder.path()));
            for (root, tree) in trees.iter().enumerate() {
                walk.root = root;
                match Some(root) == git_root {
                    true => walk.repository(Path::new(""), *tree)?,
                    false => walk.folder(
                        Path::new(""),
                        *tree,
                        shared.filter(|_| root == 0),
                        Hash::of(b""),
                        false,
                    )?,
                }
            }
        }
        Ok(Self { checkpoints, ..walk.survey })
    }
}

/// From the box's home, where each file that git's settings name is a copy beside them.
fn global_rules(objects: &Objects, home: Hash) -> io::Result<Vec<u8>> {
    let config =
        String::from_utf8_lossy(&Tree::file(objects, home, ".gitconfig")?.unwrap_or_default())
            .into_owned();
    let named = config.lines().rev().find_map(|it| {
        it.trim().strip_prefix("excludesfile = ")?.trim_matches('"').rsplit('/').next()
    });
    Ok(Tree::file(objects, home, named.unwrap_or(".config/git/ignore"))?.unwrap_or_default())
}

impl Walk<'_> {
    /// `git` is the folder's git folder if that is elsewhere, and where in it its index is. `above` stands for the rules so far.
    fn folder(
        &mut self,
        path: &Path,
        hash: Hash,
        git: Option<(Hash, &Path)>,
        above: Hash,
        is_ignored: bool,
    ) -> io::Result<()> {
        if !self.seen.insert((self.root, path.into(), hash, above)) {
            return Ok(());
        }
        let (objects, mut text) = (self.objects, Vec::new());
        let tree = Tree::read(objects, hash)?;
        if let Some((git, own)) =
            Tree::folder(objects, hash, ".git")?.map(|it| (it, Path::new(""))).or(git)
        {
            text = [
                self.global.clone(),
                Tree::file(objects, git, "info/exclude")?.unwrap_or_default(),
            ]
            .join(&b'\n');
            if let Some(Node::File { content, .. }) = Tree::find(objects, git, &own.join("index"))?
                && self.indexes.insert(content)
            {
                let entries = index_entries(&objects.get(content)?).unwrap_or_default();
                self.tracked.extend(
                    entries
                        .into_iter()
                        .map(|it| (self.root, path.join(OsText::from_bytes(it.path).0))),
                );
            }
        }
        let own = Tree::file(objects, hash, ".gitignore")?.unwrap_or_default();
        let text = [text, own]
            .map(|it| String::from_utf8_lossy(&it).trim_start_matches('\u{feff}').to_owned())
            .join("\n");
        let mut builder = GitignoreBuilder::new("");
        text.lines().for_each(|line| drop(builder.add_line(None, line)));
        self.rules.push((path.into(), builder.build().unwrap_or_else(|_| Gitignore::empty())));
        let above = Hash::of(format!("{above}{text}").as_bytes());
        for entry in tree.0 {
            let (place, name) = ((self.root, path.join(&entry.name.0)), entry.name.lossy());
            let is_dir = matches!(entry.node, Node::Dir { .. });
            let is_private = !is_dir && learning::is_private(&name);
            let is_ignored =
                name != ".git" && (is_ignored || is_private || self.is_ignored(&place.1, is_dir));
            let is_tracked = self
                .tracked
                .range(place.clone()..)
                .next()
                .is_some_and(|(root, it)| *root == place.0 && it.starts_with(&place.1));
            match entry.node {
                Node::LeftOut(_) => continue,
                Node::Dir { tree, .. }
                    if name == ".git"
                        && !self
                            .survey
                            .ignored
                            .iter()
                            .any(|(root, it)| *root == self.root && path.starts_with(it)) =>
                {
                    self.repository(&place.1, tree)?
                }
                Node::Dir { .. } if name == ".git" => {}
                Node::Dir { tree, .. } => {
                    self.survey.ignored.extend((is_ignored && !is_tracked).then(|| place.clone()));
                    self.folder(&place.1, tree, None, above, is_ignored)?;
                }
                Node::File { content, .. } if is_private => {
                    learning::from_private_file(&objects.get(content)?, self.redactor)
                }
                Node::Symlink { target, .. } if is_private => {
                    let below = target.path().strip_prefix(".").unwrap_or(target.path());
                    Tree::file(objects, hash, below)?
                        .iter()
                        .for_each(|it| learning::from_private_file(it, self.redactor));
                }
                _ => {}
            }
            self.survey.ignored.extend((is_ignored && !is_tracked).then_some(place));
        }
        self.rules.pop();
        Ok(())
    }

    fn is_ignored(&self, path: &Path, is_dir: bool) -> bool {
        let mut verdicts = self.rules.iter().rev().filter_map(|(folder, rules)| {
            Some(rules.matched(path.strip_prefix(folder).ok()?, is_dir))
        });
        verdicts.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore())
    }

    fn repository(&mut self, path: &Path, tree: Hash) -> io::Result<()> {
        let states = self.survey.repositories.entry((self.root, path.into())).or_default();
        if states.contains(&tree) {
            return Ok(());
        }
        states.push(tree);
        learning::from_git_config(
            &String::from_utf8_lossy(
                &Tree::file(self.objects, tree, "config")?.unwrap_or_default(),
            ),
            self.redactor,
        );
        // Each submodule's is in here, under a name that may have slashes.
        let mut pending = Vec::from_iter(
            Tree::folder(self.objects, tree, "modules")?.map(|it| (path.join("modules"), it)),
        );
        while let Some((path, tree)) = pending.pop() {
            if Tree::file(self.objects, tree, "HEAD")?.is_some() {
                self.repository(&path, tree)?;
                continue;
            }
            let entries = Tree::read(self.objects, tree)?.0.into_iter();
            pending.extend(entries.filter_map(|it| {
                if let Node::Dir { tree, .. } = it.node {
                    Some((path.join(it.name.0), tree))
                } else {
                    None
                }
            }));
        }
        Ok(())
    }
}
