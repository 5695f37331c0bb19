//! Decides whether one more call fits under a run's caps.
//!
//! Nobody knows what a call costs until it has ended, so the call that crosses a cap is let through.
//! Invariant: no other is. Each call that is under way holds the most that it is likely to cost, and a
//! new one waits while those could use up the rest.

use std::collections::HashMap;
use std::time::Duration;

use crate::caps::{Cap, Caps, Stop, StopCause};
use crate::price::rounded;

/// A request can be much larger than it looks, as when the provider keeps its history. So a call
/// waits up to this long for the first call to its model to show what one costs.
const FIRST_CALL_WAIT: Duration = Duration::from_secs(5);
/// So many calls for titles and the like go with each step. Any more count as steps themselves.
const FREE_CALLS_PER_STEP: u64 = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub dollars: f64,
    pub tokens: u64,
}

/// What a call is to the cap on steps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallKind {
    /// It begins a step of the main conversation.
    Step,
    /// It repeats a step's call that has failed.
    Retry,
    /// It is a sub-agent's, and counts as a step unless it fails.
    Subagent,
    /// It is for a title or the like. The agent can do without, so refusing it does not stop the run.
    Auxiliary,
}

/// A call that asks to go out.
pub struct Application<'a> {
    /// As `PROVIDER/NAME`. `None` if the call names no model.
    pub model: Option<&'a str>,
    pub kind: CallKind,
    /// The most tokens that the call is likely to use.
    pub most_tokens: u64,
    /// The most that it is likely to cost. `None` if its model has no price.
    pub most_dollars: Option<f64>,
    /// For how long it has been told to wait.
    pub waited: Duration,
}

#[derive(Debug, PartialEq)]
pub enum Admission {
    /// The call may go out. Give the hold to [`Budget::settle`] when it has ended.
    Granted(Hold),
    /// Ask again once a call has ended, or a little time has passed.
    Wait,
    Refused(Stop),
}

/// The part of a budget that is set aside for a call under way.
#[derive(Debug, PartialEq)]
pub struct Hold(u64);

struct HeldCall {
    model: Option<String>,
    kind: CallKind,
    most: Amount,
}

#[derive(Default)]
pub struct Budget {
    caps: Caps,
    used: Amount,
    steps: u64,
    auxiliary_calls: u64,
    /// Why an auxiliary call was refused. Alone, that does not stop a run.
    auxiliary_refusal: Option<Stop>,
    holds_given: u64,
    under_way: HashMap<u64, HeldCall>,
    /// The most that one call to each model has used.
    largest: HashMap<Option<String>, Amount>,
    stop: Option<Stop>,
    /// The dollars that are left of a cap which the run shares with others.
    pub shared_room: Option<f64>,
}

impl Amount {
    fn plus(self, other: Self) -> Self {
        Self {
            dollars: rounded(self.dollars + other.dollars),
            tokens: self.tokens.saturating_add(other.tokens),
        }
    }

    fn max(self, other: Self) -> Self {
        Self { dollars: self.dollars.max(other.dollars), tokens: self.tokens.max(other.tokens) }
    }
}

impl Budget {
    pub fn new(caps: Caps) -> Self {
        Self { caps, ..Self::default() }
    }

    /// What has stopped the run. From then on every call is refused.
    pub fn stop(&self) -> Option<&Stop> {
        self.stop.as_ref()
    }

    /// Stops the run at `cap`, unless it has been stopped already. Returns the stop that holds.
    pub fn stop_at(&mut self, cap: Cap, cause: StopCause) -> Stop {
        self.stop.get_or_insert(Stop { cap, cause }).clone()
    }

    /// `elapsed` is the time since the run began.
    pub fn admit(&mut self, call: &Application<'_>, elapsed: Duration) -> Admission {
        if let Some(stop) = &self.stop {
            return Admission::Refused(stop.clone());
        }
        if let Some(dollars) = self.caps.dollars
            && call.most_dollars.is_none()
        {
            return Admission::Refused(self.stop_at(Cap::Dollars(dollars), unpriced(call.model)));
        }
        let is_excess = call.kind == CallKind::Auxiliary
            && self.auxiliary_calls >= FREE_CALLS_PER_STEP * (self.steps + 1);
        let is_step = is_excess || matches!(call.kind, CallKind::Step | CallKind::Subagent);
        let out_of_steps = self.caps.steps.filter(|most| is_step && self.steps >= *most);
        let reached = (out_of_steps.map(Cap::Steps))
            .or(self.cap_reached_by(self.used))
            .or(self.time_passed(elapsed));
        match reached {
            Some(cap) if call.kind == CallKind::Auxiliary => {
                let refusal =
                    self.auxiliary_refusal.insert(Stop { cap, cause: StopCause::Reached });
                return Admission::Refused(refusal.clone());
            }
            Some(cap) => return Admission::Refused(self.stop_at(cap, StopCause::Reached)),
            None if self.must_wait(call) => return Admission::Wait,
            None => {}
        }
        self.steps += u64::from(is_step);
        self.auxiliary_calls += u64::from(call.kind == CallKind::Auxiliary);
        self.holds_given += 1;
        let most = Amount { dollars: call.most_dollars.unwrap_or(0.0), tokens: call.most_tokens };
        let held = HeldCall { model: call.model.map(Into::into), kind: call.kind, most };
        self.under_way.insert(self.holds_given, held);
        Admission::Granted(Hold(self.holds_given))
    }

