//! The one function that executes a [`RunSpec`].

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use runpen_cost::{Caps, Stop};
use runpen_host::Error;
use runpen_store::Exit;
use runpen_timeline::Timeline;

use crate::context::RunContext;
use crate::pipeline::execute::execute;
use crate::pipeline::finish::finish;
use crate::pipeline::prepare::prepare;
use crate::pipeline::spec::RunSpec;
use crate::record::recording::{ClosedRecord, Closing};

/// A run whose agent has ended.
pub struct Ended {
    pub exit: Exit,
    /// `None` if the user wanted no record.
    pub record: Option<ClosedRecord>,
    pub capped: Option<Capped>,
}

/// How a cap has stopped a run.
pub struct Capped {
    pub stop: Stop,
    /// All the caps that the run had.
    pub caps: Caps,
}

/// What a live run, a fork or `attach` came to.
pub struct Finished {
    pub exit: Exit,
    /// `None` if the user wanted no record.
    pub id: Option<String>,
    /// `None` also if the record cannot be read back. A live run's lacks the commands' output.
    pub timeline: Option<Timeline>,
    /// `None` unless a cap has stopped the run.
    pub capped: Option<Capped>,
}

/// Prepares the run, executes it, and finishes it however it ends.
///
/// After an error the store has no trace of the run, unless its agent got as far as a model call.
pub fn run(context: RunContext<'_>, spec: RunSpec<'_>) -> Result<Ended, Error> {
    let (prepared, start) = prepare(context, spec)?;
    match catch_unwind(AssertUnwindSafe(|| execute(context, &prepared, start))) {
        Ok(outcome) => {
            let meter = prepared.resources.traffic.meter();
            let capped =
                meter.and_then(|meter| Some(Capped { stop: meter.stop()?, caps: meter.caps() }));
            let record = finish(context, prepared, Closing::Normal);
            Ok(Ended { exit: outcome?, record, capped })
        }
        Err(panic) => {
            finish(context, prepared, Closing::AfterPanic);
            resume_unwind(panic)
        }
    }
}

impl From<Ended> for Finished {
    fn from(Ended { exit, record, capped }: Ended) -> Self {
        let id = record.as_ref().map(|record| record.writer.id().to_owned());
        Self { exit, id, timeline: record.and_then(|record| record.timeline.ok()), capped }
    }
}
