//! Counts what a live run's model calls cost, and holds them to the run's caps.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use runpen_agents::{AUXILIARY_THREAD, AgentKind, MAIN_THREAD};
use runpen_cost::{
    Admission, Application, Budget, Call, CallKind, Cap, Caps, Hold, Ledger, Pricing, Reply,
    SharedBudget, Stop, StopCause, estimate_input_tokens,
};
use runpen_dialect::Usage;
use runpen_store::{Ending, Event, Exit};

use crate::launch::definition::Launch;
use crate::launch::options::SpendingRules;
use crate::record::recorder::Recorder;
use crate::traffic::model_call::ModelCall;

/// The most tokens that an answer is expected to have, if its request sets no limit.
const USUAL_MAX_OUTPUT: u64 = 32_000;
/// How often a waiting call asks the budget again.
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// An agent that has been refused this often is not going to end by itself.
const MAX_REFUSALS: u32 = 50;

pub struct Meter {
    caps: Caps,
    shared: Option<SharedBudget>,
    /// Whether the user types into an agent. That spends nothing once its calls are refused, and so is
    /// left for the user to end.
    is_typed: bool,
    started: OnceLock<Instant>,
    state: Mutex<State>,
}

struct State {
    pricing: Pricing,
    ledger: Ledger,
    budget: Budget,
    refusals: u32,
    has_agent_ended: bool,
}

/// The permission for one call to go out, which must be settled when the call has ended.
pub struct Ticket {
    meter: Arc<Meter>,
    hold: Hold,
    call: Call,
    /// The request's body, from which its tokens are estimated if the reply does not count them.
    body: bytes::Bytes,
}

impl Meter {
    pub fn new(rules: &SpendingRules, launch: &Launch) -> Arc<Self> {
        let destination = launch.lineage.fork.as_ref().and_then(|fork| fork.destination.as_ref());
        Arc::new(Self {
            caps: rules.caps,
            shared: rules.shared.clone(),
            is_typed: launch.terminal.is_interactive && launch.agent.kind() != AgentKind::UserShell,
            started: OnceLock::new(),
            state: Mutex::new(State {
                pricing: rules.pricing.for_agent(launch.agent.name(), destination),
                ledger: Ledger::default(),
                budget: Budget::new(rules.caps),
                refusals: 0,
                has_agent_ended: false,
            }),
        })
    }

    pub fn caps(&self) -> Caps {
        self.caps
    }

    /// Starts the time of `--max-time`, unless it runs already, and returns how much of it has passed.
    pub fn start_clock(&self) -> Duration {
        self.started.get_or_init(Instant::now).elapsed()
    }

    /// Takes the prices in an auxiliary response, if it has any.
    pub fn learn_prices(&self, url: &str, body: &[u8]) {
        self.state.lock().pricing.learn(url, body);
    }

    /// What has stopped the run, if anything has.
    pub fn stop(&self) -> Option<Stop> {
        self.state.lock().budget.stop().cloned()
    }

