//! `runpen apply`

use runpen_audit::AutorunBaseline;
use runpen_host::{Error, Machine};
use runpen_store::Exit;
use runpen_timeline::Timeline;
use runpen_undo::{Disposition, PendingApply};

use super::undo::context;
use crate::args::WriteFlags;
use crate::output::Stderr;
use crate::report::undo::print_report;

pub fn apply(machine: &Machine, fork: Timeline, flags: &WriteFlags) -> Result<Exit, Error> {
    let context = context(machine, flags);
    let pending = PendingApply::plan(&context, &fork)?;
    let autorun_files = AutorunBaseline::take(&fork.launch.roots);
    let report = pending.carry_out()?;
    let exit = print_report(&report, flags)?;
    if report.disposition == Disposition::CarriedOut {
        autorun_files.warn(machine, Some(&fork), None, &Stderr);
    }
    Ok(exit)
}
