//! A git folder cut down to what a replay needs: the refs in use and their newest commits, in one
//! pack that every checkpoint shares.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use runpen_secrets::Redactor;
use runpen_snapshot::git::{index_entries, packed_refs};
use runpen_snapshot::{Entry, Node, Plumbing, Tree};
use runpen_store::{Event, Hash, Objects, RunReader};

use super::{ExportError, config};
use crate::transcribe::Choice;

/// Agents put the newest few commits into their prompts.
const DEPTH: &str = "--max-count=10";
/// Where git keeps a merge, a rebase or the like that is under way.
const UNDER_WAY: [&str; 10] = [
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "SQUASH_MSG",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "REBASE_HEAD",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
];
const SUBMODULE_MODE: u32 = 0o160000;

pub struct Slim<'a> {
    from: &'a Objects,
    to: &'a Objects,
    refs: BTreeSet<String>,
    /// The new `objects` folder.
    objects: Hash,
    shallow: String,
}

/// Each ref's id, or the ref that it names.
type Refs = BTreeMap<String, String>;

fn files_below(objects: &Objects, tree: Hash, folder: &str) -> io::Result<Vec<(PathBuf, Hash)>> {
    let (mut files, mut pending) = (
        Vec::new(),
        Vec::from_iter(Tree::folder(objects, tree, folder)?.map(|it| (PathBuf::from(folder), it))),
    );
    while let Some((path, tree)) = pending.pop() {
        for entry in Tree::read(objects, tree)?.0 {
            match entry.node {
                Node::Dir { tree, .. } => pending.push((path.join(entry.name.0), tree)),
                Node::File { content, .. } => files.push((path.join(entry.name.0), content)),
                _ => {}
            }
        }
    }
    Ok(files)
}

/// `own` is the work tree's own folder in it.
fn refs_in(objects: &Objects, tree: Hash, own: &Path) -> io::Result<Refs> {
    let text = |bytes: Vec<u8>| {
        String::from_utf8_lossy(&bytes).trim().trim_start_matches("ref: ").to_owned()
    };
    let mut refs = packed_refs(&Tree::file(objects, tree, "packed-refs")?.unwrap_or_default());
    for (name, content) in files_below(objects, tree, "refs")? {
        refs.insert(name.to_string_lossy().into(), text(objects.get(content)?));
    }
    for head in [Path::new(""), own].map(|it| it.join("HEAD")) {
        refs.extend(
            Tree::file(objects, tree, &head)?.map(|it| (head.to_string_lossy().into(), text(it))),
        );
    }
    Ok(refs)
}

/// The commits that what is under way names.
fn commits_under_way(objects: &Objects, tree: Hash, own: &Path) -> io::Result<Vec<String>> {
    let mut texts = Vec::new();
    for path in UNDER_WAY.map(|it| own.join(it)) {
        texts.extend(
            Tree::file(objects, tree, &path)?.filter(|_| path.to_string_lossy().ends_with("HEAD")),
        );
        for name in ["onto", "orig-head", "head", "git-rebase-todo", "todo"] {
            texts.extend(Tree::file(objects, tree, path.join(name))?);
        }
    }
    let words = texts.iter().flat_map(|it| it.split(u8::is_ascii_whitespace));
    Ok(words
        .filter(|it| matches!(it.len(), 40 | 64) && it.iter().all(u8::is_ascii_hexdigit))
        .map(|it| String::from_utf8_lossy(it).into())
        .collect())
}

/// Those that were checked out, that moved, or that a command names, and the main branch.
fn refs_in_use(run: &RunReader, states: &[Refs]) -> BTreeSet<String> {
    let commands = run.records.iter().filter_map(|it| {
        if let Event::Command(it) = &it.event { Some(it.text.lossy()) } else { None }
    });
    let commands: String = commands.filter(|it| it.contains("git")).map(|it| it + " ").collect();
    let last_part = |name: &str| name.rsplit('/').next().unwrap_or_default().to_owned();
    let words = commands
        .split(|c: char| !c.is_alphanumeric() && !"._-".contains(c))
        .flat_map(|it| it.split(".."));
    let mut words: HashSet<_> =
        words.chain(["HEAD", "main", "master"]).map(str::to_owned).collect();
    words.extend(
        states
            .iter()
            .flat_map(Refs::values)
            .filter(|it| it.starts_with("refs/"))
            .map(|it| last_part(it)),
    );
    let has_moved = |name: &String| states.windows(2).any(|it| it[0].get(name) != it[1].get(name));
    let all: BTreeSet<_> = states.iter().flat_map(Refs::keys).collect();
    all.into_iter().filter(|it| words.contains(&last_part(it)) || has_moved(it)).cloned().collect()
}

