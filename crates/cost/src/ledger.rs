//! Adds up a run's calls, as each of them ends.

use std::collections::HashMap;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use runpen_agents::AUXILIARY_THREAD;
use runpen_dialect::{Dialect, Usage};
use runpen_store::{Expense, Spending};

use crate::call::{Call, Reply, timestamp};
use crate::price::{Price, rounded};
use crate::pricing::Pricing;
use crate::table::table_date;

/// Providers cache no shorter prompt, and round what they cache.
const MIN_MISS_TOKENS: u64 = 1024;

/// What one call costs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Charge {
    pub usage: Usage,
    /// The part of the tokens written to the cache that stays there for an hour.
    pub hour_cache_write: u64,
    /// `None` if the model has no price.
    pub price: Option<Price>,
    /// Whether a part of the tokens, or the price of the call's service tier, had to be estimated.
    pub is_estimate: bool,
}

impl Charge {
    pub fn dollars(&self) -> Option<f64> {
        Some(self.price?.cost_of(self.usage, self.hour_cache_write))
    }

    /// The tokens in and out, cached ones included.
    pub fn tokens(&self) -> u64 {
        self.usage.total_input().saturating_add(self.usage.output)
    }
}

pub struct Ledger {
    spending: Spending,
    threads: HashMap<String, Thread>,
}

/// What the providers have counted on one of the agent's threads.
#[derive(Default)]
struct Thread {
    newest: Usage,
    /// The most tokens that a call has left in the cache.
    most_cached: u64,
}

impl Default for Ledger {
    fn default() -> Self {
        let spending = Spending { table_date: table_date().into(), expenses: Vec::new() };
        Self { spending, threads: HashMap::new() }
    }
}

impl Ledger {
    pub fn spending(&self) -> &Spending {
        &self.spending
    }

    /// Enters a call, and returns `None` if it costs nothing. `estimate_input` is asked only if the
    /// reply does not say how many tokens the request had.
    pub fn add(
        &mut self,
        pricing: &Pricing,
        call: &Call,
        reply: &Reply<'_>,
        estimate_input: impl FnOnce() -> u64,
    ) -> Option<Charge> {
        if !reply.is_billed() {
            return None;
        }
        let thread = self.threads.entry(call.thread.clone()).or_default();
        let stated = reply.answer.usage;
        let mut usage = stated;
        let mut missed = 0;
        // Anthropic states no tokens for a tool call that its code execution makes, and charges none.
        let is_free = call.dialect == Dialect::Messages
            && reply.has_stop
            && stated == Usage::default()
            && thread.newest.total_input() > 0;
        if is_free {
            return None;
        } else if stated.total_input() == 0 {
            usage = thread.split_like_newest(estimate_input(), stated.output);
        } else if call.thread != AUXILIARY_THREAD {
            missed = missed_tokens(thread.most_cached, stated);
            thread.most_cached = thread.most_cached.max(left_in_cache(call.dialect, stated));
            thread.newest = stated;
        }
        // In the other dialects, a count comes only at the end.
        let has_running_count = matches!(call.dialect, Dialect::Messages | Dialect::Gemini);
        if has_running_count && reply.is_cut_short() || stated == Usage::default() {
            usage.output = usage.output.max(reply.estimate_output_tokens());
        }
        let quote = pricing.quote(call, reply.service_tier, usage.total_input());
        let charge = Charge {
            usage,
            hour_cache_write: reply.hour_cache_write.min(usage.cache_write),
            price: quote.as_ref().map(|quote| quote.price),
            is_estimate: usage != stated || quote.is_some_and(|quote| quote.is_estimate),
        };
        self.enter(Expense {
            first_call_us: call.at_us,
            provider: pricing.provider_at(&call.url).into(),
            model: call.model.clone(),
            is_subscription: call.is_subscription,
            calls: 1,
            usage,
            hour_cache_write: charge.hour_cache_write,
            dollars: charge.dollars(),
            is_estimate: charge.is_estimate,
            largest_miss: missed,
        });
        Some(charge)
    }

    /// Enters a call that runpen cannot read, which makes the run's cost unknown.
    pub fn add_unread(&mut self, at_us: u64) {
        self.enter(Expense { first_call_us: at_us, calls: 1, ..Expense::default() });
    }

    fn enter(&mut self, new: Expense) {
        let is_alike = |old: &&mut Expense| {
            old.provider == new.provider
                && old.model == new.model
                && old.is_subscription == new.is_subscription
                && old.dollars.is_some() == new.dollars.is_some()
                && local_day(old.first_call_us) == local_day(new.first_call_us)
        };
        let Some(old) = self.spending.expenses.iter_mut().rfind(is_alike) else {
            return self.spending.expenses.push(new);
        };
        old.calls = old.calls.saturating_add(new.calls);
        old.usage = [old.usage, new.usage].into_iter().sum();
        old.hour_cache_write = old.hour_cache_write.saturating_add(new.hour_cache_write);
        old.dollars = old.dollars.zip(new.dollars).map(|(old, new)| rounded(old + new));
        old.is_estimate |= new.is_estimate;
        old.largest_miss = old.largest_miss.max(new.largest_miss);
    }
}

impl Thread {
    /// The counts for a request of which only the size is known. If the thread's newest call used the
    /// cache, this one is taken to have found that call's prompt there.
    fn split_like_newest(&self, input: u64, output: u64) -> Usage {
        let uses_cache = self.newest.total_input() > self.newest.input;
        let cache_read = if uses_cache { self.newest.total_input().min(input) } else { 0 };
        Usage { input: input - cache_read, output, cache_read, cache_write: 0 }
    }
}

/// How many tokens of a call the next one may find in the cache. Some APIs cache only what they are
/// asked to, and the others all that they get.
pub fn left_in_cache(dialect: Dialect, usage: Usage) -> u64 {
    match dialect {
        Dialect::Messages | Dialect::Converse => usage.cache_read.saturating_add(usage.cache_write),
        Dialect::Chat | Dialect::Responses | Dialect::Gemini => usage.total_input(),
    }
}

/// How many of the `cached` tokens a call with this `usage` did not read from the cache. It is 0 for a
/// small part of them.
pub fn missed_tokens(cached: u64, usage: Usage) -> u64 {
    let expected = cached.min(usage.total_input());
    let missed = expected.saturating_sub(usage.cache_read);
    if missed >= MIN_MISS_TOKENS.max(expected / 10) { missed } else { 0 }
}

/// The day in the user's time zone.
pub fn local_day(micros: u64) -> Date {
    TimeZone::system().to_datetime(timestamp(micros)).date()
}
