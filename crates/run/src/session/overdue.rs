//! Decides when runpen ends an agent that has not ended by itself at a cap.

use std::future::pending;
use std::time::Duration;

use runpen_store::Event;
use tokio::time::sleep;

use crate::record::recorder::Recorder;
use crate::replay::pacer::ReplayPacer;
use crate::traffic::meter::Meter;

/// How long an agent has to end by itself once it is overdue, and again after SIGTERM.
pub const GRACE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A replay repeats at most this much of the silence before its recording was ended.
const MAX_REPLAYED_SILENCE: Duration = Duration::from_secs(10);

/// Returns once the agent should get SIGTERM, which in most runs is never.
pub async fn until_overdue(
    meter: Option<&Meter>,
    pacer: Option<&ReplayPacer>,
    recorder: &Recorder,
) {
    tokio::select! {
        () = until_past_a_cap(meter, recorder) => {}
        () = until_ended_in_recording(pacer) => {}
    }
}

async fn until_past_a_cap(meter: Option<&Meter>, recorder: &Recorder) {
    let Some(meter) = meter.filter(|meter| meter.may_end_agent()) else { return pending().await };
    while !meter.is_overdue() {
        sleep(POLL_INTERVAL).await;
    }
    sleep(GRACE).await;
    meter.stop_if_late(recorder);
}

/// Returns when a replay has done all that its recording had done when that got SIGTERM.
async fn until_ended_in_recording(pacer: Option<&ReplayPacer>) {
    let Some(pacer) = pacer else { return pending().await };
    let records = &pacer.recorded.record.records;
    let Some(index) = records.iter().position(|record| record.event == Event::Terminated) else {
        return pending().await;
    };
    let ended = &records[index];
    // The cap is recorded just before the signal, and is no sign of life.
    let last_sign =
        records[..index].iter().rfind(|record| !matches!(record.event, Event::Limit { .. }));
    let last_us = last_sign.map_or(0, |record| record.at_us);
    while !pacer.has_caught_up(ended.at_us) {
        sleep(POLL_INTERVAL).await;
    }
    sleep(Duration::from_micros(ended.at_us.saturating_sub(last_us)).min(MAX_REPLAYED_SILENCE))
        .await;
    if pacer.has_parted() {
        pending::<()>().await;
    }
}
