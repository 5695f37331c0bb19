//! Opens a branch for a run, and makes it if it is new.

use std::fs::File;
use std::path::Path;
use std::time::UNIX_EPOCH;

use runpen_files::OsText;
use runpen_host::state_layout::BRANCHES;
use runpen_host::{Error, ErrorKind, Machine, Reporter};
use runpen_store::Root;

use crate::branch::{Branch, IN_USE_LOCK};
use crate::filling::{Sharing, fill};
use crate::name::check_name;

const AGENT_LOCK: &str = "agent.lock";

/// What a branch is a copy of.
pub struct Source {
    /// The project, and then its git folder if that lies outside.
    pub roots: Vec<Root>,
    /// Where in the git folder the project's own HEAD and index are.
    pub own_git_folder: OsText,
    pub sharing: Sharing,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// No other agent may work on the branch meanwhile.
    Agent,
    /// The user's shell joins whoever is there.
    Shell,
}

/// A branch that cannot be removed or applied until this is dropped.
pub struct OpenBranch {
    pub branch: Branch,
    _locks: Vec<File>,
}

pub fn open(
    machine: &Machine,
    name: &str,
    source: Source,
    access: Access,
    reporter: &dyn Reporter,
) -> Result<OpenBranch, Error> {
    check_name(name)?;
    let sharing = source.sharing;
    let (branch, _locks) = reserve(&machine.state, name, source, access)?;
    let (mut branch, _facts_lock) = branch.lock_facts()?;
    if !branch.is_ready {
        fill(machine, &mut branch, sharing, reporter)
            .inspect_err(|_| drop(branch.remove(&machine.state)))?;
    }
    branch.mount()?;
    Ok(OpenBranch { branch, _locks })
}

/// Finds or makes the branch's folder, and takes its locks.
fn reserve(
    state: &Path,
    name: &str,
    source: Source,
    access: Access,
) -> Result<(Branch, Vec<File>), Error> {
    let all = state.join(BRANCHES);
    let _names_lock = runpen_files::lock_folder(&all)?;
    let project = source.roots.first().map(|root| root.path.path().to_owned()).unwrap_or_default();
    let branch = match Branch::find(state, &project, name) {
        Some(branch) if branch.roots == source.roots => branch,
        Some(_) => {
            let message = format!("the project's git folder has moved since `{name}` was made");
            return Err(Error::usage(message).hint(format!("`runpen diff {name}` has its work")));
        }
        None => {
            refuse_nested_name(state, &project, name)?;
            new_branch(&all, name, source)?
        }
    };
    let in_use = File::create(branch.folder.join(IN_USE_LOCK))?;
    in_use.lock_shared()?;
    let mut locks = vec![in_use];
    if access == Access::Agent {
        let agent = File::create(branch.folder.join(AGENT_LOCK))?;
        if agent.try_lock().is_err() {
            let message = format!("an agent is at work on the branch `{name}`");
            return Err(Error::new(ErrorKind::Busy, message).hint(format!(
                "give this one another name, or join it: `runpen --branch {name} shell`"
            )));
        }
        locks.push(agent);
    }
    Ok((branch, locks))
}

/// Git cannot have both `a` and `a/b`, and a branch that is at work may have no ref there yet.
fn refuse_nested_name(state: &Path, project: &Path, name: &str) -> Result<(), Error> {
    let clashes = |other: &Branch| {
        other.project() == project
            && runpen_files::paths_overlap(other.name.as_ref(), name.as_ref())
    };
    let Some(other) = Branch::all(state).into_iter().find(clashes) else { return Ok(()) };
    let message =
        format!("the name `{name}` clashes with the branch `{}`, as it would in git", other.name);
    Err(Error::usage(message).hint(format!(
        "give this one another name, or remove that one: `runpen gc {}`",
        other.name
    )))
}

fn new_branch(all: &Path, name: &str, source: Source) -> Result<Branch, Error> {
    let branch = Branch {
        folder: all.join(format!("{}-{:08x}", name.replace('/', "-"), fastrand::u32(..))),
        name: name.into(),
        roots: source.roots,
        own_git_folder: source.own_git_folder,
        created_us: UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64,
        is_ready: false,
        base: None,
        start: None,
        inherited: Default::default(),
        first_run: None,
        published: Vec::new(),
    };
    fs_err::create_dir(&branch.folder)?;
    branch.save()?;
    Ok(branch)
}
