//! A git folder cut down to what a replay needs: the refs in use and their newest commits, in one
//! pack that every checkpoint shares.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::git::{index_entries, packed_refs};
use runpen_checkpoint::{Entry, Node, Plumbing, Tree};
use runpen_git_trust::{FileKind, innermost_git_folder};
use runpen_secrets::Redactor;
use runpen_store::{Event, Hash, Objects, RunReader};

use super::copy_error::CopyError;
use super::git_config;
use super::git_refs::{
    IN_PROGRESS, Refs, commits_in_progress, is_object_id, read_refs, refs_in_use,
};
use crate::copier::Choice;

/// How many commits are kept of each ref. Agents put the newest few into their prompts.
const DEPTH_OPTION: &str = "--max-count=10";
const SUBMODULE_MODE: u32 = 0o160000;

/// The id of each commit, with the ids of its parents.
type Commits = BTreeMap<String, Vec<String>>;
/// The id of each object, with a path at which a commit has it. A commit's own path is empty.
type ObjectPaths = BTreeMap<String, String>;

pub struct TrimmedGitFolder<'a> {
    from: &'a Objects,
    to: &'a Objects,
    /// The names of the refs that are kept.
    refs: BTreeSet<String>,
    /// The tree of the new `objects` folder.
    objects_folder: Hash,
    /// The text of the new `shallow` file, which lists the commits at which the history ends.
    shallow: String,
    /// The files and other objects of the history in which a suspected secret stays.
    pub with_suspects: BTreeSet<PathBuf>,
}

impl<'a> TrimmedGitFolder<'a> {
    /// Packs the history that is needed into `to`. `states` are the git folder's trees during the
    /// run, oldest first, and `scratch` is a folder in which git can work.
    pub fn new(
        run: &'a RunReader,
        states: &[Hash],
        redactor: &mut Redactor,
        to: &'a Objects,
        scratch: &Path,
    ) -> Result<Self, CopyError> {
        let from = &*run.objects;
        let worktree = match run.records.first().map(|record| &record.event) {
            Some(Event::Start(launch)) => launch.own_git_folder.path(),
            _ => Path::new(""),
        };
        let ref_states: Vec<Refs> = states
            .iter()
            .map(|state| read_refs(from, *state, worktree))
            .collect::<Result<_, _>>()?;
        let mut refs = refs_in_use(run, &ref_states);
        let direct_refs = ref_states.iter().flatten().filter(|(_, target)| is_object_id(target));
        let (used_refs, other_refs): (BTreeSet<_>, BTreeSet<_>) =
            direct_refs.partition(|(name, _)| refs.contains(*name));

        let tips = used_refs.into_iter().map(|(_, id)| id.clone()).collect();
        let mut repository = ScratchRepository::new(scratch, tips)?;
        for state in states {
            repository.add_state(from, *state, worktree)?;
        }
        let old_shallow = match states.first() {
            Some(state) => Tree::file(from, *state, "shallow")?.unwrap_or_default(),
            None => Vec::new(),
        };
        let commits = repository.newest_commits().map_err(CopyError::Git)?;

        // Other refs into those commits, such as tags, cost no more history, so they are kept too.
        let peeled = repository.peel(other_refs.iter().map(|(_, id)| *id))?;
        for ((name, id), commit) in other_refs.into_iter().zip(peeled) {
            if commits.contains_key(&commit) {
                refs.insert(name.clone());
                repository.extra_objects.insert(id.clone());
            }
        }

        let objects = repository.needed_objects(&commits).map_err(CopyError::Git)?;
        let with_suspects = repository.refuse_secrets(&objects, redactor)?;
        let pack = repository.git.pack(&id_lines(objects.keys()), to).map_err(CopyError::Git)?;
        let objects_folder =
            Tree(vec![Entry { name: "pack".into(), node: folder_node(pack) }]).write(to)?;
        let shallow = shallow_file(&old_shallow, &commits, &objects);
        Ok(Self { from, to, refs, objects_folder, shallow, with_suspects })
    }