    /// Stops the run if an auxiliary call has been refused. Call it once the agent has failed over that.
    pub fn stop_if_refused(&mut self) {
        self.stop = self.stop.take().or(self.auxiliary_refusal.take());
    }

    /// Decides on a call whose tokens runpen cannot count. It counts as a step.
    pub fn admit_unread(&mut self, elapsed: Duration) -> Result<(), Stop> {
        if let Some(cap) = self.caps.dollars.map(Cap::Dollars).or(self.caps.tokens.map(Cap::Tokens))
        {
            self.stop_at(cap, StopCause::Unreadable);
        } else if let Some(cap) = self
            .caps
            .steps
            .filter(|most| self.steps >= *most)
            .map(Cap::Steps)
            .or(self.time_passed(elapsed))
        {
            self.stop_at(cap, StopCause::Reached);
        }
        self.steps += 1;
        self.stop.clone().map_or(Ok(()), Err)
    }

    /// Ends a call that has used `tokens`. `dollars` is `None` if it has turned out to have no price.
    pub fn settle(&mut self, hold: Hold, tokens: u64, dollars: Option<f64>, has_failed: bool) {
        let Some(HeldCall { model, kind, .. }) = self.under_way.remove(&hold.0) else { return };
        if has_failed && kind == CallKind::Subagent {
            self.steps -= 1;
        }
        if let Some(most) = self.caps.dollars
            && dollars.is_none()
        {
            self.stop_at(Cap::Dollars(most), unpriced(model.as_deref()));
        }
        let amount = Amount { dollars: dollars.unwrap_or(0.0), tokens };
        self.used = self.used.plus(amount);
        if tokens > 0 {
            let largest = self.largest.entry(model).or_default();
            *largest = largest.max(amount);
        }
    }

    fn cap_reached_by(&self, amount: Amount) -> Option<Cap> {
        let dollars = self.caps.dollars.filter(|most| amount.dollars >= *most).map(Cap::Dollars);
        dollars.or(self.caps.tokens.filter(|most| amount.tokens >= *most).map(Cap::Tokens))
    }

    fn time_passed(&self, elapsed: Duration) -> Option<Cap> {
        self.caps.time.filter(|most| elapsed >= *most).map(Cap::Time)
    }

    fn must_wait(&self, call: &Application<'_>) -> bool {
        if self.caps.dollars.is_none() && self.caps.tokens.is_none() {
            return false;
        }
        let mut at_worst = self.used;
        for held in self.under_way.values() {
            let largest = self.largest.get(&held.model);
            if largest.is_none()
                && held.model.as_deref() == call.model
                && call.waited < FIRST_CALL_WAIT
            {
                return true;
            }
            at_worst = at_worst.plus(held.most.max(largest.copied().unwrap_or_default()));
        }
        let held_dollars = at_worst.dollars - self.used.dollars;
        self.cap_reached_by(at_worst).is_some()
            || self.shared_room.is_some_and(|room| held_dollars >= room)
    }
}

fn unpriced(model: Option<&str>) -> StopCause {
    model.map_or(StopCause::Unreadable, |model| StopCause::NoPrice(model.into()))
}

#[test]
fn a_call_waits_while_those_under_way_could_use_up_a_shared_cap() {
    let mut budget = Budget::new(Caps { dollars: Some(100.0), ..Caps::default() });
    let call = Application {
        model: Some("a/b"),
        kind: CallKind::Subagent,
        most_tokens: 1,
        most_dollars: Some(1.0),
        waited: FIRST_CALL_WAIT,
    };
    budget.shared_room = Some(1.5);
    let admissions = [(); 3].map(|()| budget.admit(&call, Duration::ZERO) == Admission::Wait);
    assert_eq!(admissions, [false, false, true]);
}
