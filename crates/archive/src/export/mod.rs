//! A redacted copy of a run, from which every format of export is made.

mod config;
mod learning;
mod repository;
mod survey;

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use runpen_secrets::{Finding, Redactor};
use runpen_snapshot::{Node, Reason};
use runpen_store::{RunReader, Store};

use self::repository::Slim;
use self::survey::Survey;
use crate::transcribe::{Choice, Transcriber};

#[derive(Clone, Copy, PartialEq)]
pub enum Files {
    /// Enough for the diffs.
    Changed,
    AllButGit,
    All,
}

pub struct Export {
    pub removed: Vec<Finding>,
    /// Those that git ignores.
    pub withheld: BTreeSet<PathBuf>,
}

pub enum ExportError {
    /// Redacting it would change every id after it.
    SecretInGit {
        what: String,
        object: String,
    },
    Git(io::Error),
    Io(io::Error),
}

impl From<io::Error> for ExportError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// Copies `run` into the empty store `into`, under its own id. `redactor` has the known secrets.
pub fn export(
    run: &RunReader,
    mut redactor: Redactor,
    files: Files,
    into: &Store,
    scratch: &Path,
) -> Result<Export, ExportError> {
    let (survey, draft) = (Survey::of(run, &mut redactor)?, into.create_draft()?);
    let mut slims = std::collections::HashMap::new();
    for (number, (place, states)) in
        survey.repositories.iter().enumerate().filter(|_| files == Files::All)
    {
        let folder = scratch.join(number.to_string());
        slims.insert(place, Slim::new(run, states, &mut redactor, draft.objects(), &folder)?);
    }
    let changed = if files == Files::Changed { Some(changed_paths(run, &survey)?) } else { None };
    let (mut transcriber, mut withheld) = (Transcriber::new(redactor, None), BTreeSet::new());
    transcriber.copy(run, &draft, &mut |redactor, root, path, node| {
        let Some(root) = root else {
            return Ok(if changed.is_some() { Choice::Drop } else { Choice::Copy });
        };
        let place = (root, path.to_owned());
        let repository = path
            .ancestors()
            .skip(1)
            .map(|it| (root, it.to_owned()))
            .find(|it| survey.repositories.contains_key(it));
        if changed.as_ref().is_some_and(|it| !it.contains(&place)) {
            return Ok(Choice::Drop);
        } else if let Some(above) = repository {
            let Some(slim) = slims.get(&above) else { return Ok(Choice::Drop) };
            return slim.choose(redactor, path.strip_prefix(&above.1).unwrap_or(path), node);
        } else if survey.ignored.contains(&place) {
            withheld.insert(place.1);
        } else if files == Files::All || !path.ends_with(".git") {
            return Ok(Choice::Copy);
        }
        Ok(Choice::Put(Node::LeftOut(Reason::Withheld)))
    })?;
    let summary = transcriber.summary(&run.summary)?;
    draft.put_in_place(into, &summary)?;
    Ok(Export { removed: transcriber.redactor.findings(), withheld })
}

/// With the folders above them.
fn changed_paths(run: &RunReader, survey: &Survey) -> io::Result<HashSet<(usize, PathBuf)>> {
    let mut all = HashSet::new();
    for (root, (before, after)) in
        survey.checkpoints.windows(2).flat_map(|it| it[0].iter().zip(&it[1]).enumerate())
    {
        for change in runpen_snapshot::diff(&run.objects, *before, *after)? {
            all.extend(change.path.ancestors().map(|it| (root, it.to_owned())));
        }
    }
    Ok(all)
}
