//! Git's own folder in an undo: refs by their meaning, objects only added, and logs kept.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use runpen_snapshot::git::{index_meaning, packed_refs};
use runpen_snapshot::{Node, Tree};
use runpen_store::{Hash, Root, RootKind};
use runpen_timeline::Edit;

use crate::plan::{State, Story, empty_folder};
use crate::{Plan, Present};

const PACKED: &str = "packed-refs";

#[derive(PartialEq)]
enum Part {
    Object,
    Ref,
    Index,
    /// HEAD, the stash's list, and an operation that is under way.
    State,
    /// It comes back if it is gone, and else stays. So the run's own commits stay in the reflog.
    Log,
    /// It goes back unless somebody has changed it since.
    Setting,
    /// A lock, or what git derives from its objects.
    Passing,
}

fn part_of(within: &Path) -> Part {
    let name = within.file_name().unwrap_or_default().to_string_lossy();
    let is_derived = within.starts_with("objects/info") && name != "alternates"
        || name.starts_with("multi-pack-index")
        || within == Path::new("info/refs");
    match &*name {
        _ if is_derived
            || name.ends_with(".lock")
            || name.starts_with("tmp_")
            || name == "gc.pid" =>
        {
            Part::Passing
        }
        _ if within.starts_with("objects")
            || within.starts_with("lfs")
            || name.starts_with("sharedindex.") =>
        {
            Part::Object
        }
        _ if within.starts_with("refs") || within == Path::new(PACKED) => Part::Ref,
        _ if within == Path::new("logs/refs/stash") => Part::State,
        _ if within.iter().any(|part| part == "logs") => Part::Log,
        "index" => Part::Index,
        "FETCH_HEAD" | "ORIG_HEAD" | "COMMIT_EDITMSG" | "AUTO_MERGE" => Part::Log,
        _ if name.ends_with("HEAD")
            || within.iter().any(|it| {
                ["rebase-merge", "rebase-apply", "sequencer", "reftable"]
                    .iter()
                    .any(|part| it == *part)
            }) =>
        {
            Part::State
        }
        _ => Part::Setting,
    }
}

/// Whether this path in a git folder may be a config, a hook, or a way to another repository's.
pub fn may_run_code(root: &Root, path: &Path) -> bool {
    let within: PathBuf = match root.kind {
        RootKind::Git => path.into(),
        _ => path.iter().skip_while(|it| *it != ".git").skip(1).collect(),
    };
    let is_data = |part: &std::ffi::OsStr| ["objects", "refs", "logs"].iter().any(|it| part == *it);
    let is_setting = part_of(&within) == Part::Setting
        && !within.iter().any(is_data)
        && !within.ends_with(PACKED);
    // A submodule's own folder may have any name.
    let is_named = ["config", "config.worktree", "commondir", "alternates"]
        .iter()
        .any(|it| within.ends_with(it))
        || within.iter().any(|it| it == "hooks");
    is_setting || is_named && !within.starts_with("refs") && !within.starts_with("logs")
}

/// The git folder that holds `path`. A submodule's is inside another.
fn folder_of<'a>(
    root: &Root,
    path: &'a Path,
    is_repository: &mut impl FnMut(&Path) -> bool,
) -> Option<&'a Path> {
    let mut above = path.ancestors();
    above.find(|it| {
        it.ends_with(".git")
            || *it == Path::new("") && root.kind == RootKind::Git
            || it.iter().any(|part| part == "modules") && is_repository(it)
    })
}