    /// Waits until it is clear whether `request` fits under the caps. `call` describes it for pricing.
    pub async fn admit(
        self: &Arc<Self>,
        recorder: &Recorder,
        call: Call,
        request: &ModelCall,
    ) -> Result<Ticket, Stop> {
        let counts_tokens = self.caps.dollars.is_some() || self.caps.tokens.is_some();
        let input = if counts_tokens { estimate_input_tokens(&request.body) } else { 0 };
        let output = request.max_output.unwrap_or(USUAL_MAX_OUTPUT);
        // At worst the whole prompt is written to the cache.
        let most = Usage { cache_write: input, output, ..Usage::default() };
        let (model, most_dollars) = {
            let pricing = &self.state.lock().pricing;
            let price = self.caps.dollars.and_then(|_| pricing.price_of(&call, input));
            (pricing.model_name(&call), price.map(|price| price.cost_of(most, 0)))
        };
        let asked = Instant::now();
        loop {
            if let Some(dollars) = self.shared.as_ref().and_then(SharedBudget::reached_cap) {
                self.state.lock().budget.stop_at(Cap::Dollars(dollars), StopCause::Reached);
            }
            self.state.lock().budget.shared_room =
                self.shared.as_ref().and_then(SharedBudget::room);
            let application = Application {
                model: model.as_deref(),
                kind: kind_of(request, recorder),
                most_tokens: input.saturating_add(output),
                most_dollars,
                waited: asked.elapsed(),
            };
            let admission = self.state.lock().budget.admit(&application, self.start_clock());
            match admission {
                Admission::Granted(hold) => {
                    return Ok(Ticket {
                        meter: self.clone(),
                        hold,
                        call,
                        body: request.body.clone(),
                    });
                }
                Admission::Refused(stop) => return Err(self.refuse(recorder, stop)),
                Admission::Wait => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    /// Decides on a call that runpen cannot read. If it goes out, the run's cost is unknown.
    pub fn admit_unread(&self, recorder: &Recorder) -> Result<(), Stop> {
        let admission = self.state.lock().budget.admit_unread(self.start_clock());
        admission.map_err(|stop| self.refuse(recorder, stop))?;
        let ledger = &mut self.state.lock().ledger;
        ledger.add_unread(jiff::Timestamp::now().as_microsecond().max(0) as u64);
        recorder.set_spending(ledger.spending());
        Ok(())
    }

    fn refuse(&self, recorder: &Recorder, stop: Stop) -> Stop {
        let mut state = self.state.lock();
        state.refusals += 1;
        if state.refusals >= MAX_REFUSALS {
            state.budget.stop_if_refused();
        }
        drop(state);
        self.record_stop(recorder);
        stop
    }

    fn record_stop(&self, recorder: &Recorder) {
        if let Some(Stop { cap, cause }) = self.stop() {
            recorder.event_once(Event::Limit { option: cap.to_string(), problem: cause.problem() });
        }
    }

    /// From now on nothing is overdue. A fork's check comes after the agent, and has no cap on its time.
    pub fn agent_ended(&self, exit: Exit, recorder: &Recorder) {
        self.state.lock().has_agent_ended = true;
        if exit != Exit::SUCCESS {
            self.state.lock().budget.stop_if_refused();
            self.record_stop(recorder);
        }
    }

    /// Whether runpen may have to end the agent.
    pub fn may_end_agent(&self) -> bool {
        self.caps != Caps::default() && !self.is_typed && !self.state.lock().has_agent_ended
    }

    /// Whether the agent should have ended by now: its time is up, or it asks on though it is refused.
    pub fn is_overdue(&self) -> bool {
        let state = self.state.lock();
        self.time_passed().is_some()
            || state.refusals >= MAX_REFUSALS && state.budget.stop().is_some()
    }

    /// Stops the run at its cap on time, if that has passed and nothing else has stopped it.
    pub fn stop_if_late(&self, recorder: &Recorder) {
        if let Some(cap) = self.time_passed() {
            self.state.lock().budget.stop_at(cap, StopCause::Reached);
            self.record_stop(recorder);
        }
    }

    fn time_passed(&self) -> Option<Cap> {
        let elapsed = self.started.get()?.elapsed();
        self.caps.time.filter(|most| elapsed >= *most).map(Cap::Time)
    }
}

fn kind_of(request: &ModelCall, recorder: &Recorder) -> CallKind {
    match request.thread.as_str() {
        AUXILIARY_THREAD => CallKind::Auxiliary,
        MAIN_THREAD if recorder.step_for(&request.next_step()) == Some(recorder.step()) => {
            CallKind::Retry
        }
        MAIN_THREAD => CallKind::Step,
        _ => CallKind::Subagent,
    }
}

impl Ticket {
    /// Charges the call to the run, and brings the run's summary up to date.
    pub fn settle(self, recorder: &Recorder, reply: &Reply<'_>) {
        let Self { meter, hold, call, body } = self;
        let mut state = meter.state.lock();
        let State { pricing, ledger, budget, .. } = &mut *state;
        let charge = ledger.add(pricing, &call, reply, || estimate_input_tokens(&body));
        let has_failed = !reply.is_billed() || matches!(reply.ending, Ending::Broken(_));
        let tokens = charge.map_or(0, |charge| charge.tokens());
        budget.settle(
            hold,
            tokens,
            charge.map_or(Some(0.0), |charge| charge.dollars()),
            has_failed,
        );
        if let Some((shared, dollars)) =
            meter.shared.as_ref().zip(charge.and_then(|charge| charge.dollars()))
            && shared.add(dollars).is_err()
            && let Some(most) = shared.max_dollars
        {
            budget.stop_at(Cap::Dollars(most), StopCause::Unreadable);
        }
        if charge.is_some() {
            recorder.set_spending(ledger.spending());
        }
        drop(state);
        meter.record_stop(recorder);
    }
}

/// What the agent shows its user in place of an answer. OpenCode tries again after a message with a number
/// such as 500 in it, or with words such as "limit", so this has neither.
pub fn refusal_message(Stop { cap, cause }: &Stop) -> String {
    let option = cap.option();
    match cause {
        StopCause::Reached => format!(
            "this run has reached its `{option}`. To go on, exit, and use the command that runpen then prints"
        ),
        StopCause::NoPrice(_) => format!(
            "this run has a `{option}`, and one of its models has no price. Exit, and runpen says how to set one"
        ),
        StopCause::Unreadable => {
            format!("this run has a `{option}`, and runpen cannot count one of its model calls")
        }
    }
}
