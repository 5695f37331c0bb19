//! A walk through every checkpoint before an export. It finds what git ignores, the git folders,
//! and the files that hold secrets.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use runpen_checkpoint::git::index_entries;
use runpen_checkpoint::{Entry, Node, Tree};
use runpen_files::{OsText, normalise};
use runpen_store::{Event, Hash, Objects, RootKind, RunReader};

use super::secret_files::{SecretFileKind, SecretFiles};

/// How many links in a row are followed from a `.env`.
const MAX_LINKS: usize = 8;

/// A path within one of a run's covered roots.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RootedPath {
    /// The root's number.
    pub root: usize,
    pub path: PathBuf,
}

impl RootedPath {
    pub fn new(root: usize, path: impl Into<PathBuf>) -> Self {
        Self { root, path: path.into() }
    }

    fn starts_with(&self, base: &Self) -> bool {
        self.root == base.root && self.path.starts_with(&base.path)
    }
}

#[derive(Default)]
pub struct Survey {
    /// Each checkpoint's trees, one for each root. A checkpoint that repeats the last is left out.
    pub checkpoints: Vec<Vec<Hash>>,
    /// The untracked paths that git ignores. What is ignored at any checkpoint stays out of all.
    pub ignored: HashSet<RootedPath>,
    /// The distinct trees of each git folder, oldest first.
    pub git_folders: BTreeMap<RootedPath, Vec<Hash>>,
    /// The ids of the files in any of git's indexes.
    pub git_blobs: HashSet<String>,
    /// The distinct versions of each file of variables.
    pub env_files: BTreeMap<RootedPath, BTreeSet<Hash>>,
}

impl Survey {
    /// Surveys `run`, and adds those of its files that hold secrets to `secret_files`.
    pub fn of(run: &RunReader, secret_files: &mut SecretFiles) -> io::Result<Self> {
        let Some(Event::Start(launch)) = run.records.first().map(|record| &record.event) else {
            return Ok(Self::default());
        };
        let mut checkpoints: Vec<_> = run.trees().cloned().collect();
        checkpoints.dedup();
        let git_root = launch.covered_roots().position(|root| root.kind == RootKind::Git);
        let mut walk = Walk {
            objects: &run.objects,
            secret_files,
            env_links: BTreeSet::new(),
            survey: Self::default(),
            root: 0,
            global_excludes: match launch.home_tree {
                Some(home) => global_excludes(&run.objects, home)?,
                None => Vec::new(),
            },
            visited: HashSet::new(),
            read_indexes: HashSet::new(),
            tracked: BTreeSet::new(),
            rules: Vec::new(),
        };
        for trees in &checkpoints {
            let project_git = git_root
                .and_then(|root| trees.get(root))
                .map(|tree| GitFolder { tree: *tree, worktree: launch.own_git_folder.path() });
            for (root, tree) in trees.iter().enumerate() {
                walk.root = root;
                if Some(root) == git_root {
                    walk.visit_git_folder(Path::new(""), *tree)?;
                } else {
                    let outside_git = if root == 0 { project_git } else { None };
                    let inherited = Inherited { rules_hash: Hash::of(b""), is_ignored: false };
                    walk.visit_folder(Path::new(""), *tree, outside_git, inherited)?;
                }
            }
            for link in &walk.env_links {
                if let Some(root) = launch.covered_roots().nth(link.root)
                    && let Some(tree) = trees.get(link.root)
                    && let Some(content) =
                        follow_links(&run.objects, root.path.path(), *tree, &link.path)?
                {
                    let bytes = run.objects.get(content)?;
                    walk.secret_files.add(SecretFileKind::Variables, &link.path, &bytes);
                }
            }
        }
        Ok(Self { checkpoints, ..walk.survey })
    }

    /// The nearest git folder that `location` is inside of.
    pub fn git_folder_above(&self, location: &RootedPath) -> Option<RootedPath> {
        let folders = location.path.ancestors().skip(1);
        folders
            .map(|folder| RootedPath::new(location.root, folder))
            .find(|folder| self.git_folders.contains_key(folder))
    }
}

