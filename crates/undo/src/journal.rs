//! A project's undos, newest last. Each is written down before it touches a file.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use runpen_files::{Dir, OsText, create_private_dir};
use runpen_snapshot::{MAX_FILTERED_LEN, Node, is_same, place_all};
use runpen_store::{Hash, Store};
use serde::{Deserialize, Serialize};

use crate::{Plan, Present};

/// The stored format: add to these, never rename.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub root: OsText,
    pub path: OsText,
    pub from: Option<Node>,
    pub to: Option<Node>,
}

#[derive(Serialize, Deserialize)]
pub struct Journal {
    pub run: String,
    pub entries: Vec<Entry>,
    pub is_finished: bool,
    pub is_redo: bool,
    /// If it brought the fork `run` home, when: in microseconds since the Unix epoch.
    pub applied_us: Option<u64>,
    /// It is a redo that overwrote nothing else, so it goes once it is finished.
    is_last: bool,
}

#[derive(Default)]
pub struct Outcome {
    pub done: Vec<Entry>,
    /// Each with why.
    pub left: Vec<(PathBuf, String)>,
}

impl Entry {
    pub fn full_path(&self) -> PathBuf {
        self.root.path().join(self.path.path())
    }

    /// The content of the files on both its sides.
    pub fn contents(&mut self) -> impl Iterator<Item = &mut Hash> {
        [&mut self.from, &mut self.to].into_iter().filter_map(|it| match it {
            Some(Node::File { content, .. }) => Some(content),
            _ => None,
        })
    }

    fn is_object(&self) -> bool {
        let path = self.full_path();
        path.iter()
            .skip_while(|part| !part.as_encoded_bytes().ends_with(b".git"))
            .any(|part| part == "objects")
    }
}

pub struct Undos {
    dir: Dir,
    _turn: File,
}

impl Undos {
    /// Waits for any other undo in the project.
    pub fn open(store: &Store, project: &Path) -> io::Result<Self> {
        let folder = store
            .root()
            .join("undos")
            .join(Hash::of(project.as_os_str().as_encoded_bytes()).short());
        Self::at(&folder)
    }

    fn at(folder: &Path) -> io::Result<Self> {
        create_private_dir(folder)?;
        let turn = File::create(folder.join("lock"))?;
        turn.lock()?;
        Ok(Self { dir: Dir::open(folder)?, _turn: turn })
    }

    fn numbers(&self) -> io::Result<Vec<usize>> {
        Ok(self.dir.names()?.iter().filter_map(|it| it.to_str()?.parse().ok()).collect())
    }

    fn top(&self) -> io::Result<usize> {
        Ok(self.numbers()?.into_iter().max().unwrap_or(0))
    }

    pub fn newest(&self) -> io::Result<Option<Journal>> {
        match self.top()? {
            0 => Ok(None),
            top => Ok(Some(serde_json::from_slice(&self.dir.read(top.to_string(), u64::MAX)?)?)),
        }
    }

    fn write(&self, number: usize, journal: &Journal) -> io::Result<()> {
        let _ = self.dir.remove_file("draft");
        let mut file = self.dir.create("draft", 0o600)?;
        file.write_all(&serde_json::to_vec(journal)?)?;
        file.sync_data()?;
        self.dir.rename("draft".as_ref(), number.to_string().as_ref())
    }

    pub fn undo(&self, run: &str, plan: Plan, present: &Present<'_>) -> io::Result<Outcome> {
        self.push(run, None, plan, present)
    }

    pub fn apply(&self, fork: &str, plan: Plan, present: &Present<'_>) -> io::Result<Outcome> {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.push(fork, Some(now.as_micros() as u64), plan, present)
    }

    fn push(
        &self,
        run: &str,
        applied_us: Option<u64>,
        plan: Plan,
        present: &Present<'_>,
    ) -> io::Result<Outcome> {
        let journal = Journal {
            applied_us,
            run: run.into(),
            entries: plan.entries,
            is_finished: false,
            is_redo: false,
            is_last: false,
        };
        self.carry_out(self.top()? + 1, journal, present)
    }

    /// What would take the newest undo back.
    pub fn plan_redo(journal: &Journal, present: &Present<'_>) -> io::Result<Plan> {
        let mut plan = Plan::default();
        for entry in journal.entries.iter().filter(|it| !it.is_object()) {
            let (root, path) = (entry.root.path(), entry.path.path());
            let now = present.at(root, path)?;
            // `git status` writes the index again.
            let meaning = |node| {
                Ok::<_, io::Error>(
                    present.bytes(node)?.map(|it| runpen_snapshot::git::index_meaning(&it)),
                )
            };
            let is_as_left = is_same(&now, &entry.to)
                || path.ends_with("index") && meaning(&now)? == meaning(&entry.to)?;
            plan.add(root, path, !is_as_left, now, entry.from.clone());
        }
        plan.clear_the_way(present)?;
        Ok(plan)
    }