    /// Decides what becomes of the entry at `path`, which is relative to the git folder.
    pub fn choose(&self, redactor: &mut Redactor, path: &Path, node: &Node) -> io::Result<Choice> {
        let leads_to_ref = || self.refs.iter().any(|name| Path::new(name).starts_with(path));
        let text = path.to_string_lossy();
        let parts: Vec<_> = text.split('/').collect();
        Ok(match parts[..] {
            _ if !self.may_be_kept(path, node)? => Choice::Drop,
            ["objects"] => Choice::Replace(folder_node(self.objects_folder)),
            ["config"] => self.rewrite(redactor, node, git_config::sanitize)?,
            ["packed-refs"] => self.rewrite(redactor, node, |text| self.kept_packed_refs(text))?,
            ["HEAD"] => Choice::CopyAndAdd(self.new_entries()?),
            ["index" | "info" | "refs" | "logs"] | ["info", "exclude"] | ["logs", "refs"] => {
                Choice::Copy
            }
            [name] if name.starts_with("sharedindex.") => Choice::Copy,
            ["logs", "refs", "stash"] if self.refs.contains("refs/stash") => Choice::Copy,
            ["refs" | "worktrees", ..] if leads_to_ref() => Choice::Copy,
            ["worktrees", _, "index" | "commondir" | "gitdir"] => Choice::Copy,
            [name, ..] | ["worktrees", _, name, ..] if IN_PROGRESS.contains(&name) => Choice::Copy,
            ["modules", ..] if matches!(node, Node::Dir { .. }) => Choice::Copy,
            _ => Choice::Drop,
        })
    }

    /// Whether the entry at `path` is a folder, a harmless file, or a config that can be made harmless.
    fn may_be_kept(&self, path: &Path, node: &Node) -> io::Result<bool> {
        let Node::File { content, .. } = node else { return Ok(matches!(node, Node::Dir { .. })) };
        let is_worktree =
            |folder: &Path| folder.parent().is_none_or(|above| above == Path::new("worktrees"));
        let git_folder = innermost_git_folder(path, is_worktree).unwrap_or(Path::new(""));
        Ok(match FileKind::of(path.strip_prefix(git_folder).unwrap_or(path)) {
            FileKind::Data | FileKind::Config => true,
            FileKind::Checked(rule) => rule.accepts(&self.from.get(*content)?, git_folder),
            FileKind::Obeyed | FileKind::Unknown => false,
        })
    }

    /// Replaces a text file by what `change` makes of it, redacted. Any other node is dropped.
    fn rewrite(
        &self,
        redactor: &mut Redactor,
        node: &Node,
        change: impl FnOnce(&str) -> String,
    ) -> io::Result<Choice> {
        let Node::File { content, mode, mtime_ns, .. } = *node else { return Ok(Choice::Drop) };
        let mut bytes = change(&String::from_utf8_lossy(&self.from.get(content)?)).into_bytes();
        redactor.redact(&mut bytes);
        let content = self.to.put(&bytes)?;
        Ok(Choice::Replace(Node::File { content, size: bytes.len() as u64, mode, mtime_ns }))
    }

    fn kept_packed_refs(&self, text: &str) -> String {
        packed_refs(text.as_bytes())
            .into_iter()
            .filter(|(name, _)| self.refs.contains(name))
            .map(|(name, id)| format!("{id} {name}\n"))
            .collect()
    }

    /// The entries that the trimmed folder needs and the recorded one may lack: the `shallow` file.
    fn new_entries(&self) -> io::Result<Vec<Entry>> {
        let content = self.to.put(self.shallow.as_bytes())?;
        if self.shallow.is_empty() {
            return Ok(Vec::new());
        }
        let node =
            Node::File { content, size: self.shallow.len() as u64, mode: 0o644, mtime_ns: 0 };
        Ok(vec![Entry { name: "shallow".into(), node }])
    }
}

/// A repository with the objects of every state of a git folder, where git can be asked about them.
struct ScratchRepository {
    git: Plumbing,
    /// The commits whose history is needed.
    tips: BTreeSet<String>,
    /// The objects that are needed even if no commit has them: staged files, and tags.
    extra_objects: BTreeSet<String>,
    /// The folders of objects and the indexes that have been read. Most states share them.
    seen: HashSet<Hash>,
}

impl ScratchRepository {
    fn new(folder: &Path, tips: BTreeSet<String>) -> io::Result<Self> {
        let git = Plumbing::at(folder, tips.first().map_or(40, String::len))?;
        Ok(Self { git, tips, extra_objects: BTreeSet::new(), seen: HashSet::new() })
    }