/// The file that `path` leads to within `tree`, which is a checkpoint of the folder `root`.
fn follow_links(
    objects: &Objects,
    root: &Path,
    tree: Hash,
    path: &Path,
) -> io::Result<Option<Hash>> {
    let mut absolute = root.join(path);
    for _ in 0..MAX_LINKS {
        let Ok(within) = absolute.strip_prefix(root) else { break };
        match Tree::find(objects, tree, within)? {
            Some(Node::File { content, .. }) => return Ok(Some(content)),
            Some(Node::Symlink { target, .. }) => {
                absolute = normalise(&absolute.with_file_name("").join(target.path()));
            }
            _ => break,
        }
    }
    Ok(None)
}

/// The rules that the user has git apply in every repository. They are read from the box's home,
/// where each file that git's settings name is a copy beside those settings.
fn global_excludes(objects: &Objects, home: Hash) -> io::Result<Vec<u8>> {
    let config = Tree::file(objects, home, ".gitconfig")?.unwrap_or_default();
    let config = String::from_utf8_lossy(&config);
    let named_file = config.lines().rev().find_map(|line| {
        let path = line.trim().strip_prefix("excludesfile = ")?.trim_matches('"');
        path.rsplit('/').next()
    });
    Ok(Tree::file(objects, home, named_file.unwrap_or(".config/git/ignore"))?.unwrap_or_default())
}

/// The git folder of a work tree, at one checkpoint.
#[derive(Clone, Copy)]
struct GitFolder<'a> {
    tree: Hash,
    /// The folder within it that has the work tree's index. It is empty except for a linked worktree.
    worktree: &'a Path,
}

/// What a folder takes over from the folders above it.
#[derive(Clone, Copy)]
struct Inherited {
    /// A hash of all the ignore rules so far.
    rules_hash: Hash,
    /// Whether the folder itself is ignored, and with it all that it holds.
    is_ignored: bool,
}

struct Walk<'a> {
    objects: &'a Objects,
    secret_files: &'a mut SecretFiles,
    /// The links that are named like a file of variables.
    env_links: BTreeSet<RootedPath>,
    survey: Survey,
    /// The number of the root that is being walked.
    root: usize,
    global_excludes: Vec<u8>,
    /// Each folder that was visited, with its tree and the hash of the rules above it.
    visited: HashSet<(RootedPath, Hash, Hash)>,
    read_indexes: HashSet<Hash>,
    /// The files in any index that was read so far.
    tracked: BTreeSet<RootedPath>,
    /// The current folder and those above it, outermost first, each with its ignore rules.
    rules: Vec<(PathBuf, Gitignore)>,
}

