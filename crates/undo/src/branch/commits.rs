//! A branch's commits beside the user's: what has been merged, and what can be fast-forwarded.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use runpen_branch::{Branch, Repository};
use runpen_checkpoint::{Node, Plumbing};
use runpen_files::Dir;
use runpen_host::{Machine, Scratch, counted};

use super::work::Work;
use crate::journal::FastForward;
use crate::plan::{Conflict, Plan};
use crate::working_copy::WorkingCopy;

const MAX_INDEX_LEN: u64 = 1 << 30;

pub(super) struct History<'a> {
    branch: &'a Branch,
    users: Repository,
    /// Works on the objects of `users`.
    git: Plumbing,
    /// The git folder of `git`, which has its index.
    git_folder: PathBuf,
    /// The commit that the user has checked out.
    head: Option<String>,
    tip: Option<String>,
}

impl<'a> History<'a> {
    /// `None` if the project is no git repository.
    pub fn of(
        machine: &Machine,
        branch: &'a Branch,
        scratch: &Scratch,
    ) -> io::Result<Option<Self>> {
        let Some(users) = branch.users_repository() else { return Ok(None) };
        let git_folder = scratch.folder("git")?;
        let git = users.git(&branch.find_git(machine)?, &git_folder)?;
        Ok(Some(Self {
            branch,
            head: users.current_commit(),
            tip: branch.tip(),
            users,
            git,
            git_folder,
        }))
    }

    /// The paths that the branch's commits have changed.
    pub fn committed_paths(&self) -> Vec<PathBuf> {
        let Some((start, tip)) = self.branch.start.as_ref().zip(self.tip.as_ref()) else {
            return Vec::new();
        };
        let listing = self.git.lines(&["diff-tree", "-r", "-z", "--name-only", start, tip], "");
        listing.unwrap_or_default().join("\n").split_terminator('\0').map(Into::into).collect()
    }

    /// The files that the branch's commits have changed, as far as the user has merged those commits.
    /// `applied_tip` is the branch's commit at its last apply, which has brought all that was before.
    pub fn merged_files(
        &self,
        applied_tip: Option<&String>,
        work: &Work<'_>,
        working_copy: &WorkingCopy,
    ) -> io::Result<Vec<(PathBuf, Option<Node>)>> {
        let (Some(start), Some(head), Some(tip)) = (&self.branch.start, &self.head, &self.tip)
        else {
            return Ok(Vec::new());
        };
        let merged = self.git.lines(&["merge-base", head, tip], "").unwrap_or_default().concat();
        let since = applied_tip.filter(|applied| self.has_commit(applied)).unwrap_or(start);
        if self.git.is_ancestor(&merged, since) || !self.git.is_ancestor(start, &merged) {
            return Ok(Vec::new());
        }
        self.changed_files(since, &merged, |_| true, work, working_copy)
    }

    /// What the commit at which the branch began has at each path that `is_wanted`.
    pub fn files_at_start(
        &self,
        is_wanted: impl Fn(&Path) -> bool,
        work: &Work<'_>,
        working_copy: &WorkingCopy,
    ) -> io::Result<Vec<(PathBuf, Option<Node>)>> {
        let start = self.branch.start.as_ref().filter(|start| self.has_commit(start));
        let Some(start) = start else { return Ok(Vec::new()) };
        let empty_tree = self.git.lines(&["hash-object", "-t", "tree", "--stdin"], "")?.concat();
        self.changed_files(&empty_tree, start, is_wanted, work, working_copy)
    }

    /// Whether the branch has stashed something, as an agent does with work that it finds there.
    pub fn has_own_stash(&self) -> bool {
        let stash = self
            .branch
            .own_repository()
            .and_then(|own| own.holders_of_commits().remove("refs/stash"));
        stash.is_some_and(|stash| !self.branch.has_user_had(&stash))
    }