    /// Where it overwrites a later edit, it takes the undo's place, so that another redo brings that back.
    pub fn redo(&self, run: &str, plan: Plan, present: &Present<'_>) -> io::Result<Outcome> {
        let journal = Journal {
            run: run.into(),
            entries: plan.entries,
            is_finished: false,
            is_redo: true,
            applied_us: None,
            is_last: plan.conflicts.is_empty(),
        };
        self.carry_out(self.top()?, journal, present)
    }

    /// Goes on with the newest, which was interrupted.
    pub fn finish(&self, journal: Journal, present: &Present<'_>) -> io::Result<Outcome> {
        self.carry_out(self.top()?, journal, present)
    }

    fn carry_out(
        &self,
        number: usize,
        mut journal: Journal,
        present: &Present<'_>,
    ) -> io::Result<Outcome> {
        present.objects.publish()?;
        self.write(number, &journal)?;
        let mut outcome = Outcome::default();
        for entries in journal.entries.chunk_by(|a, b| a.root == b.root) {
            write_root(entries, present, &mut outcome)?;
        }
        (journal.entries, journal.is_finished) = (outcome.done.clone(), true);
        match journal.is_last || journal.entries.is_empty() {
            true => self.dir.remove_file(number.to_string())?,
            false => self.write(number, &journal)?,
        }
        Ok(outcome)
    }
}

fn write_root(entries: &[Entry], present: &Present<'_>, outcome: &mut Outcome) -> io::Result<()> {
    let (root, mut due) = (entries[0].root.path(), Vec::new());
    for entry in entries {
        match present.at(root, entry.path.path())? {
            now if is_same(&now, &entry.to) => outcome.done.push(entry.clone()),
            // A kill may have come between the two halves of a change of kind.
            now if now.is_none() || is_same(&now, &entry.from) => due.push(entry),
            _ => outcome.left.push((entry.full_path(), "it has just been changed".into())),
        }
    }
    std::fs::create_dir_all(root)?;
    let large: Vec<_> = due
        .iter()
        .filter_map(|it| match it.to {
            Some(Node::File { content, size, .. }) if size > MAX_FILTERED_LEN => Some(content),
            _ => None,
        })
        .collect();
    let keyless = RefCell::new(Vec::new());
    let content = |hash: Hash, to: &mut dyn Write| {
        present
            .write(hash, !large.contains(&hash), to)
            .map(|has| keyless.borrow_mut().extend(has.then_some(hash)))
    };
    let places: Vec<_> = due.iter().map(|it| (it.path.path(), it.to.as_ref())).collect();
    let failures = place_all(&Dir::open(root)?, &places, &content);
    for (at, entry) in due.into_iter().enumerate() {
        let why = match failures.iter().find(|(failed, _)| *failed == at) {
            Some((_, error)) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {
                Some("it holds files that are not the run's, or that no checkpoint covered".into())
            }
            Some((_, error)) => Some(error.to_string()),
            None => {
                outcome.done.push(entry.clone());
                let lacks_key = matches!(&entry.to, Some(Node::File { content, .. }) if keyless.borrow().contains(content));
                lacks_key.then(|| {
                    "it is back, but with a placeholder for an API key that is not set here".into()
                })
            }
        };
        outcome.left.extend(why.map(|why| (entry.full_path(), why)));
    }
    Ok(())
}

/// Shows `change` each undo of each project. It may alter one, and gives whether that is to stay.
pub fn revise_journals(
    store: &Store,
    change: &mut dyn FnMut(&mut Journal) -> io::Result<bool>,
) -> io::Result<()> {
    let Ok(projects) = std::fs::read_dir(store.root().join("undos")) else { return Ok(()) };
    for project in projects {
        let undos = Undos::at(&project?.path())?;
        for number in undos.numbers()? {
            let bytes = undos.dir.read(number.to_string(), u64::MAX)?;
            let mut journal = serde_json::from_slice(&bytes)
                .map_err(|why| io::Error::other(format!("an undo's journal is damaged: {why}")))?;
            if !change(&mut journal)? {
                undos.dir.remove_file(number.to_string())?;
            } else if serde_json::to_vec(&journal)? != bytes {
                undos.write(number, &journal)?;
            }
        }
    }
    Ok(())
}
