//! Numbers a run's exchanges, and decides which step each request belongs to.

use std::collections::HashSet;

use runpen_store::Hash;

/// Which step a request belongs to.
#[derive(Clone, Copy)]
pub enum StepOf {
    /// None, since the request is on a side thread.
    Side,
    /// The next step, unless the request retries one that has just failed. The hash stands for the
    /// request's position in its conversation, which a retry shares.
    Next(Hash),
    /// This step, as in the recording.
    Given(u32),
}

#[derive(Default)]
pub struct StepCounter {
    exchanges: u32,
    /// The step that the main thread is at, which is 0 until its first request.
    current: u32,
    begun: HashSet<u32>,
    /// The newest request that came with [`StepOf::Next`].
    newest: Option<MainRequest>,
}

struct MainRequest {
    exchange: u32,
    position: Hash,
    has_failed: bool,
}

/// The numbers that a request has been given.
#[derive(Debug, PartialEq)]
pub struct Numbered {
    pub exchange: u32,
    /// `None` on a side thread.
    pub step: Option<u32>,
    /// The request's step, if no earlier request had it.
    pub begun_step: Option<u32>,
}

impl StepCounter {
    pub fn current(&self) -> u32 {
        self.current
    }

    pub fn exchanges(&self) -> u32 {
        self.exchanges
    }

    /// The step that a request would get, without counting the request.
    pub fn peek(&self, step_of: StepOf) -> Option<u32> {
        match step_of {
            StepOf::Side => None,
            StepOf::Given(step) => Some(step),
            StepOf::Next(position) if self.is_retry(position) => Some(self.current),
            StepOf::Next(_) => Some(self.current + 1),
        }
    }

    fn is_retry(&self, position: Hash) -> bool {
        self.newest.as_ref().is_some_and(|newest| newest.has_failed && newest.position == position)
    }

    pub fn count(&mut self, step_of: StepOf) -> Numbered {
        self.exchanges += 1;
        let exchange = self.exchanges;
        let step = self.peek(step_of);
        if let StepOf::Next(position) = step_of {
            self.newest = Some(MainRequest { exchange, position, has_failed: false });
        }
        let mut begun_step = None;
        if let Some(step) = step {
            self.current = step;
            if self.begun.insert(step) {
                begun_step = Some(step);
            }
        }
        Numbered { exchange, step, begun_step }
    }

    /// Only the main thread's newest request can be retried, so any other failure is ignored.
    pub fn mark_failed(&mut self, exchange: u32) {
        if let Some(newest) = &mut self.newest
            && newest.exchange == exchange
        {
            newest.has_failed = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(position: &str) -> StepOf {
        StepOf::Next(Hash::of(position.as_bytes()))
    }

    fn begins(exchange: u32, step: u32) -> Numbered {
        Numbered { exchange, step: Some(step), begun_step: Some(step) }
    }

    fn repeats(exchange: u32, step: u32) -> Numbered {
        Numbered { exchange, step: Some(step), begun_step: None }
    }

    #[test]
    fn only_the_main_thread_makes_steps() {
        let mut steps = StepCounter::default();
        assert_eq!(steps.count(next("a")), begins(1, 1));
        assert_eq!(
            steps.count(StepOf::Side),
            Numbered { exchange: 2, step: None, begun_step: None }
        );
        assert_eq!(steps.peek(next("b")), Some(2));
        assert_eq!(steps.current(), 1);
        assert_eq!(steps.count(next("b")), begins(3, 2));
    }

    #[test]
    fn a_retry_keeps_the_step_of_the_request_that_failed() {
        let mut steps = StepCounter::default();
        steps.count(next("a"));
        steps.count(StepOf::Side);
        steps.mark_failed(1);
        assert_eq!(steps.count(next("a")), repeats(3, 1));
        steps.mark_failed(3);
        assert_eq!(steps.count(next("a")), repeats(4, 1));
    }

    #[test]
    fn a_request_is_no_retry_unless_the_newest_failed_at_the_same_position() {
        let mut steps = StepCounter::default();
        steps.count(next("a"));
        assert_eq!(steps.count(next("a")), begins(2, 2));
        steps.mark_failed(1);
        assert_eq!(steps.count(next("a")), begins(3, 3));
        steps.mark_failed(3);
        assert_eq!(steps.count(next("b")), begins(4, 4));
    }

    #[test]
    fn a_replay_that_goes_live_counts_on_from_the_recorded_step() {
        let mut steps = StepCounter::default();
        assert_eq!(steps.count(StepOf::Given(7)), begins(1, 7));
        assert_eq!(steps.count(StepOf::Given(7)), repeats(2, 7));
        assert_eq!(steps.count(next("a")), begins(3, 8));
    }
}