impl Walk<'_> {
    /// `outside_git` is given for the top of a work tree whose git folder is elsewhere.
    fn visit_folder(
        &mut self,
        path: &Path,
        tree: Hash,
        outside_git: Option<GitFolder<'_>>,
        inherited: Inherited,
    ) -> io::Result<()> {
        if !self.visited.insert((RootedPath::new(self.root, path), tree, inherited.rules_hash)) {
            return Ok(());
        }
        let Tree(entries) = Tree::read(self.objects, tree)?;
        let git = match Tree::folder(self.objects, tree, ".git")? {
            Some(tree) => Some(GitFolder { tree, worktree: Path::new("") }),
            None => outside_git,
        };
        let mut repository_rules = Vec::new();
        if let Some(git) = git {
            let exclude = Tree::file(self.objects, git.tree, "info/exclude")?.unwrap_or_default();
            repository_rules = [&self.global_excludes[..], &exclude].join(&b'\n');
            self.read_index(path, git)?;
        }
        let folder_rules = Tree::file(self.objects, tree, ".gitignore")?.unwrap_or_default();
        let rules = format!("{}\n{}", without_bom(&repository_rules), without_bom(&folder_rules));
        let rules_hash = Hash::of(format!("{}{rules}", inherited.rules_hash).as_bytes());

        self.rules.push((path.into(), parse_rules(&rules)));
        for entry in entries {
            self.visit_entry(path, entry, Inherited { rules_hash, ..inherited })?;
        }
        self.rules.pop();
        Ok(())
    }

    /// Notes the files that git tracks in the work tree at `path`.
    fn read_index(&mut self, path: &Path, git: GitFolder<'_>) -> io::Result<()> {
        let index = Tree::find(self.objects, git.tree, &git.worktree.join("index"))?;
        if let Some(Node::File { content, .. }) = index
            && self.read_indexes.insert(content)
        {
            for entry in index_entries(&self.objects.get(content)?).unwrap_or_default() {
                self.survey.git_blobs.insert(entry.id);
                let file = path.join(OsText::from_bytes(entry.path).0);
                self.tracked.insert(RootedPath::new(self.root, file));
            }
        }
        Ok(())
    }

    fn visit_entry(&mut self, folder: &Path, entry: Entry, inherited: Inherited) -> io::Result<()> {
        if matches!(entry.node, Node::LeftOut(_)) {
            return Ok(());
        }
        let location = RootedPath::new(self.root, folder.join(&entry.name.0));
        let name = entry.name.lossy();
        let is_dir = matches!(entry.node, Node::Dir { .. });
        let kind = SecretFileKind::of_name(&name).filter(|_| !is_dir);
        let has_variables = kind == Some(SecretFileKind::Variables);
        let is_ignored = name != ".git"
            && (inherited.is_ignored
                || has_variables
                || self.matches_rules(&location.path, is_dir));
        if is_ignored && !self.is_tracked(&location) {
            self.survey.ignored.insert(location.clone());
        }
        match entry.node {
            Node::Dir { tree, .. } if name == ".git" => {
                let work_tree = RootedPath::new(self.root, folder);
                if !self.survey.ignored.iter().any(|ignored| work_tree.starts_with(ignored)) {
                    self.visit_git_folder(&location.path, tree)?;
                }
            }
            Node::Dir { tree, .. } => {
                self.visit_folder(
                    &location.path,
                    tree,
                    None,
                    Inherited { is_ignored, ..inherited },
                )?;
            }
            Node::File { content, .. } if let Some(kind) = kind => {
                self.secret_files.add(kind, &location.path, &self.objects.get(content)?);
                if has_variables {
                    self.survey.env_files.entry(location).or_default().insert(content);
                }
            }
            Node::Symlink { .. } if has_variables => drop(self.env_links.insert(location)),
            _ => {}
        }
        Ok(())
    }

    /// Whether git tracks the file at `location`, or any file below it.
    fn is_tracked(&self, location: &RootedPath) -> bool {
        self.tracked.range(location..).next().is_some_and(|file| file.starts_with(location))
    }

    /// Whether the rules ignore `path`. The innermost folder that has a rule for it decides.
    fn matches_rules(&self, path: &Path, is_dir: bool) -> bool {
        let mut verdicts = self.rules.iter().rev().filter_map(|(folder, rules)| {
            Some(rules.matched(path.strip_prefix(folder).ok()?, is_dir))
        });
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    fn visit_git_folder(&mut self, path: &Path, tree: Hash) -> io::Result<()> {
        let states = self.survey.git_folders.entry(RootedPath::new(self.root, path)).or_default();
        if states.contains(&tree) {
            return Ok(());
        }
        states.push(tree);
        let config = Tree::file(self.objects, tree, "config")?.unwrap_or_default();
        self.secret_files.add(SecretFileKind::GitConfig, &path.join("config"), &config);

        // Each submodule's git folder is below `modules`, under a name that may have slashes.
        let Some(modules) = Tree::folder(self.objects, tree, "modules")? else { return Ok(()) };
        let mut pending = vec![(path.join("modules"), modules)];
        while let Some((path, tree)) = pending.pop() {
            if Tree::file(self.objects, tree, "HEAD")?.is_some() {
                self.visit_git_folder(&path, tree)?;
                continue;
            }
            for entry in Tree::read(self.objects, tree)?.0 {
                if let Node::Dir { tree, .. } = entry.node {
                    pending.push((path.join(entry.name.0), tree));
                }
            }
        }
        Ok(())
    }
}

fn without_bom(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned()
}

/// Parses the text of a `.gitignore`. A line that is no valid pattern is skipped.
fn parse_rules(text: &str) -> Gitignore {
    let mut builder = GitignoreBuilder::new("");
    for line in text.lines() {
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
