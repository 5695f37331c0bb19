//! `runpen gc`, and the quota that does the same by itself.

use runpen_archive::{Collected, Retention};
use runpen_run::{Error, Machine};
use runpen_store::{Exit, Store};
use serde_json::json;

use super::SUCCESS;
use crate::args::Gc;
use crate::output::{self, counted, local_time, one_line, size};
use crate::settings;

pub fn gc(machine: &Machine, args: &Gc) -> Result<Exit, Error> {
    let store = Store::open(&machine.store)?;
    let retention = Retention {
        older_than: args.older_than,
        keep: args.keep,
        quota: settings::load_own(machine, None)?.quota,
    };
    let Collected { removed, freed, is_deferred } =
        runpen_archive::collect(&store, retention, args.dry_run)?;
    if !args.dry_run {
        runpen_run::remove_spare_copies(&machine.state)?;
    }
    if args.json {
        let ids = Vec::from_iter(removed.iter().map(|it| &it.id));
        return output::print_json(
            &json!({"removed": ids, "freed": freed, "size": store.size(), "deferred": is_deferred}),
        )
        .map(|()| SUCCESS);
    }
    let rows = removed.iter().map(|it| {
        format!(
            "{}  {}  {}: {}\n",
            it.id,
            local_time(it.started_us),
            one_line(&it.project.lossy(), 60),
            one_line(&it.title, 60)
        )
    });
    let (remove, free) = if args.dry_run { ("would remove", "free") } else { ("removed", "freed") };
    output::print(&format!(
        "{}{remove} {} and {free} {}; the store has {}\n",
        String::from_iter(rows),
        counted(removed.len(), "run"),
        size(freed),
        size(store.size())
    ))?;
    if is_deferred {
        output::note(
            "the store is in use, so the files that runs share will be freed when the last run ends",
        );
    }
    Ok(SUCCESS)
}

/// The run `id` has just ended.
pub fn keep_to_quota(machine: &Machine, id: &str) {
    let collect = || {
        Ok::<_, Error>(runpen_archive::keep_to_quota(
            &Store::open(&machine.store)?,
            id,
            settings::load_own(machine, None)?.quota,
        )?)
    };
    match collect() {
        Ok(Collected { removed, .. }) if removed.is_empty() => {}
        Ok(Collected { removed, .. }) => output::note(&format!(
            "removed the oldest {}, to keep to `store.quota` in the settings",
            counted(removed.len(), "run")
        )),
        Err(error) => {
            output::warning(&format!("cannot keep the store to its quota: {}", error.message))
        }
    }
}

/// Has the run `id` count toward the quota, and removes nothing.
pub fn count(machine: &Machine, id: &str) {
    let _ =
        Store::open(&machine.store).map(|store| runpen_archive::keep_to_quota(&store, id, None));
}