fn lines<'a>(ids: impl IntoIterator<Item = &'a String>) -> String {
    ids.into_iter().flat_map(|it| [it, "\n"]).collect()
}

impl<'a> Slim<'a> {
    pub fn new(
        run: &'a RunReader,
        states: &[Hash],
        redactor: &mut Redactor,
        to: &'a Objects,
        scratch: &Path,
    ) -> Result<Self, ExportError> {
        let (from, mut ids, mut seen) = (&*run.objects, BTreeSet::new(), HashSet::new());
        let own = run
            .records
            .first()
            .and_then(|it| {
                if let Event::Start(it) = &it.event { Some(it.own_git_folder.path()) } else { None }
            })
            .unwrap_or(Path::new(""));
        let all =
            states.iter().map(|it| refs_in(from, *it, own)).collect::<io::Result<Vec<_>>>()?;
        let mut refs = refs_in_use(run, &all);
        let is_id = |it: &&String| it.len() >= 40 && it.bytes().all(|it| it.is_ascii_hexdigit());
        let mut tips: BTreeSet<_> = all
            .iter()
            .flatten()
            .filter(|(name, _)| refs.contains(*name))
            .map(|(_, id)| id)
            .filter(is_id)
            .cloned()
            .collect();
        let git = Plumbing::at(scratch, tips.first().map_or(40, String::len))?;
        for state in states {
            if Tree::folder(from, *state, "reftable")?.is_some() {
                return Err(ExportError::Git(io::Error::other("it keeps its refs in a reftable")));
            }
            let folders = Tree::folder(from, *state, "objects")?
                .map(|it| Tree::read(from, it))
                .transpose()?;
            for entry in folders.unwrap_or_default().0 {
                if let Node::Dir { tree, .. } = entry.node
                    && seen.insert(tree)
                {
                    git.add(from, entry.name.path(), tree)?;
                }
            }
            tips.extend(commits_under_way(from, *state, own)?);
            Tree::file(from, *state, "shallow")?.iter().try_for_each(|it| git.set_shallow(it))?;
            for index in [Path::new(""), own].map(|it| it.join("index")) {
                if let Some(Node::File { content, .. }) = Tree::find(from, *state, &index)?
                    && seen.insert(content)
                {
                    let entries =
                        index_entries(&from.get(content)?).unwrap_or_default().into_iter();
                    ids.extend(entries.filter(|it| it.mode != SUBMODULE_MODE).map(|it| it.id));
                }
            }
        }
        let original = states
            .first()
            .map(|it| Tree::file(from, *it, "shallow"))
            .transpose()?
            .flatten()
            .unwrap_or_default();
        let commits = newest_commits(&git, &tips).map_err(ExportError::Git)?;
        // Other refs into that history, such as tags, bring nothing more with them.
        let others: BTreeSet<_> =
            all.iter().flatten().filter(|(name, id)| !refs.contains(*name) && is_id(id)).collect();
        let peeled = git.lines(
            &["cat-file", "--batch-check=%(objectname)"],
            &String::from_iter(others.iter().map(|(_, id)| format!("{id}^{{}}\n"))),
        )?;
        for ((name, id), _) in
            others.into_iter().zip(peeled).filter(|(_, it)| commits.contains_key(it))
        {
            refs.insert(name.clone());
            ids.insert(id.clone());
        }
        let shallow = commits
            .iter()
            .filter(|(_, parents)| parents.iter().any(|it| !commits.contains_key(it)))
            .map(|(id, _)| id.clone());
        let named = objects_of(&git, ids.iter().chain(commits.keys()).chain(&tips))
            .map_err(ExportError::Git)?;
        let (ids, mut secret) = (lines(named.keys()), None);
        git.each_object(Some(&ids), &mut |id, bytes| {
            let object = || {
                named
                    .get(id)
                    .filter(|it| !it.is_empty())
                    .map_or(id.into(), |path| format!("{id} (`{path}`)"))
            };
            secret = secret.take().or_else(|| {
                Some(ExportError::SecretInGit {
                    what: redactor.redact(bytes)?.into(),
                    object: object(),
                })
            });
        })?;
        secret.map_or(Ok(()), Err)?;
        let node = Node::Dir {
            tree: git.pack(&ids, to).map_err(ExportError::Git)?,
            mode: 0o755,
            mtime_ns: 0,
        };
        let cut = String::from_utf8_lossy(&original)
            .lines()
            .filter(|it| named.contains_key(*it))
            .map(str::to_owned)
            .chain(shallow)
            .collect::<BTreeSet<_>>();
        Ok(Self {
            from,
            to,
            refs,
            objects: Tree(vec![Entry { name: "pack".into(), node }]).write(to)?,
            shallow: lines(&cut),
        })
    }