    /// The files that differ between two commits, as `new` has them.
    fn changed_files(
        &self,
        old: &str,
        new: &str,
        is_wanted: impl Fn(&Path) -> bool,
        work: &Work<'_>,
        working_copy: &WorkingCopy,
    ) -> io::Result<Vec<(PathBuf, Option<Node>)>> {
        let listing = self.git.lines(&["diff-tree", "-r", "-z", old, new], "")?.join("\n");
        let fields: Vec<_> = listing.split('\0').collect();
        // Each change is `:OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS`, and then its path.
        let changes = fields.as_chunks().0.iter().filter_map(|[change, path]| {
            let [_, mode, _, id, _] = Vec::from_iter(change.split(' '))[..] else { return None };
            is_wanted(Path::new(path)).then_some((mode, id, Path::new(*path)))
        });
        let changes: Vec<_> =
            changes.filter(|(mode, ..)| mode.starts_with("100") || *mode == "000000").collect();
        let ids: String = changes.iter().map(|(_, id, _)| format!("{id}\n")).collect();
        let mut blobs = HashMap::new();
        self.git.each_object(Some(&ids), &mut |id, bytes| {
            let content = bytes.strip_suffix(b"\n").unwrap_or(bytes);
            blobs.insert(
                id.to_owned(),
                working_copy.store_file(&working_copy.keys.masker.mask(content), 0o644),
            );
        })?;
        let mut files = Vec::new();
        for (git_mode, id, path) in changes {
            let mut node = match blobs.get(id) {
                Some(Ok(node)) => Some(node.clone()),
                Some(Err(error)) => return Err(io::Error::other(error.to_string())),
                None => None,
            };
            if let Some(Node::File { content, .. }) = node {
                let in_branch = work.node_at(path)?;
                let mut bytes = working_copy.objects.get(content)?;
                if let Some(Node::File { content, .. }) = in_branch {
                    bytes = with_line_endings_of(&working_copy.objects.get(content)?, bytes);
                }
                node = Some(working_copy.store_file(&bytes, mode_of(git_mode, in_branch))?);
            }
            files.push((path.to_owned(), node));
        }
        Ok(files)
    }

    /// Plans to fast-forward the user's git branch, or else says how to merge.
    pub fn plan(&self, plan: &mut Plan, working_copy: &WorkingCopy) -> io::Result<()> {
        plan.branch_tip.clone_from(&self.tip);
        let (Some(head), Some(tip)) = (&self.head, &self.tip) else { return Ok(()) };
        if self.branch.start.as_ref() == Some(tip) || self.git.is_ancestor(tip, head) {
            return Ok(());
        }
        let name = &self.branch.name;
        let Ok(count) = self.git.lines(&["rev-list", "--count", &format!("{head}..{tip}")], "")
        else {
            plan.advice.push(format!(
                "the commits of `{name}` are not in your repository, but only in its copy"
            ));
            return Ok(());
        };
        if let Some((git_branch, index)) = self.fast_forward(head, tip) {
            self.plan_file(plan, &git_branch, format!("{tip}\n").as_bytes(), working_copy)?;
            let index_path = self.users.own_folder.join("index");
            self.plan_file(plan, &index_path, &index, working_copy)?;
            plan.fast_forward = Some(FastForward {
                git_folder: (&self.users.folder).into(),
                git_branch: git_branch.into(),
                index: index_path.into(),
                from: head.clone(),
            });
            return Ok(());
        }
        let is_published = self.users.commit_of(&self.branch.git_ref()).as_ref() == Some(tip);
        let merged = if is_published { name } else { tip };
        // The files have the branch's changes by then, and may have later ones on the same lines.
        let options = if self.has_start(head) { "-X ours " } else { "" };
        plan.advice.push(format!(
            "the git branch `{name}` keeps {} that cannot be fast-forwarded; to merge, commit the files and run `git merge {options}{merged}`",
            counted(count.concat().parse::<u64>().unwrap_or_default(), "commit"),
        ));
        plan.alternative = Some(format!(
            "or merge its commits with git, which follows renames: `git merge {merged}`"
        ));
        Ok(())
    }

