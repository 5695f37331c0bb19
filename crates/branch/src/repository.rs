//! Reads a git repository's refs from its files, since git itself would obey a config that a box can write.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::git::Reftable;
use runpen_checkpoint::{MAX_DEPTH, Plumbing};
use runpen_files::{Dir, Kind};

const MAX_FILE_LEN: u64 = 1 << 30;
/// The entries by which git remembers that a merge or the like has stopped halfway.
const UNFINISHED: [&str; 5] =
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];

pub struct Repository {
    /// The git folder that has the objects and the branches.
    pub folder: PathBuf,
    /// Where in `folder` the project's own HEAD and index are.
    pub own_folder: PathBuf,
    dir: Dir,
}

impl Repository {
    /// `roots` are a project, and then its git folder if that lies outside.
    pub(crate) fn of(roots: &[PathBuf], own_folder: &Path) -> Option<Self> {
        let (folder, dir) = match roots {
            [project] => (project.join(".git"), Dir::open(project).ok()?.dir(".git").ok()?),
            _ => (roots.get(1)?.clone(), Dir::open(roots.get(1)?).ok()?),
        };
        dir.dir("objects").ok()?;
        Some(Self { folder, own_folder: own_folder.into(), dir })
    }

    /// Git on this repository's objects and refs, with none of its settings. `scratch` is an empty folder.
    pub fn git(&self, program: &Path, scratch: &Path) -> io::Result<Plumbing> {
        Plumbing::sharing(program, scratch, &self.folder, self.is_sha256())
    }

    pub fn has_reftable(&self) -> bool {
        self.dir.dir("reftable").is_ok()
    }

    pub(crate) fn is_sha256(&self) -> bool {
        let config = self.text("config").unwrap_or_default().to_ascii_lowercase();
        config.lines().any(|line| line.contains("objectformat") && line.contains("sha256"))
    }

    /// Each branch, by its full name, with its value.
    pub fn branches(&self) -> BTreeMap<String, String> {
        self.refs_below("refs/heads")
    }

    /// Each ref but those of remotes, and a detached HEAD, with its id.
    pub fn holders_of_commits(&self) -> BTreeMap<String, String> {
        let mut refs = self.refs_below("refs");
        refs.extend(self.head_in(&self.own_folder).map(|value| ("HEAD".into(), value)));
        refs.retain(|name, value| is_id(value) && !name.starts_with("refs/remotes/"));
        refs
    }

    /// Whether git would read nothing but this repository's own objects, and those that `users` borrows.
    pub(crate) fn keeps_objects_like(&self, users: &Self) -> bool {
        const ALTERNATES: &str = "objects/info/alternates";
        self.text(ALTERNATES) == users.text(ALTERNATES)
            && self.dir.dir("objects").is_ok_and(|objects| has_no_links(&objects, 0))
    }

    fn refs_below(&self, folder: &str) -> BTreeMap<String, String> {
        let mut refs = self.table(Path::new(""));
        for line in self.text("packed-refs").unwrap_or_default().lines() {
            if let Some((id, name)) = line.split_once(' ') {
                refs.insert(name.into(), id.into());
            }
        }
        self.add_loose_refs(folder, &mut refs);
        refs.retain(|name, _| Path::new(name).starts_with(folder));
        refs
    }

    fn add_loose_refs(&self, folder: &str, refs: &mut BTreeMap<String, String>) {
        for (name, kind) in self.dir.dir(folder).and_then(|dir| dir.entries()).unwrap_or_default() {
            let path = format!("{folder}/{}", name.to_string_lossy());
            if kind == Kind::Dir && path.matches('/').count() < MAX_DEPTH {
                self.add_loose_refs(&path, refs);
            } else if let Some(value) = self.text(&path).filter(|_| !path.ends_with(".lock")) {
                refs.insert(path, value);
            }
        }
    }

    /// The id that the branch with this full name has.
    pub fn commit_of(&self, name: &str) -> Option<String> {
        self.branches().remove(name).filter(|value| is_id(value))
    }

    /// The full name of the branch that the project has checked out.
    pub fn current_branch(&self) -> Option<String> {
        Some(self.head_in(&self.own_folder)?.strip_prefix("ref: ")?.to_owned())
    }

    /// The commit that the project has checked out. `None` before the first.
    pub fn current_commit(&self) -> Option<String> {
        match self.current_branch() {
            Some(name) => self.commit_of(&name),
            None => self.head_in(&self.own_folder).filter(|value| is_id(value)),
        }
    }

    /// Whether any work tree has this branch checked out, or is rebasing it.
    pub(crate) fn is_checked_out(&self, name: &str) -> bool {
        let linked = self.dir.dir("worktrees").and_then(|dir| dir.names()).unwrap_or_default();
        let linked = linked.iter().map(|name| Path::new("worktrees").join(name));
        std::iter::once(PathBuf::new()).chain(linked).any(|folder| {
            let is_rebased = |kind: &&str| {
                self.text(folder.join(kind).join("head-name")).as_deref() == Some(name)
            };
            self.head_in(&folder) == Some(format!("ref: {name}"))
                || ["rebase-merge", "rebase-apply"].iter().any(is_rebased)
        })
    }

    /// Whether the project is in the middle of a merge, a rebase or the like.
    pub fn is_in_operation(&self) -> bool {
        UNFINISHED.iter().any(|name| self.dir.meta(self.own_folder.join(name)).is_ok())
    }

    /// Has the project check out the branch with this full name, and changes no file.
    pub(crate) fn set_head(&self, git: &Plumbing, name: &str) -> io::Result<()> {
        let head = self.own_folder.join("HEAD");
        if self.has_reftable() {
            return git.lines(&["symbolic-ref", &head.to_string_lossy(), name], "").map(drop);
        }
        self.dir.write(head, format!("ref: {name}\n").as_bytes(), 0o644)
    }

    fn head_in(&self, folder: &Path) -> Option<String> {
        self.table(folder).remove("HEAD").or_else(|| self.text(folder.join("HEAD")))
    }

    /// The refs in the reftable of `folder`. There are none if the repository keeps its refs in files.
    fn table(&self, folder: &Path) -> BTreeMap<String, String> {
        let folder = folder.join("reftable");
        let table = Reftable::read(|name| self.dir.read(folder.join(name), MAX_FILE_LEN).ok());
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        let refs = table.into_iter().flat_map(|table| table.refs);
        refs.map(|(name, value)| (text(name), text(value))).collect()
    }

    fn text(&self, path: impl AsRef<Path>) -> Option<String> {
        Some(String::from_utf8_lossy(&self.dir.read(path, MAX_FILE_LEN).ok()?).trim().to_owned())
    }
}

fn has_no_links(folder: &Dir, depth: usize) -> bool {
    let is_plain = |(name, kind): &(std::ffi::OsString, Kind)| match kind {
        Kind::File => true,
        Kind::Dir => {
            depth < MAX_DEPTH && folder.dir(name).is_ok_and(|inner| has_no_links(&inner, depth + 1))
        }
        Kind::Symlink | Kind::Special => false,
    };
    folder.entries().is_ok_and(|entries| entries.iter().all(is_plain))
}

fn is_id(value: &str) -> bool {
    [40, 64].contains(&value.len()) && value.bytes().all(|byte| byte.is_ascii_hexdigit())
}
