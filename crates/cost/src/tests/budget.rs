//! Which calls a cap lets through.

use std::time::Duration;

use crate::CallKind::{Auxiliary, Retry, Step, Subagent};
use crate::{Admission, Application, Budget, CallKind, Cap, Caps, Hold, Stop, StopCause};

/// A call that may cost up to 30 cents.
fn call(kind: CallKind) -> Application<'static> {
    Application {
        model: Some("acme/m"),
        kind,
        most_tokens: 300,
        most_dollars: Some(0.3),
        waited: Duration::ZERO,
    }
}

fn ask(budget: &mut Budget, kind: CallKind) -> Admission {
    budget.admit(&call(kind), Duration::ZERO)
}

#[track_caller]
fn granted(admission: Admission) -> Hold {
    let Admission::Granted(hold) = admission else { panic!("{admission:?}") };
    hold
}

/// Makes a whole call, which costs 10 cents.
#[track_caller]
fn spend(budget: &mut Budget, kind: CallKind) {
    let hold = granted(ask(budget, kind));
    budget.settle(hold, 100, Some(0.1), false);
}

fn reached(cap: Cap) -> Admission {
    Admission::Refused(Stop { cap, cause: StopCause::Reached })
}

fn one_dollar() -> Budget {
    Budget::new(Caps { dollars: Some(1.0), ..Caps::default() })
}

#[test]
fn each_cap_lets_ten_calls_through_and_then_none() {
    for caps in [
        Caps { dollars: Some(1.0), ..Caps::default() },
        Caps { dollars: Some(0.95), ..Caps::default() },
        Caps { tokens: Some(1000), ..Caps::default() },
        Caps { steps: Some(10), ..Caps::default() },
    ] {
        let mut budget = Budget::new(caps);
        for kind in [Step, Subagent].repeat(5) {
            spend(&mut budget, kind);
        }
        assert_eq!(budget.stop(), None);
        for kind in [Subagent, Step, Retry, Auxiliary] {
            assert_eq!(ask(&mut budget, kind), reached(caps.iter().next().unwrap()), "{kind:?}");
        }
    }
}

#[test]
fn retries_and_titles_are_no_steps() {
    let mut budget = Budget::new(Caps { steps: Some(2), ..Caps::default() });
    let failing = granted(ask(&mut budget, Subagent));
    budget.settle(failing, 0, Some(0.0), true);
    for kind in [Subagent, Step, Retry, Auxiliary] {
        spend(&mut budget, kind);
    }
    assert_eq!(ask(&mut budget, Step), reached(Cap::Steps(2)));
}

#[test]
fn a_title_that_is_refused_does_not_stop_the_run() {
    let time = Duration::from_secs(90);
    let mut budget = Budget::new(Caps { time: Some(time), ..Caps::default() });
    granted(budget.admit(&call(Step), time - Duration::from_millis(1)));
    assert_eq!(budget.admit(&call(Auxiliary), time), reached(Cap::Time(time)));
    assert_eq!(budget.stop(), None);
    assert_eq!(budget.admit(&call(Step), time), reached(Cap::Time(time)));
    assert_eq!(budget.stop().unwrap().cap.to_string(), "--max-time 1m30s");
}

#[test]
fn calls_go_side_by_side_while_all_of_them_fit() {
    let mut budget = one_dollar();
    spend(&mut budget, Step);
    let mut holds = Vec::from_iter((0..3).map(|_| granted(ask(&mut budget, Subagent))));
    assert_eq!(ask(&mut budget, Subagent), Admission::Wait);
    budget.settle(holds.remove(0), 100, Some(0.1), false);
    holds.push(granted(ask(&mut budget, Subagent)));
    for hold in holds {
        assert_eq!(ask(&mut budget, Subagent), Admission::Wait);
        budget.settle(hold, 300, Some(0.3), false);
    }
    assert_eq!(ask(&mut budget, Subagent), reached(Cap::Dollars(1.0)));
}

#[test]
fn a_call_is_expected_to_cost_as_much_as_the_costliest_before_it() {
    let mut budget = one_dollar();
    let first = granted(ask(&mut budget, Step));
    assert_eq!(ask(&mut budget, Step), Admission::Wait);
    budget.settle(first, 600, Some(0.6), false);
    granted(ask(&mut budget, Step));
    assert_eq!(ask(&mut budget, Step), Admission::Wait);
}

#[test]
fn a_slow_first_call_holds_nothing_up_for_long_and_with_no_cap_not_at_all() {
    let mut budget = one_dollar();
    granted(ask(&mut budget, Step));
    granted(
        budget.admit(&Application { waited: Duration::from_secs(5), ..call(Step) }, Duration::ZERO),
    );
    let mut uncapped = Budget::default();
    for _ in 0..3 {
        granted(uncapped.admit(&Application { most_dollars: None, ..call(Step) }, Duration::MAX));
    }
    assert_eq!(uncapped.admit_unread(Duration::MAX), Ok(()));
}

#[test]
fn what_has_no_price_stops_a_run_with_a_cap_on_cost() {
    let no_price = Stop { cap: Cap::Dollars(1.0), cause: StopCause::NoPrice("acme/m".into()) };
    let mut budget = one_dollar();
    spend(&mut budget, Step);
    budget.admit(&Application { most_dollars: None, ..call(Auxiliary) }, Duration::ZERO);
    assert_eq!(ask(&mut budget, Step), Admission::Refused(no_price.clone()));

    let mut budget = one_dollar();
    let hold = granted(ask(&mut budget, Step));
    budget.settle(hold, 100, None, false);
    assert_eq!(budget.stop(), Some(&no_price));

    assert_eq!(one_dollar().admit_unread(Duration::ZERO).unwrap_err().cause, StopCause::Unreadable);
}

#[test]
fn no_kind_of_call_gets_around_a_cap_on_steps() {
    let two_steps = || Budget::new(Caps { steps: Some(2), ..Caps::default() });
    let mut budget = two_steps();
    let calls =
        (0..100).take_while(|_| matches!(ask(&mut budget, Auxiliary), Admission::Granted(_)));
    assert_eq!(calls.count(), 15);
    assert_eq!(budget.stop(), None);
    budget.stop_if_refused();
    assert_eq!(budget.stop().unwrap().cap, Cap::Steps(2));

    let mut budget = two_steps();
    assert_eq!([(); 3].map(|()| budget.admit_unread(Duration::ZERO).is_ok()), [true, true, false]);
}
