//! `runpen gc`: removes old runs, or the named runs and branches, and says which.

use std::path::Path;

use runpen_archive::{Collected, GcOptions, GcReport, Retention};
use runpen_branch::Branch;
use runpen_config::settings;
use runpen_host::{Error, Machine, Silent, counted};
use runpen_store::{Exit, Summary};
use runpen_timeline::runs;
use serde_json::json;

use super::undo::context;
use crate::args::{GcArgs, WriteFlags};
use crate::output;
use crate::output::{local_time, one_line, size};

pub fn gc(machine: &Machine, project: &Path, args: &GcArgs) -> Result<Exit, Error> {
    let mut branches = Vec::new();
    let mut ids = Vec::new();
    for name in &args.runs {
        match Branch::find(&machine.state, project, name) {
            Some(branch) => branches.push(branch),
            None => ids.push(runs::find_by_id(machine, project, name)?.id().to_owned()),
        }
    }
    let flags = WriteFlags { dry_run: args.dry_run, force: args.force, ..WriteFlags::default() };
    for branch in &branches {
        runpen_undo::branch::remove(&context(machine, &flags), branch)?;
        if !args.json {
            let verb = if args.dry_run { "would remove" } else { "removed" };
            output::print(&format!(
                "{verb} the copy of `{}`; its runs and its git branch stay\n",
                branch.name
            ))?;
        }
    }
    if ids.is_empty() && !branches.is_empty() && !args.json {
        return Ok(Exit::SUCCESS);
    }
    let GcReport { collected, store_bytes, total_bytes } = if args.runs.is_empty() {
        let quota = settings::load_user_file(machine, None, &Silent)?.quota;
        let retention = Retention { older_than: args.older_than, keep: args.keep, quota };
        runpen_archive::gc(machine, &GcOptions { retention, is_dry_run: args.dry_run })?
    } else {
        runpen_archive::gc_runs(machine, &ids, args.dry_run)?
    };
    let Collected { removed, freed_bytes, is_deferred, .. } = collected;
    if args.json {
        let ids: Vec<_> = removed.iter().map(|run| &run.id).collect();
        output::print_json(&json!({
            "removed": ids,
            "branches": Vec::from_iter(branches.iter().map(|branch| &branch.name)),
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