/// `trees` are the root's at each checkpoint, and `first` is the place of the one to go back to.
pub fn plan(
    plan: &mut Plan,
    root: &Root,
    trees: &[Hash],
    first: usize,
    edits: Vec<&Edit>,
    present: &Present<'_>,
) -> io::Result<()> {
    let (objects, at) = (present.objects, root.path.path());
    let has = |tree: usize, path: &Path| {
        Tree::find(objects, trees[tree], path).is_ok_and(|it| it.is_some())
    };
    let mut by_folder: BTreeMap<&Path, Vec<&Edit>> = BTreeMap::new();
    let mut known = BTreeMap::new();
    for edit in edits {
        let has_in_either =
            |path: PathBuf| has(edit.checkpoint, &path) || has(edit.checkpoint + 1, &path);
        let mut is_repository = |it: &Path| {
            *known.entry((edit.checkpoint, it.to_owned())).or_insert_with(|| {
                has_in_either(it.join("HEAD")) && has_in_either(it.join("objects"))
            })
        };
        if let Some(folder) = folder_of(root, &edit.change.path, &mut is_repository) {
            by_folder.entry(folder).or_default().push(edit);
        }
    }
    for (folder, edits) in by_folder {
        let is_ours = edits.iter().any(|it| !it.cause.is_outside());
        if is_ours
            && !has(first, folder)
            && matches!(present.at(at, folder)?, Some(Node::Dir { .. }))
        {
            plan.left.push((
                at.join(folder),
                "the run made this repository, and undo deletes no commit".into(),
            ));
        } else if is_ours {
            Repository { plan: &mut *plan, root: at, folder, present }.restore(
                trees,
                &edits,
                has(first, folder),
            )?;
        }
    }
    Ok(())
}

struct Repository<'a> {
    plan: &'a mut Plan,
    root: &'a Path,
    folder: &'a Path,
    present: &'a Present<'a>,
}

