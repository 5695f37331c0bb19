//! A sum of expenses, with what is uncertain about it, in words and in JSON.

use std::collections::BTreeSet;
use std::fmt;

use runpen_store::{Expense, Summary};
use serde::{Deserialize, Serialize};

use crate::price::rounded;

/// What some calls cost together. Scripts rely on the keys of its JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// In dollars, for the calls that have a price.
    pub known: f64,
    /// The models with no price, each as `PROVIDER/NAME`.
    pub unpriced: BTreeSet<String>,
    /// Whether there are calls that runpen cannot read, or that name no model.
    #[serde(rename = "unread")]
    pub has_unread_calls: bool,
    /// Whether a part of `known` rests on an estimate.
    #[serde(rename = "estimated")]
    pub is_estimate: bool,
    /// Whether a subscription paid for any of the calls, which then count at the API's prices.
    #[serde(rename = "subscription")]
    pub is_subscription: bool,
}

impl Cost {
    /// The cost that a run's summary has. With no spending there, it is unknown.
    pub fn of_run(summary: &Summary) -> Self {
        let Some(spending) = &summary.spending else {
            return Self { has_unread_calls: true, ..Self::default() };
        };
        let mut cost = Self::default();
        for expense in &spending.expenses {
            cost.add(Self::of_expense(expense));
        }
        cost
    }

    pub fn of_expense(expense: &Expense) -> Self {
        let unpriced = expense.model.iter().filter(|_| expense.dollars.is_none());
        Self {
            known: expense.dollars.unwrap_or(0.0),
            unpriced: unpriced.map(|model| format!("{}/{model}", expense.provider)).collect(),
            has_unread_calls: expense.model.is_none(),
            is_estimate: expense.is_estimate,
            is_subscription: expense.is_subscription,
        }
    }

    pub fn add(&mut self, other: Self) {
        self.known = rounded(self.known + other.known);
        self.unpriced.extend(other.unpriced);
        self.has_unread_calls |= other.has_unread_calls;
        self.is_estimate |= other.is_estimate;
        self.is_subscription |= other.is_subscription;
    }

    /// `None` unless every call has a price.
    pub fn dollars(&self) -> Option<f64> {
        (self.unpriced.is_empty() && !self.has_unread_calls).then_some(self.known)
    }

    /// Whether there is no amount to show, not even a part.
    fn is_unknown(&self) -> bool {
        self.dollars().is_none() && self.known == 0.0
    }

    /// The cost for a table: `$1.23`, with `~` for an estimate, `>` for a part, and `*` for API prices.
    pub fn cell(&self) -> String {
        let before = match self.dollars() {
            _ if self.is_unknown() => return "unknown".into(),
            None => ">",
            Some(_) if self.is_estimate => "~",
            Some(_) => "",
        };
        let after = if self.is_subscription { "*" } else { "" };
        format!("{before}{}{after}", dollars_text(self.known))
    }

    /// Explains the marks in the cells of these `costs`. `None` if they have none.
    pub fn legend(costs: impl Iterator<Item = Self>) -> Option<String> {
        let cells: String = costs.map(|cost| cost.cell()).collect();
        let meanings = [
            "* at API prices, though a subscription paid",
            "~ in part an estimate",
            "> without the calls that have no price",
        ];
        let used: Vec<_> =
            meanings.into_iter().filter(|meaning| cells.contains(&meaning[..1])).collect();
        (!used.is_empty()).then(|| used.join("; "))
    }
}

impl fmt::Display for Cost {
    /// Writes words such as `$1.23`, `about $1.23 at API prices` or `cost unknown`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let before = match self.dollars() {
            _ if self.is_unknown() => return f.write_str("cost unknown"),
            None => "at least ",
            Some(_) if self.is_estimate => "about ",
            Some(_) => "",
        };
        let after = if self.is_subscription { " at API prices" } else { "" };
        write!(f, "{before}{}{after}", dollars_text(self.known))
    }
}

/// An amount with its dollar sign. A small one has more digits, so that it does not look like nothing.
pub fn dollars_text(dollars: f64) -> String {
    if dollars == 0.0 || dollars >= 0.1 {
        format!("${dollars:.2}")
    } else {
        format!("${:.4}", dollars.max(0.0001))
    }
}
