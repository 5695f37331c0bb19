//! Adds up the spending of many runs, by day, project, model or agent.

use std::collections::BTreeMap;

use runpen_dialect::Usage;
use runpen_store::{Expense, Summary};

use crate::cost::Cost;
use crate::ledger::local_day;

/// The name of the row for calls that name no model, and for runs that cannot be read.
const UNKNOWN_MODEL: &str = "(unknown)";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grouping {
    Day,
    Project,
    Model,
    Agent,
}

/// What some runs have spent together.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Total {
    /// The day, project, model or agent. It is empty for the sum of all.
    pub name: String,
    pub runs: u32,
    pub calls: u64,
    pub usage: Usage,
    pub cost: Cost,
}

impl Total {
    /// Adds the expenses of one run.
    fn add_run<'a>(&mut self, expenses: impl IntoIterator<Item = &'a Expense>) {
        self.runs += 1;
        for expense in expenses {
            self.calls += u64::from(expense.calls);
            self.usage = [self.usage, expense.usage].into_iter().sum();
            self.cost.add(Cost::of_expense(expense));
        }
    }
}

/// The sum of all `runs`, and its rows. Days are in their order, and otherwise the costliest row is
/// first. A run that has called no model is in neither.
pub fn totals(runs: &[Summary], grouping: Grouping) -> (Total, Vec<Total>) {
    let mut sum = Total::default();
    let mut by_name = BTreeMap::<String, Total>::new();
    for run in runs {
        let unread = [Expense { first_call_us: run.started_us, ..Expense::default() }];
        let expenses = run.spending.as_ref().map_or(&unread[..], |spending| &spending.expenses[..]);
        let mut groups = BTreeMap::<String, Vec<&Expense>>::new();
        for expense in expenses {
            groups.entry(grouping.name(run, expense)).or_default().push(expense);
        }
        if !groups.is_empty() {
            sum.add_run(expenses);
        }
        for (name, group) in groups {
            by_name.entry(name).or_default().add_run(group);
        }
    }
    let mut rows: Vec<_> = by_name.into_iter().map(|(name, row)| Total { name, ..row }).collect();
    if grouping != Grouping::Day {
        rows.sort_by(|a, b| b.cost.known.total_cmp(&a.cost.known));
    }
    (sum, rows)
}

impl Grouping {
    fn name(self, run: &Summary, expense: &Expense) -> String {
        match self {
            Self::Day => local_day(expense.first_call_us).to_string(),
            Self::Project => run.project.lossy().into_owned(),
            Self::Model => expense.model.as_deref().unwrap_or(UNKNOWN_MODEL).into(),
            Self::Agent => run.agent.clone(),
        }
    }
}
