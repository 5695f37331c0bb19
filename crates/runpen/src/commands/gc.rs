//! `runpen gc`: removes old runs, and says which.

use runpen_archive::{Collected, GcOptions, GcReport, Retention};
use runpen_config::settings;
use runpen_host::{Error, Machine, Silent, counted};
use runpen_store::{Exit, Summary};
use serde_json::json;

use crate::args::GcArgs;
use crate::output;
use crate::output::{local_time, one_line, size};

pub fn gc(machine: &Machine, args: &GcArgs) -> Result<Exit, Error> {
    let retention = Retention {
        older_than: args.older_than,
        keep: args.keep,
        quota: settings::load_user_file(machine, None, &Silent)?.quota,
    };
    let options = GcOptions { retention, is_dry_run: args.dry_run };
    let GcReport { collected, store_bytes, total_bytes } = runpen_archive::gc(machine, &options)?;
    let Collected { removed, freed_bytes, is_deferred, .. } = collected;
    if args.json {
        let ids: Vec<_> = removed.iter().map(|run| &run.id).collect();
        output::print_json(&json!({
            "removed": ids,
            "freed": freed_bytes,
            "size": store_bytes,
            "total_size": total_bytes,
            "deferred": is_deferred,
        }))?;
        return Ok(Exit::SUCCESS);
    }
    let rows: String = removed.iter().map(row).collect();
    let runs = counted(removed.len(), "run");
    let freed = size(freed_bytes);
    let totals = if args.dry_run {
        format!("would remove {runs} and free {freed}")
    } else {
        format!("removed {runs} and freed {freed}")
    };
    output::print(&format!(
        "{rows}{totals}; the store has {}, of {} in all\n",
        size(store_bytes),
        size(total_bytes)
    ))?;
    if is_deferred {
        output::note(
            "the store is in use, so some files that runs share may be freed only when the last run ends",
        );
    }
    Ok(Exit::SUCCESS)
}

fn row(run: &Summary) -> String {
    format!(
        "{}  {}  {}: {}\n",
        run.id,
        local_time(run.started_us),
        one_line(&run.project.lossy(), 60),
        one_line(&run.title, 60)
    )
}