    /// The files of commits from before the branch's start are not among those that are applied.
    fn has_start(&self, head: &str) -> bool {
        self.branch.start.as_ref().is_none_or(|start| self.git.is_ancestor(start, head))
    }

    /// The git branch that can move from `head` to `tip`, and the index that goes with that.
    fn fast_forward(&self, head: &str, tip: &str) -> Option<(PathBuf, Vec<u8>)> {
        let git_branch = self.users.current_branch()?;
        if !self.has_start(head)
            || self.users.has_reftable()
            || self.users.is_in_operation()
            || !self.git.is_ancestor(head, tip)
        {
            return None;
        }
        let own = Dir::open(&self.users.folder).ok()?.dir(&self.users.own_folder).ok()?;
        let scratch = Dir::open(&self.git_folder).ok()?;
        for name in own.names().ok()? {
            if name == "index" || name.as_encoded_bytes().starts_with(b"sharedindex.") {
                scratch.write(&name, &own.read(&name, MAX_INDEX_LEN).ok()?, 0o600).ok()?;
            }
        }
        // Git refuses if the user has staged something else at a path that the commits change.
        self.git
            .lines(&["-c", "core.splitIndex=false", "read-tree", "-i", "-m", head, tip], "")
            .ok()?;
        Some((git_branch.into(), scratch.read("index", MAX_INDEX_LEN).ok()?))
    }

    /// `path` is relative to the user's git folder.
    fn plan_file(
        &self,
        plan: &mut Plan,
        path: &Path,
        bytes: &[u8],
        working_copy: &WorkingCopy,
    ) -> io::Result<()> {
        let root = self.branch.roots.last().map_or(Path::new(""), |root| root.path.path());
        let full_path = self.users.folder.join(path);
        let path = full_path.strip_prefix(root).unwrap_or(path);
        let target = working_copy.store_file(bytes, 0o644)?;
        plan.add(root, path, working_copy.node_at(root, path)?, Some(target), Conflict::No);
        Ok(())
    }

    fn has_commit(&self, id: &str) -> bool {
        self.git.lines(&["cat-file", "-e", id], "").is_ok()
    }

    /// The refs in the copy that are all that holds some commits of the branch's own.
    pub fn only_in_copy(&self) -> Vec<String> {
        let own =
            self.branch.own_repository().map(|own| own.holders_of_commits()).unwrap_or_default();
        let is_held_by_user = |id: &String| {
            let mut args = vec!["rev-list", "--max-count=1", id, "--not", "--all"];
            args.extend(self.head.as_deref());
            self.git.lines(&args, "").is_ok_and(|commits| commits.is_empty())
        };
        let lacking =
            own.iter().filter(|(_, id)| !self.branch.has_user_had(id) && !is_held_by_user(id));
        lacking
            .map(|(name, _)| format!("the commits of `{}`", name.trim_start_matches("refs/heads/")))
            .collect()
    }
}

/// Git may store a file with LF that it checks out with CRLF.
fn with_line_endings_of(checked_out: &[u8], blob: Vec<u8>) -> Vec<u8> {
    let first_line = checked_out.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
    if !first_line.ends_with(b"\r\n") || blob.contains(&b'\r') || blob.contains(&0) {
        return blob;
    }
    Vec::from_iter(blob.split(|byte| *byte == b'\n')).join(&b"\r\n"[..])
}

/// Git knows only whether a file is executable. The rest of its mode is taken from the branch's own file.
fn mode_of(git_mode: &str, in_branch: Option<Node>) -> u32 {
    let is_executable = git_mode == "100755";
    match in_branch {
        Some(Node::File { mode, .. }) if (mode & 0o100 != 0) == is_executable => mode,
        _ if is_executable => 0o755,
        _ => 0o644,
    }
}