    /// Takes in the objects of one state of the git folder, and notes what that state needs.
    fn add_state(&mut self, from: &Objects, state: Hash, worktree: &Path) -> Result<(), CopyError> {
        if Tree::folder(from, state, "reftable")?.is_some() {
            return Err(CopyError::Git(io::Error::other("it keeps its refs in a reftable")));
        }
        if let Some(objects_folder) = Tree::folder(from, state, "objects")? {
            for entry in Tree::read(from, objects_folder)?.0 {
                if let Node::Dir { tree, .. } = entry.node
                    && self.seen.insert(tree)
                {
                    self.git.add(from, entry.name.path(), tree)?;
                }
            }
        }
        self.tips.extend(commits_in_progress(from, state, worktree)?);
        if let Some(shallow) = Tree::file(from, state, "shallow")? {
            self.git.set_shallow(&shallow)?;
        }
        for index in [PathBuf::from("index"), worktree.join("index")] {
            if let Some(Node::File { content, .. }) = Tree::find(from, state, &index)?
                && self.seen.insert(content)
            {
                let entries = index_entries(&from.get(content)?).unwrap_or_default();
                let files = entries.into_iter().filter(|entry| entry.mode != SUBMODULE_MODE);
                self.extra_objects.extend(files.map(|file| file.id));
            }
        }
        Ok(())
    }

    fn newest_commits(&self) -> io::Result<Commits> {
        let mut commits = Commits::new();
        for tip in &self.tips {
            for line in self.git.lines(&["rev-list", "--parents", DEPTH_OPTION, tip], "")? {
                let mut ids = line.split(' ').map(str::to_owned);
                let commit = ids.next().unwrap_or_default();
                commits.insert(commit, ids.collect());
            }
        }
        Ok(commits)
    }

    /// For each id, the id of the object that it comes to when tags are followed.
    fn peel<'a>(&self, ids: impl Iterator<Item = &'a String>) -> io::Result<Vec<String>> {
        let revisions: String = ids.map(|id| format!("{id}^{{}}\n")).collect();
        self.git.lines(&["cat-file", "--batch-check=%(objectname)"], &revisions)
    }

    /// The commits, the tips and the extra objects, with all that they hold other than parents.
    fn needed_objects(&self, commits: &Commits) -> io::Result<ObjectPaths> {
        let args = [
            "rev-list",
            "--objects",
            "--no-walk",
            "--ignore-missing",
            "--missing=allow-any",
            "--stdin",
        ];
        let mut objects = ObjectPaths::new();
        // Git gives no path for an object that it was asked for by its id, so those come second.
        for ids in [id_lines(commits.keys().chain(&self.tips)), id_lines(&self.extra_objects)] {
            for line in self.git.lines(&args, &ids)? {
                let (id, path) = line.split_once(' ').unwrap_or((&line, ""));
                objects.entry(id.into()).or_insert_with(|| path.into());
            }
        }
        Ok(objects)
    }

    /// Fails with the first of `objects` that holds a certain secret. One that is only suspected, as
    /// a test's made-up password is, stays everywhere. Returns the objects that have such a value.
    fn refuse_secrets(
        &self,
        objects: &ObjectPaths,
        redactor: &mut Redactor,
    ) -> Result<BTreeSet<PathBuf>, CopyError> {
        let mut with_suspects = BTreeSet::new();
        let mut outcome = Ok(());
        self.git.each_object(Some(&id_lines(objects.keys())), &mut |id, bytes| {
            let path = objects.get(id).filter(|path| !path.is_empty());
            if redactor.forget_suspects_in(bytes) {
                with_suspects.insert(path.map_or(format!("object {id}"), String::clone).into());
            }
            if outcome.is_ok()
                && let Some(what) = redactor.redact(bytes)
            {
                let object = path.map_or(id.into(), |path| format!("{id} (`{path}`)"));
                outcome = Err(CopyError::SecretInGit { what: what.into(), object });
            }
        })?;
        outcome.map(|()| with_suspects)
    }
}

/// Lists the kept commits at which the history ends: where it ended already, and where it is cut.
fn shallow_file(old_file: &[u8], commits: &Commits, objects: &ObjectPaths) -> String {
    let mut ends: BTreeSet<String> = String::from_utf8_lossy(old_file)
        .lines()
        .filter(|id| objects.contains_key(*id))
        .map(str::to_owned)
        .collect();
    for (commit, parents) in commits {
        if parents.iter().any(|parent| !commits.contains_key(parent)) {
            ends.insert(commit.clone());
        }
    }
    id_lines(&ends)
}

fn id_lines<'a>(ids: impl IntoIterator<Item = &'a String>) -> String {
    ids.into_iter().flat_map(|id| [id, "\n"]).collect()
}

fn folder_node(tree: Hash) -> Node {
    Node::Dir { tree, mode: 0o755, mtime_ns: 0 }
}
