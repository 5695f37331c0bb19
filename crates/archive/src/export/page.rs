//! Gathers what an exported page shows beside its run: the run's forks, and its replay's verdict.

use runpen_host::{Error, Machine, Scratch};
use runpen_secrets::Redactor;
use runpen_store::{Store, Summary};
use runpen_timeline::{Timeline, runs};
use runpen_viewer::OfflinePage;
use serde_json::Value;

use super::redacted_copy::{FileSelection, learn_from, make_redacted_copy};
use super::secret_files::SecretFiles;

/// `redactor` has made `copy`, in the store `copies`. It goes on to the forks, so that they lose the
/// secrets that only their parent gave away.
pub fn offline_page(
    machine: &Machine,
    update_cost: &dyn Fn(&mut Summary),
    secret_files_of: &dyn Fn(&Timeline) -> SecretFiles,
    copy: Timeline,
    copies: &Store,
    redactor: &mut Redactor,
) -> Result<OfflinePage, Error> {
    let store = Store::open(&machine.store)?;
    let scratch = Scratch::new(&machine.state)?;
    let mut forks: Vec<_> = store.runs()?.into_iter().rev().map(|(summary, _)| summary).collect();
    forks.retain(|summary| summary.parent.as_deref() == Some(copy.id()));
    let fates = runpen_undo::fates(machine, forks.iter().chain([&copy.record.summary]))?;
    let verdict = store.verdict(copy.id()).map(|verdict| redacted_verdict(verdict, redactor));
    let mut page = OfflinePage::new(copy, verdict, fates)?;
    for Summary { id, .. } in &forks {
        let mut is_readable = |fork: &Timeline| {
            learn_from(&fork.record, redactor, &mut secret_files_of(fork)).is_ok()
        };
        let Some(mut fork) = runs::open(machine, id).ok().filter(&mut is_readable) else {
            page.add_unreadable_fork(id);
            continue;
        };
        update_cost(&mut fork.record.summary);
        let redactions = make_redacted_copy(
            &fork.record,
            std::mem::take(redactor),
            &mut secret_files_of(&fork),
            FileSelection::Changed,
            copies,
            scratch.path(),
        )?;
        *redactor = redactions.redactor;
        let mut fork_copy = Timeline::new(copies.open_run(id)?)?;
        // A copy has no writer, so that of a live fork would seem to be interrupted.
        fork_copy.record.status = fork.record.status;
        page.add_fork(fork_copy)?;
    }
    Ok(page)
}

/// A quote that was cut short may have a part of a secret, which cannot be found. So it is left out.
fn redacted_verdict(mut verdict: Value, redactor: &mut Redactor) -> Value {
    // The file may be an ignored one, which the redactor has never read.
    let quotes_file = verdict["first_difference"]["kind"] == "file";
    for key in ["place", "recorded", "replayed"] {
        if let Some(Value::String(quote)) = verdict.pointer_mut(&format!("/first_difference/{key}"))
        {
            let mut bytes = if quote.contains('…') || quotes_file && key != "place" {
                b"(left out of the export)".into()
            } else {
                quote.clone().into_bytes()
            };
            redactor.learn(&bytes);
            redactor.redact(&mut bytes);
            *quote = String::from_utf8_lossy(&bytes).into();
        }
    }
    verdict
}

#[test]
fn a_verdict_loses_its_secrets_and_its_cut_quotes() {
    let mut redactor = Redactor::with_shapes();
    redactor.add("a password", "made-up-Secret-0123");
    let verdict = serde_json::json!({"verdict": "drifted", "first_difference": {
        "place": "`cat a`", "recorded": "…Secret-0123", "replayed": "is made-up-Secret-0123",
    }});
    let redacted = redacted_verdict(verdict, &mut redactor).to_string();
    assert!(redacted.contains("`cat a`") && redacted.contains("is REDACTED"), "{redacted}");
    assert!(!redacted.contains("0123"), "{redacted}");

    let of_file = serde_json::json!({"first_difference": {"kind": "file", "place": "master.key", "recorded": "4567"}});
    let redacted = redacted_verdict(of_file, &mut redactor).to_string();
    assert!(redacted.contains("master.key") && !redacted.contains("4567"), "{redacted}");
}