impl Repository<'_> {
    fn restore(&mut self, trees: &[Hash], edits: &[&Edit], was_there: bool) -> io::Result<()> {
        let (mut stories, mut indexes, mut lost) =
            (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        let mut moved: BTreeMap<(usize, bool), BTreeSet<String>> = BTreeMap::new();
        for &Edit { change, cause, checkpoint, .. } in edits {
            let (within, is_ours) = (
                change.path.strip_prefix(self.folder).unwrap_or(&change.path),
                !cause.is_outside(),
            );
            let is_folder = [&change.before, &change.after]
                .iter()
                .all(|it| matches!(it, None | Some(Node::Dir { .. })));
            match part_of(within) {
                Part::Passing => {}
                // Git needs some folders even when they are empty.
                Part::Object | Part::Log | Part::Ref if is_folder => lost.extend(
                    change
                        .before
                        .as_ref()
                        .filter(|_| is_ours)
                        .map(|it| (&change.path, (it, false))),
                ),
                part @ (Part::Object | Part::Log) => {
                    let was_damaged = part == Part::Object && change.after.is_some();
                    let before = change
                        .before
                        .as_ref()
                        .filter(|_| is_ours && (was_damaged || change.after.is_none()));
                    before.map(|it| lost.entry(&change.path).or_insert((it, was_damaged)));
                }
                Part::Ref if within == Path::new(PACKED) => {
                    let [a, b] = [&change.before, &change.after].map(|it| {
                        Ok::<_, io::Error>(packed_refs(
                            &self.present.bytes(it)?.unwrap_or_default(),
                        ))
                    });
                    moved
                        .entry((*checkpoint, is_ours))
                        .or_default()
                        .extend(a?.into_keys().chain(b?.into_keys()));
                }
                Part::Ref => drop(
                    moved
                        .entry((*checkpoint, is_ours))
                        .or_default()
                        .insert(within.to_string_lossy().into()),
                ),
                Part::Index => {
                    let [before, after] =
                        [self.meaning(&change.before)?, self.meaning(&change.after)?];
                    if before != after {
                        let (story, target) =
                            indexes.entry(&change.path).or_insert((Story::new(), None));
                        story.add(before, after, is_ours);
                        is_ours.then(|| target.get_or_insert(&change.before));
                    }
                }
                part => stories.entry(&change.path).or_insert((Story::new(), part)).0.add(
                    State(change.before.clone()),
                    State(change.after.clone()),
                    is_ours,
                ),
            }
        }
        for (path, (before, was_damaged)) in lost.into_iter().filter(|_| was_there) {
            let now = self.present.at(self.root, path)?;
            if now.is_none() || was_damaged {
                self.plan.add(self.root, path, false, now, Some(before.clone()));
            }
        }
        for (path, (story, target)) in indexes {
            let now = self.present.at(self.root, path)?;
            let meaning = self.meaning(&now)?;
            if let Some(target) = target.filter(|_| story.target != Some(meaning)) {
                self.plan.add(self.root, path, story.is_conflict(&meaning), now, target.clone());
            }
        }
        for (path, (story, part)) in stories {
            let now = State(self.present.at(self.root, path)?);
            let is_conflict = story.is_conflict(&now);
            if let Some(target) = story.target.filter(|_| part == Part::State || !is_conflict) {
                self.plan.add(self.root, path, is_conflict, now.0, target.0);
            }
        }
        self.restore_refs(trees, moved)
    }

    fn meaning(&self, index: &Option<Node>) -> io::Result<Option<Hash>> {
        Ok(self.present.bytes(index)?.map(|it| index_meaning(&it)))
    }

    /// What a ref says, given the means to find a file of the git folder.
    fn refs<'a>(
        &'a self,
        find: impl Fn(&Path) -> io::Result<Option<Node>> + 'a,
    ) -> io::Result<impl Fn(&str) -> io::Result<Option<String>> + 'a> {
        let read = move |name: &str| self.present.bytes(&find(&self.folder.join(name))?);
        let packed = packed_refs(&read(PACKED)?.unwrap_or_default());
        Ok(move |name: &str| {
            Ok(read(name)?
                .map(|it| String::from_utf8_lossy(&it).trim().to_owned())
                .or(packed.get(name).cloned()))
        })
    }

    /// `moved` has the refs that may have moved after a checkpoint, and whether by the run.
    fn restore_refs(
        &mut self,
        trees: &[Hash],
        moved: BTreeMap<(usize, bool), BTreeSet<String>>,
    ) -> io::Result<()> {
        let (present, root, mut stories) = (self.present, self.root, BTreeMap::new());
        for ((checkpoint, is_ours), names) in moved {
            let [before, after] = [checkpoint, checkpoint + 1]
                .map(|at| self.refs(move |path| Tree::find(present.objects, trees[at], path)));
            let (before, after) = (before?, after?);
            // The box writes `packed-refs`, so a name there may lead anywhere.
            for name in names.into_iter().filter(|it| it.starts_with("refs/") && !it.contains(".."))
            {
                let (before, after) = (before(&name)?, after(&name)?);
                // It says where the remote is, and undo does not move that.
                let is_news = name.starts_with("refs/remotes/") && after.is_some();
                if before != after && !is_news {
                    stories.entry(name).or_insert_with(Story::new).add(before, after, is_ours);
                }
            }
        }
        let mut wanted = Vec::new();
        let now = self.refs(|path| present.at(root, path))?;
        for (name, story) in stories {
            let now = now(&name)?;
            let is_conflict = story.is_conflict(&now);
            wanted.extend(
                story.target.filter(|it| *it != now).map(|target| (name, target, is_conflict)),
            );
        }
        drop(now);
        for (name, target, is_conflict) in &wanted {
            let (path, loose) = (
                self.folder.join(name),
                target.as_ref().map(|it| present.file(format!("{it}\n").as_bytes(), 0o644)),
            );
            self.plan.conflicts.extend(is_conflict.then(|| root.join(&path)));
            self.plan.add(root, &path, false, present.at(root, &path)?, loose.transpose()?);
            // The log of a branch `a` may stand where that of `a/b` must come back.
            let log = self.folder.join("logs").join(name);
            let is_in_the_way = self
                .plan
                .entries
                .iter()
                .any(|it| it.path.path().parent().is_some_and(|it| it.starts_with(&log)));
            if target.is_none() && is_in_the_way {
                self.plan.add(root, &log, false, present.at(root, &log)?, Some(empty_folder()));
            }
        }

        let path = self.folder.join(PACKED);
        let packed = present.at(root, &path)?;
        let (text, mut is_dropped) = (present.bytes(&packed)?.unwrap_or_default(), false);
        let is_kept = |line: &&[u8]| {
            // A line that starts with `^` belongs to the tag above it.
            if !line.starts_with(b"^") {
                is_dropped = wanted.iter().any(|(name, target, _)| {
                    target.is_none() && line.ends_with(format!(" {name}\n").as_bytes())
                });
            }
            !is_dropped
        };
        let rest = text
            .split_inclusive(|byte| *byte == b'\n')
            .filter(is_kept)
            .collect::<Vec<_>>()
            .concat();
        if rest != text {
            self.plan.add(root, &path, false, packed, Some(present.file(&rest, 0o644)?));
        }
        Ok(())
    }
}
