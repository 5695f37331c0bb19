//! Brings a branch's commits into the user's repository.

use std::io;
use std::path::Path;

use runpen_host::{Machine, Reporter, Scratch};

use crate::branch::Branch;
use crate::repository::Repository;

/// Publishes the branch in `folder`, and reports whatever did not arrive.
pub fn publish(machine: &Machine, folder: &Path, reporter: &dyn Reporter) {
    let Ok(branch) = Branch::at(folder) else { return };
    let name = &branch.name;
    let Some(users) = branch.users_repository() else { return };
    let own = branch.own_repository();
    if own.as_ref().and_then(Repository::current_branch) != Some(branch.git_ref()) {
        reporter.finding(&format!(
            "the run has left the git branch `{name}`, and only that one's commits arrive in your repository; see `runpen --branch {name} shell git status`"
        ));
    }
    let Some(own) = own else { return };
    match move_branch(machine, &branch, &own, &users) {
        Ok(None) => {}
        Ok(Some(Refusal { reason, tip })) => reporter.finding(&format!(
            "you have {reason} the git branch `{name}`, so it stays as it is; to get the run's commits: `git merge {tip}`"
        )),
        Err(error) => reporter.finding(&format!(
            "the commits of `{name}` have not arrived in your repository, and stay in its copy: {error}"
        )),
    }
}

/// Why the user's git branch was not moved to `tip`, whose objects they have all the same.
struct Refusal {
    reason: &'static str,
    tip: String,
}

fn move_branch(
    machine: &Machine,
    branch: &Branch,
    own: &Repository,
    users: &Repository,
) -> io::Result<Option<Refusal>> {
    let (mut branch, _lock) = branch.lock_facts()?;
    let git_ref = branch.git_ref();
    let Some(tip) = own.commit_of(&git_ref) else { return Ok(None) };
    let current = users.commit_of(&git_ref);
    // With nothing new, a git branch that the user has moved or deleted is no matter.
    if branch.published == [tip.clone()] {
        return Ok(None);
    }
    if current.as_ref() != Some(&tip) {
        let scratch = Scratch::new(&machine.state).map_err(io::Error::other)?;
        let git = users.git(&branch.find_git(machine)?, &scratch.folder("users")?)?;
        if branch.start.as_ref() != Some(&tip) {
            if !own.keeps_objects_like(users) {
                return Err(io::Error::other(
                    "its `.git/objects` has a link, or alternates of its own",
                ));
            }
            git.fetch(&own.folder.join("objects"), &tip)?;
        }
        if users.is_checked_out(&git_ref) {
            return Ok(Some(Refusal { reason: "checked out", tip }));
        }
        if current.as_ref().is_some_and(|current| !branch.published.contains(current)) {
            return Ok(Some(Refusal { reason: "moved", tip }));
        }
        // After a kill, either value must be known for runpen's own.
        branch.published.push(tip.clone());
        branch.save()?;
        let expected = current.unwrap_or_default();
        git.lines(&["update-ref", "-m", "runpen: a run has ended", &git_ref, &tip, &expected], "")?;
    }
    branch.published = vec![tip];
    branch.save().map(|()| None)
}
