//! A replay's own record, and the verdict that comparing it with the recording gives.

use std::io;

use runpen_host::{Error, ErrorKind, Scratch};
use runpen_matching::{IgnorePattern, Judgement};
use runpen_store::{GapKind, Store};
use runpen_timeline::Timeline;

use crate::pipeline::run::Finished;
use crate::record::recording::{ClosedRecord, ReadBack, RecordTarget};

/// What a replay came to.
pub struct Replayed {
    pub judgement: Judgement,
    /// The new run, if the replay went on live.
    pub live_run: Option<Finished>,
    /// What the verdict does not cover, and what may explain a difference.
    pub notes: Vec<String>,
}

/// Where a replay is recorded: a store that is deleted with the scratch folder, and that can read the
/// recording's content.
pub fn throwaway_record(recorded: &Timeline, scratch: &Scratch) -> io::Result<RecordTarget> {
    let store = Store::on_top_of(recorded.record.objects.clone(), &scratch.folder("store")?);
    Ok(RecordTarget {
        read_back: ReadBack::Whole,
        store,
        parent: Some(recorded.record.summary.clone()),
        make_room: None,
    })
}

/// Compares the replay's `record` with the recording. Returns the replay's timeline too.
pub fn judge<'a>(
    recorded: &Timeline,
    record: Option<&'a ClosedRecord>,
    ignored: &[IgnorePattern],
    scratch: &Scratch,
) -> Result<(&'a Timeline, Judgement), Error> {
    // Without a whole record of the replay, no verdict would be true.
    let cannot_judge =
        |cause: String| Error::new(ErrorKind::Store, "the replay cannot be judged").cause(cause);
    let record = record.ok_or_else(|| cannot_judge("it was not recorded".into()))?;
    if let Some(failure) = &record.failure {
        return Err(cannot_judge(failure.clone()));
    }
    let replayed = record.timeline.as_ref().map_err(|error| cannot_judge(error.to_string()))?;
    if let Some(gap) = replayed.gaps().into_iter().find(|gap| gap.kind == GapKind::Checkpoint) {
        return Err(cannot_judge(gap.message));
    }
    Ok((replayed, runpen_matching::judge(recorded, replayed, ignored, &scratch.folder("git")?)?))
}
