//! The last stage: closes the record, and works through the cleanup list.

use runpen_audit::{Evidence, RunEnding};

use crate::context::RunContext;
use crate::pipeline::prepare::PreparedRun;
use crate::record::recording::{ClosedRecord, Closing};

/// Call it once nothing in the box is alive. Whatever the user must hear is reported as a finding.
/// Returns the record, unless there is none or it was discarded.
pub fn finish(
    RunContext { machine, scratch, reporter }: RunContext<'_>,
    run: PreparedRun,
    closing: Closing,
) -> Option<ClosedRecord> {
    let had_record = run.recording.id().is_some();
    let mut record = run.recording.close(closing);
    if let Some(failure) = record.as_ref().and_then(|record| record.failure.as_ref()) {
        reporter.finding(failure);
    }
    run.resources.shell.report_problems(reporter);
    let evidence = Evidence {
        ending: if had_record && record.is_none() {
            RunEnding::Discarded
        } else {
            RunEnding::JustNow
        },
        left_out: record
            .as_mut()
            .filter(|record| record.failure.is_none() && closing == Closing::Normal)
            .and_then(|record| record.left_out.take()),
        timeline: record.as_ref().and_then(|record| record.timeline.as_ref().ok()),
        provider_keys: Some(&run.credentials.keys),
    };
    runpen_audit::finish(machine, scratch, &evidence, reporter);
    run.credentials.report_notices(reporter);
    record
}
