//! Checks that a box's limits are in force, and tells which commands they have killed or starved.

use std::sync::Arc;

use parking_lot::Mutex;
use runpen_host::Error;
use runpen_sandbox::{Backend, BoxPlan, Meter};
use runpen_store::{Event, Exit, LimitKind, ResourceLimit};

use crate::record::recorder::Recorder;

/// The limits of one box. With no limit it does nothing.
pub struct LimitWatch {
    recorder: Arc<Recorder>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each meter, with its count before the agent started.
    meters: Vec<(Meter, u64)>,
    reached: Vec<ResourceLimit>,
    commands_started: u64,
    commands_running: u64,
}

/// How things stood when a command started.
pub struct CommandStart {
    hits: Vec<Option<u64>>,
    /// [`State::commands_started`] with this command, unless another was running.
    alone_as: Option<u64>,
}

impl LimitWatch {
    pub fn new(recorder: Arc<Recorder>) -> Arc<Self> {
        Arc::new(Self { recorder, state: Mutex::default() })
    }

    /// Fails unless the kernel enforces each limit of `plan`. The box must be up, and `spawned` is the
    /// process that the back end started.
    pub fn confirm(
        &self,
        backend: &dyn Backend,
        plan: &BoxPlan,
        spawned: u32,
    ) -> Result<(), Error> {
        if plan.limits.is_empty() {
            return Ok(());
        }
        let refuse = |cause: String| plan.limits.cannot_enforce(cause, backend.how_to_get_limits());
        let pid = backend.process_in_box(plan, spawned).map_err(refuse)?;
        for limit in plan.limits.iter() {
            let meter = Meter::confirm(pid, limit).map_err(refuse)?;
            let hits = meter.hits().unwrap_or(0);
            self.state.lock().meters.push((meter, hits));
            self.recorder.event_once(Event::LimitSet(limit));
        }
        Ok(())
    }

    pub fn limits_memory(&self) -> bool {
        self.state.lock().meters.iter().any(|(meter, _)| meter.limit.kind == LimitKind::Memory)
    }

    pub fn command_started(&self) -> CommandStart {
        let mut state = self.state.lock();
        state.commands_started += 1;
        state.commands_running += 1;
        CommandStart {
            hits: state.meters.iter().map(|(meter, _)| meter.hits()).collect(),
            alone_as: (state.commands_running == 1).then_some(state.commands_started),
        }
    }

    /// The limit that struck this command. The kernel counts for the whole box, so a command that
    /// succeeded is blamed only if no other ran beside it.
    pub fn command_ended(&self, start: &CommandStart, exit: Exit) -> Option<ResourceLimit> {
        self.record_reached();
        let mut state = self.state.lock();
        state.commands_running -= 1;
        if exit == Exit::SUCCESS && start.alone_as != Some(state.commands_started) {
            return None;
        }
        let mut meters = state.meters.iter().map(|(meter, _)| meter).zip(&start.hits);
        meters.find(|(meter, before)| meter.hits() > **before).map(|(meter, _)| meter.limit)
    }

    /// Records each limit that the box has reached, once. A container's counts go when it does.
    pub fn record_reached(&self) {
        let State { meters, reached, .. } = &mut *self.state.lock();
        for (meter, at_start) in meters {
            if !reached.contains(&meter.limit) && meter.hits() > Some(*at_start) {
                reached.push(meter.limit);
                self.recorder.event_once(Event::LimitReached(meter.limit));
            }
        }
    }

    /// The limits that [`Self::record_reached`] has found.
    pub fn reached(&self) -> Vec<ResourceLimit> {
        self.state.lock().reached.clone()
    }
}
