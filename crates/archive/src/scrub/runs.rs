//! Scrubs the store: each run that has the secret is replaced by a redacted copy.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use runpen_checkpoint::diff_with_git;
use runpen_secrets::Redactor;
use runpen_store::{
    Event, Gap, GapKind, Objects, Record, RunReader, RunWriter, Status, Store, Summary,
};
use runpen_undo::revise_journals;
use serde_json::Value;

use super::git_objects::{GitObjectFilter, holds_git_objects};
use crate::copier::Copier;
use crate::gc;
use crate::limits::Limits;

/// A shorter part of a secret occurs by chance.
const MIN_QUOTED_LEN: usize = 8;

/// A run that could not be scrubbed.
pub struct SkippedRun {
    pub id: String,
    pub reason: String,
}

/// The store's share of a `ScrubReport`, which explains the fields.
#[derive(Default)]
pub struct ScrubbedStore {
    pub runs: Vec<String>,
    pub skipped: Vec<SkippedRun>,
    pub git_objects: BTreeSet<String>,
    pub is_swept: bool,
}

/// Scrubs every run and every undo with `redactor`, which knows `secret`.
/// `scratch` is an empty folder in which git can work.
pub fn scrub_store(
    store: &Store,
    secret: &str,
    redactor: Redactor,
    scratch: &Path,
) -> io::Result<ScrubbedStore> {
    let mut scrubbed = ScrubbedStore::default();
    let Some(upkeep) = store.lock_for_maintenance(true)? else { return Ok(scrubbed) };
    upkeep.note_sweep_due()?;
    let mut copier = Copier::new(redactor, Limits::NONE);
    for id in store.run_ids()? {
        match scrub_run(store, &id, secret, &mut copier, &mut scrubbed.git_objects, scratch) {
            Ok(true) => scrubbed.runs.push(id),
            Ok(false) => {}
            Err(error) => scrubbed.skipped.push(SkippedRun { id, reason: error.to_string() }),
        }
    }
    scrub_undos(store, &mut copier)?;
    scrubbed.is_swept = gc::sweep(store, &upkeep)?;
    Ok(scrubbed)
}

/// Returns whether the run had the secret.
fn scrub_run(
    store: &Store,
    id: &str,
    secret: &str,
    copier: &mut Copier,
    dropped_git_objects: &mut BTreeSet<String>,
    scratch: &Path,
) -> io::Result<bool> {
    let run = store.open_run(id)?;
    if run.status == Status::Running {
        return Err(io::Error::other("it is still going"));
    }
    if run.is_damaged {
        return Err(io::Error::other("its log is damaged"));
    }
    let draft = store.create_draft()?;
    let verdict = store.verdict(id);
    let filled = fill_draft(store, &run, &draft, copier, dropped_git_objects, scratch);
    let Ok(Some(summary)) = filled else {
        let discarded = draft.discard();
        return filled.and(discarded).map(|()| false);
    };
    draft.put_in_place(store, &summary)?;
    if let Some(mut verdict) = verdict {
        remove_quotes_of(secret, &mut verdict);
        store.keep_verdict(id, &copier.redact_texts(&verdict)?)?;
    }
    Ok(true)
}

/// Copies `run` into `draft`, and returns the copy's summary. `None` if the run lacks the secret.
fn fill_draft(
    store: &Store,
    run: &RunReader,
    draft: &RunWriter,
    copier: &mut Copier,
    dropped_git_objects: &mut BTreeSet<String>,
    scratch: &Path,
) -> io::Result<Option<Summary>> {
    let mut filter = GitObjectFilter {
        from: &run.objects,
        to: draft.objects(),
        scratch,
        dropped: dropped_git_objects,
    };
    let copied = copier
        .copy_run(run, draft, &mut |redactor, _, path, node| filter.choose(redactor, path, node));
    // Even if this draft is discarded, the next runs' copies may refer to its content.
    draft.objects().publish()?;
    copied?;
    let summary = copier.redact_summary(&run.summary)?;
    // A replay may have met the secret where the run did not.
    copier.redact_texts(&store.verdict(&summary.id))?;
    if !copier.has_changed {
        return Ok(None);
    }
    let objects = store.pack_on_top_of(run.objects.clone());
    let gap = if has_lost_git_objects(run, copier, &objects)? {
        Gap::new(
            GapKind::ScrubbedGit,
            "a secret was scrubbed from it, with git's objects that held it, so `undo` and `apply` leave git alone",
        )
    } else {
        Gap::new(
            GapKind::Scrubbed,
            "a secret was scrubbed from it, so `undo` and `apply` take a file that held it for edited",
        )
    };
    draft.record(&Record { at_us: summary.duration_us, event: Event::Gap(gap) })?;
    Ok(Some(summary))
}

/// Replaces each text in a verdict that has a part of `secret`. A verdict quotes excerpts, which
/// may start or end inside the secret.
fn remove_quotes_of(secret: &str, verdict: &mut Value) {
    match verdict {
        Value::String(text) => {
            let mut parts = secret.as_bytes().windows(MIN_QUOTED_LEN);
            if parts.any(|part| memchr::memmem::find(text.as_bytes(), part).is_some()) {
                *text = "(scrubbed)".into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| remove_quotes_of(secret, item)),
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| remove_quotes_of(secret, field));
        }
        _ => {}
    }
}

/// Whether the copy of any checkpoint differs from the original in git's objects. `objects` has
/// the trees of both.
fn has_lost_git_objects(run: &RunReader, copier: &Copier, objects: &Objects) -> io::Result<bool> {
    let trees: BTreeSet<_> =
        run.trees().flat_map(|checkpoint| checkpoint.iter().copied().enumerate()).collect();
    for (root, tree) in trees {
        let changes = diff_with_git(objects, tree, copier.copy_of(root, tree))?;
        if changes.iter().any(|change| holds_git_objects(&change.path)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Redacts the files that undos have saved.
fn scrub_undos(store: &Store, copier: &mut Copier) -> io::Result<()> {
    revise_journals(store, &mut |journal| {
        let Ok(run) = store.open_run(&journal.run) else { return Ok(store.has_run(&journal.run)) };
        let objects = store.pack_on_top_of(run.objects);
        for content in journal.contents() {
            *content = copier.copy_content(&objects, &objects, *content)?.hash;
        }
        objects.publish()?;
        Ok(true)
    })
}

#[test]
fn a_verdict_keeps_all_but_the_excerpts_with_a_part_of_the_secret() {
    let verdict = |recorded| serde_json::json!({"verdict": "drifted", "differences": [{"recorded": recorded, "replayed": "a"}]});
    let mut scrubbed = verdict("…Secret-0123 and more");
    remove_quotes_of("made-up-Secret-0123", &mut scrubbed);
    assert_eq!(scrubbed, verdict("(scrubbed)"));
}
