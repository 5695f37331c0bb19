//! A binary search for the first of some states in which a check fails.

use runpen_store::Exit;

/// How a check came out in one state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trial {
    Passed,
    Failed,
    /// The check says that the state cannot be tested.
    Skipped,
}

impl Trial {
    /// Reads a status as `git bisect run` does. `None` for one that ends the search.
    pub fn of(exit: Exit) -> Option<Self> {
        match exit.code() {
            0 => Some(Self::Passed),
            125 => Some(Self::Skipped),
            1..=127 => Some(Self::Failed),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The check passes in one state, and fails in a later one. All between them were skipped.
    Breaks { last_good: usize, first_bad: usize },
    /// It fails in this state, which is the first that can be tested.
    FailsAtStart(usize),
    /// It passes in this state, which is the last that can be tested.
    PassesAtEnd(usize),
    /// Every state was skipped.
    Untestable,
}

/// It tries both ends first, so `n` changes take at most 2 + log2(`n`) tries, unless some are skipped.
pub struct Search {
    trials: Vec<Option<Trial>>,
}

impl Search {
    pub fn new(states: usize) -> Self {
        Self { trials: vec![None; states] }
    }

    pub fn record(&mut self, state: usize, trial: Trial) {
        self.trials[state] = Some(trial);
    }

    pub fn trial(&self, state: usize) -> Option<Trial> {
        self.trials[state]
    }

    pub fn tries(&self) -> usize {
        self.trials.iter().flatten().count()
    }

    /// The state to try next. `None` once the verdict is known.
    pub fn next_state(&self) -> Option<usize> {
        let last = self.trials.len().checked_sub(1)?;
        if let Some(end) = [0, last].into_iter().find(|end| self.trials[*end].is_none()) {
            return Some(end);
        }
        // The middle of the longest stretch keeps away from skipped states, whose neighbours are
        // probably no better.
        let open = self.open_states();
        let longest = open.chunk_by(|a, b| a + 1 == *b).max_by_key(|stretch| stretch.len())?;
        Some(longest[longest.len() / 2])
    }

    /// How many tries are left at most, if no more states are skipped.
    pub fn tries_left(&self) -> usize {
        let last = self.trials.len().saturating_sub(1);
        let (ends, inner): (Vec<usize>, Vec<usize>) =
            self.open_states().into_iter().partition(|state| [0, last].contains(state));
        let has_untried_end = self.trials.last() == Some(&None);
        ends.len().max(has_untried_end.into())
            + (inner.len() + 1).next_power_of_two().ilog2() as usize
    }

    pub fn verdict(&self) -> Verdict {
        let last = self.trials.len().saturating_sub(1);
        if self.trials.last() == Some(&Some(Trial::Passed)) {
            return Verdict::PassesAtEnd(last);
        }
        match self.bounds() {
            (Some(last_good), Some(first_bad)) => Verdict::Breaks { last_good, first_bad },
            (None, Some(first_bad)) => Verdict::FailsAtStart(first_bad),
            (Some(last_good), None) => Verdict::PassesAtEnd(last_good),
            (None, None) => Verdict::Untestable,
        }
    }

    /// The last state that passed before the first that failed, and that one.
    fn bounds(&self) -> (Option<usize>, Option<usize>) {
        let first_bad = self.trials.iter().position(|trial| *trial == Some(Trial::Failed));
        let before = &self.trials[..first_bad.unwrap_or(self.trials.len())];
        (before.iter().rposition(|trial| *trial == Some(Trial::Passed)), first_bad)
    }

    /// The untried states between the bounds.
    fn open_states(&self) -> Vec<usize> {
        let (last_good, first_bad) = self.bounds();
        let between = last_good.unwrap_or(0)..first_bad.unwrap_or(self.trials.len());
        between.filter(|state| self.trials[*state].is_none()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In `states`, `+` passes, `-` fails and `?` is skipped. Returns the number of tries.
    #[track_caller]
    fn check(states: &str, expected: Verdict) -> usize {
        let mut search = Search::new(states.len());
        let promised = search.tries_left();
        while let Some(state) = search.next_state() {
            assert_eq!(search.trial(state), None);
            let trial = match states.as_bytes()[state] {
                b'+' => Trial::Passed,
                b'-' => Trial::Failed,
                _ => Trial::Skipped,
            };
            search.record(state, trial);
        }
        assert_eq!(search.verdict(), expected, "{states}");
        assert!(states.contains('?') || search.tries() <= promised, "{states}");
        search.tries()
    }

    #[test]
    fn a_break_at_any_of_60_changes_takes_at_most_8_tries() {
        for first_bad in 1..=60 {
            let states = "+".repeat(first_bad) + &"-".repeat(61 - first_bad);
            assert!(check(&states, Verdict::Breaks { last_good: first_bad - 1, first_bad }) <= 8);
        }
    }

    #[test]
    fn the_ends_can_settle_it() {
        assert_eq!(check("--+--", Verdict::FailsAtStart(0)), 2);
        assert_eq!(check("++-++", Verdict::PassesAtEnd(4)), 2);
        assert_eq!(check("---++", Verdict::PassesAtEnd(4)), 2);
        assert_eq!(check("+", Verdict::PassesAtEnd(0)), 1);
        assert_eq!(check("-", Verdict::FailsAtStart(0)), 1);
    }

    #[test]
    fn skipped_states_are_stepped_around() {
        check("++??+---", Verdict::Breaks { last_good: 4, first_bad: 5 });
        check("++???--", Verdict::Breaks { last_good: 1, first_bad: 5 });
        check("???++-??", Verdict::Breaks { last_good: 4, first_bad: 5 });
        check("??---", Verdict::FailsAtStart(2));
        check("+++??", Verdict::PassesAtEnd(2));
        check("???", Verdict::Untestable);
    }

    #[test]
    fn statuses_mean_what_they_do_to_git() {
        let trials = [0, 1, 125, 127, 128, 255].map(|code| Trial::of(Exit::Code(code)));
        let [passed, failed, skipped] = [Trial::Passed, Trial::Failed, Trial::Skipped].map(Some);
        assert_eq!(trials, [passed, failed, skipped, failed, None, None]);
        assert_eq!(Trial::of(Exit::Signal(9)), None);
    }
}
