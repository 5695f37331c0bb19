//! `runpen apply`

use runpen_host::{Error, Machine};
use runpen_store::Exit;
use runpen_timeline::Timeline;

use super::undo::{context, print_report_and_warnings};
use crate::args::WriteFlags;

pub fn apply(machine: &Machine, fork: Timeline, flags: &WriteFlags) -> Result<Exit, Error> {
    let project = fork.project().to_owned();
    let report = runpen_undo::apply(&context(machine, flags), fork)?;
    print_report_and_warnings(machine, &project, &report, flags)
}
