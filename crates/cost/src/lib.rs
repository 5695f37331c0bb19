//! Prices, what calls and runs cost, and the caps on that.
//!
//! | to | use |
//! |---|---|
//! | show a run's cost | [`update_spending`] on its summary, and then [`Cost::of_run`] |
//! | price each exchange of a stored run | [`charges_of`] |
//! | add runs up | [`Cost::add`], or [`totals`] |
//! | count calls as they end | a [`Ledger`] |
//! | decide whether one more call may go out | a [`Budget`] |
//!
//! It knows no network, no settings file and no terminal, and never waits.

mod budget;
mod call;
mod caps;
mod catalogue;
mod cost;
mod ledger;
mod misses;
mod price;
mod pricing;
mod prompt_change;
mod providers;
mod shared_budget;
mod stored_runs;
mod table;
mod totals;

pub use budget::{Admission, Amount, Application, Budget, CallKind, Hold};
pub use call::{Call, Reply, estimate_input_tokens};
pub use caps::{Cap, Caps, Stop, StopCause, price_hint};
pub use cost::{Cost, dollars_text};
pub use ledger::{Charge, Ledger};
pub use misses::{CacheMiss, costliest_misses};
pub use price::Price;
pub use pricing::{Pricing, UserPrices};
pub use prompt_change::PromptChange;
pub use shared_budget::SharedBudget;
pub use stored_runs::{ChargedExchange, charges_of, spending_since, update_spending};
pub use table::table_date;
pub use totals::{Grouping, Total, totals};

#[cfg(test)]
mod tests;
