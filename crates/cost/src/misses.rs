//! Finds the calls that paid again for tokens which the provider's cache should have had.

use runpen_agents::AUXILIARY_THREAD;
use runpen_dialect::{Role, Usage};
use runpen_host::Machine;
use runpen_matching::continued_answer;
use runpen_store::Summary;
use runpen_timeline::{Timeline, runs};
use serde::Serialize;
use serde_json::Value;

use crate::ledger::{Charge, left_in_cache, missed_tokens};
use crate::price::rounded;
use crate::pricing::Pricing;
use crate::prompt_change::PromptChange;
use crate::stored_runs::{ChargedExchange, charges_of};

/// Scripts rely on the keys of its JSON.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CacheMiss {
    pub run: String,
    /// On a sub-agent's thread, the step that the main thread was at.
    pub step: u32,
    pub exchange: u32,
    /// The exchange whose prompt the cache should have had.
    pub previous_exchange: u32,
    /// How many tokens were paid for again.
    pub tokens: u64,
    /// In dollars, how much more the call cost for that.
    pub cost: f64,
    /// `None` if the prompt only grew.
    pub change: Option<PromptChange>,
    /// The time between the two requests, after which a cache may have expired.
    pub pause_ms: u64,
}

/// The `limit` costliest misses of `runs` from `since_us` on, the costliest first. Each summary must
/// have its spending, by which the logs of most runs need not be read.
pub fn costliest_misses(
    machine: &Machine,
    runs: &[Summary],
    mut pricing_of: impl FnMut(&Summary) -> Pricing,
    since_us: u64,
    limit: usize,
) -> Vec<CacheMiss> {
    let mut suspects: Vec<_> = runs.iter().map(|run| (most_lost_in(run), run)).collect();
    suspects.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    let mut misses = Vec::<CacheMiss>::new();
    for (most_lost, summary) in suspects {
        let to_beat = misses.get(limit.saturating_sub(1)).map_or(0.0, |miss| miss.cost);
        if most_lost <= to_beat {
            break;
        }
        let Ok(run) = runs::open(machine, &summary.id) else { continue };
        let charged = charges_of(&run, &pricing_of(summary));
        misses.extend(misses_in(&run, charged, since_us));
        misses.sort_by(|a, b| b.cost.total_cmp(&a.cost));
        misses.truncate(limit);
    }
    misses
}

/// The most that one miss of this run can have cost, if the tokens that were not read from the cache
/// had made its whole bill.
fn most_lost_in(run: &Summary) -> f64 {
    let expenses = run.spending.iter().flat_map(|spending| &spending.expenses);
    let bounds = expenses.filter_map(|expense| {
        let uncached = expense.usage.input.saturating_add(expense.usage.cache_write).max(1);
        Some(expense.dollars? * expense.largest_miss as f64 / uncached as f64)
    });
    bounds.fold(0.0, f64::max)
}

fn misses_in(
    run: &Timeline,
    mut charged: Vec<ChargedExchange<'_>>,
    since_us: u64,
) -> Vec<CacheMiss> {
    // Only the provider's own counts can show a miss.
    charged.retain(|counted| {
        counted.call.thread != AUXILIARY_THREAD && counted.exchange.answer.usage.total_input() > 0
    });
    let recent = (0..charged.len()).filter(|index| charged[*index].call.at_us >= since_us);
    recent.filter_map(|index| miss_of(run, &charged[index], &charged[..index])).collect()
}

fn miss_of(
    run: &Timeline,
    this: &ChargedExchange<'_>,
    earlier: &[ChargedExchange<'_>],
) -> Option<CacheMiss> {
    let missed_of = |previous: &ChargedExchange<'_>| {
        missed_tokens(
            left_in_cache(previous.call.dialect, previous.charge.usage),
            this.charge.usage,
        )
    };
    let mut on_thread = earlier.iter().rev().filter(|other| other.call.thread == this.call.thread);
    // This spares reading the request of nearly every exchange.
    if !on_thread.clone().any(|other| missed_of(other) > 0) {
        return None;
    }
    let request = request_of(run, this)?;
    let conversation = this.exchange.request.dialect.read_request(&request);
    let last_turn = conversation.answers().last();
    // Sub-agents share one thread, so the call before this one is found by what the model said in it.
    let is_continued = |other: &&ChargedExchange<'_>| {
        let answer = &other.exchange.answer;
        last_turn.is_some_and(|turn| match (turn.calls.first(), answer.calls.first()) {
            (Some(repeated), Some(made)) => repeated.id == made.id && repeated.name == made.name,
            _ => !answer.text.is_empty() && turn.texts.concat() == answer.text,
        })
    };
    let is_main = this.exchange.request.step.is_some();
    let previous =
        on_thread.clone().find(is_continued).or_else(|| on_thread.next().filter(|_| is_main))?;
    let tokens = missed_of(previous);
    let cost = Some(extra_cost(&this.charge, tokens)?).filter(|cost| *cost > 0.0)?;

    let earlier_request = request_of(run, previous)?;
    let opening = |body: &Value| {
        let messages = this.exchange.request.dialect.read_request(body).messages;
        messages.into_iter().find(|message| message.role == Role::User)
    };
    // A new conversation has nothing to find in the cache.
    let has_history = last_turn.is_some() || continued_answer(&request).is_some();
    if !has_history && opening(&request) != opening(&earlier_request) {
        return None;
    }
    // Some dialects name the model only in the path.
    let new_model = (previous.call.model != this.call.model).then(|| PromptChange {
        place: "model".into(),
        before: previous.call.model.clone(),
        after: this.call.model.clone(),
    });
    Some(CacheMiss {
        run: run.id().into(),
        step: this.exchange.during_step,
        exchange: this.exchange.request.exchange,
        previous_exchange: previous.exchange.request.exchange,
        tokens,
        cost,
        change: new_model.or_else(|| PromptChange::between(earlier_request, request)),
        pause_ms: this.call.at_us.saturating_sub(previous.call.at_us) / 1000,
    })
}

fn request_of(run: &Timeline, charged: &ChargedExchange<'_>) -> Option<Value> {
    serde_json::from_slice(&run.record.body(charged.exchange.request.body).ok()?).ok()
}

/// How much less the call would have cost if it had read `missed` more tokens from the cache.
pub fn extra_cost(charge: &Charge, missed: u64) -> Option<f64> {
    let usage = charge.usage;
    let rewritten = missed.min(usage.cache_write);
    let with_hit = Usage {
        input: usage.input.saturating_sub(missed - rewritten),
        cache_write: usage.cache_write - rewritten,
        cache_read: usage.cache_read.saturating_add(missed),
        output: usage.output,
    };
    let hour_cache_write = charge.hour_cache_write.saturating_sub(rewritten);
    Some(rounded(charge.dollars()? - charge.price?.cost_of(with_hit, hour_cache_write)))
}
