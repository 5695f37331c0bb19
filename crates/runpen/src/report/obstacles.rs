//! The summary's lines on what the box stood in the way of.

use runpen_host::counted;
use runpen_run::Advice;
use runpen_store::Event;
use runpen_timeline::Timeline;

use crate::output::one_line;

const MAX_LINES: usize = 8;

/// A line for each obstacle of the run, with the command that would allow it.
pub fn obstacle_lines(timeline: &Timeline) -> Vec<String> {
    let mut obstacles = timeline.record.records.iter().filter_map(|record| match &record.event {
        Event::Obstacle(obstacle) => Some(obstacle),
        _ => None,
    });
    let shown = obstacles.by_ref().take(MAX_LINES);
    let mut lines: Vec<_> =
        shown.map(|obstacle| one_line(&Advice::on(obstacle).for_user(), 600)).collect();
    let more = obstacles.count();
    if more > 0 {
        lines.push(format!("the box stood in the way of {} as well", counted(more, "other thing")));
    }
    lines
}