    /// `path` is relative to the git folder.
    pub fn choose(&self, redactor: &mut Redactor, path: &Path, node: &Node) -> io::Result<Choice> {
        let name = path.to_string_lossy();
        let mut rewritten = |change: &dyn Fn(&str) -> String| {
            let Node::File { content, mode, mtime_ns, .. } = *node else { return Ok(Choice::Drop) };
            let mut bytes = change(&String::from_utf8_lossy(&self.from.get(content)?)).into_bytes();
            redactor.redact(&mut bytes);
            Ok(Choice::Put(Node::File {
                content: self.to.put(&bytes)?,
                size: bytes.len() as u64,
                mode,
                mtime_ns,
            }))
        };
        let is_dir = matches!(node, Node::Dir { .. });
        let leads_to_ref = || self.refs.iter().any(|it| Path::new(it).starts_with(path));
        Ok(match Vec::from_iter(name.split('/'))[..] {
            ["objects"] => Choice::Put(Node::Dir { tree: self.objects, mode: 0o755, mtime_ns: 0 }),
            ["config"] => return rewritten(&config::harmless),
            ["packed-refs"] => {
                let line = |(name, id)| format!("{id} {name}\n");
                return rewritten(&|text| {
                    packed_refs(text.as_bytes())
                        .into_iter()
                        .filter(|(name, _)| self.refs.contains(name))
                        .map(line)
                        .collect()
                });
            }
            ["HEAD"] => Choice::CopyWith(self.added()?),
            ["index" | "info" | "refs" | "logs"] | ["info", "exclude"] | ["logs", "refs"] => {
                Choice::Copy
            }
            [it] if it.starts_with("sharedindex.") => Choice::Copy,
            ["logs", "refs", "stash"] if self.refs.contains("refs/stash") => Choice::Copy,
            ["refs" | "worktrees", ..] if leads_to_ref() => Choice::Copy,
            ["worktrees", _, "index" | "commondir" | "gitdir"] => Choice::Copy,
            [it, ..] | ["worktrees", _, it, ..] if UNDER_WAY.contains(&it) => Choice::Copy,
            ["modules", ..] if is_dir => Choice::Copy,
            _ => Choice::Drop,
        })
    }

    /// What it has that the recorded one lacked.
    fn added(&self) -> io::Result<Vec<Entry>> {
        let node = Node::File {
            content: self.to.put(self.shallow.as_bytes())?,
            size: self.shallow.len() as u64,
            mode: 0o644,
            mtime_ns: 0,
        };
        Ok(Vec::from_iter(
            (!self.shallow.is_empty()).then_some(Entry { name: "shallow".into(), node }),
        ))
    }
}

/// Each with its parents.
fn newest_commits(
    git: &Plumbing,
    tips: &BTreeSet<String>,
) -> io::Result<BTreeMap<String, Vec<String>>> {
    let mut commits = BTreeMap::new();
    for tip in tips {
        for line in git.lines(&["rev-list", "--parents", DEPTH, tip], "")? {
            let mut ids = line.split(' ').map(str::to_owned);
            commits.insert(ids.next().unwrap_or_default(), Vec::from_iter(ids));
        }
    }
    Ok(commits)
}

/// These, and all that they hold other than parents, each with a path that it has.
fn objects_of<'a>(
    git: &Plumbing,
    ids: impl Iterator<Item = &'a String>,
) -> io::Result<BTreeMap<String, String>> {
    let args = [
        "rev-list",
        "--objects",
        "--no-walk",
        "--ignore-missing",
        "--missing=allow-any",
        "--stdin",
    ];
    let listed = git.lines(&args, &lines(ids))?;
    Ok(listed
        .iter()
        .map(|it| it.split_once(' ').unwrap_or((it, "")))
        .map(|(id, path)| (id.into(), path.into()))
        .collect())
}
