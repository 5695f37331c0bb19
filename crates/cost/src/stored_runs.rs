//! Works out what a stored run has cost, and keeps its summary up to date.

use runpen_host::Machine;
use runpen_store::{Event, GapKind, Spending, Store, Summary};
use runpen_timeline::{Exchange, Timeline, runs};

use crate::call::{Call, Reply, estimate_input_tokens};
use crate::ledger::{Charge, Ledger};
use crate::pricing::Pricing;
use crate::table::table_date;

/// An exchange for which a provider charges.
pub struct ChargedExchange<'a> {
    pub exchange: &'a Exchange,
    pub call: Call,
    pub charge: Charge,
}

/// Gives `summary` its spending, with the prices that the user has set by now.
///
/// The run's log is read only if the summary has no spending, or lacks a price that a newer table may
/// have. The result is then stored, if the store can be written. A run that cannot be read is left as it is.
pub fn update_spending(machine: &Machine, pricing: &Pricing, summary: &mut Summary) {
    let is_outdated = summary.spending.as_ref().is_none_or(|spending| {
        spending.table_date.as_str() < table_date()
            && spending.expenses.iter().any(|expense| expense.dollars.is_none())
    });
    if is_outdated && let Ok(run) = runs::open(machine, &summary.id) {
        let spending = spending_since(&run, pricing, 0);
        // A live run of an older runpen may have ended since its log was read.
        if run.record.status != runpen_store::Status::Running
            && let Ok(store) = Store::open(&machine.store)
        {
            let _ = store.keep_spending(&summary.id, &spending);
        }
        summary.spending = Some(spending);
    }
    for expense in summary.spending.iter_mut().flat_map(|spending| &mut spending.expenses) {
        if let Some(model) = &expense.model
            && let Some(price) = pricing.user.get(&expense.provider, model)
        {
            expense.dollars = Some(price.cost_of(expense.usage, expense.hour_cache_write));
        }
    }
}

/// What `run` has spent from this time on, in microseconds since the Unix epoch, going by its log.
pub fn spending_since(run: &Timeline, pricing: &Pricing, since_us: u64) -> Spending {
    let mut ledger = Ledger::default();
    enter_exchanges(run, pricing, since_us, &mut ledger);
    for record in &run.record.records {
        let at_us = run.record.summary.started_us.saturating_add(record.at_us);
        if let Event::Gap(gap) = &record.event
            && matches!(gap.kind, GapKind::UnknownDialect | GapKind::Websocket)
            && at_us >= since_us
        {
            ledger.add_unread(at_us);
        }
    }
    ledger.spending().clone()
}

/// Each exchange of `run` that costs something, in order.
pub fn charges_of<'a>(run: &'a Timeline, pricing: &Pricing) -> Vec<ChargedExchange<'a>> {
    enter_exchanges(run, pricing, 0, &mut Ledger::default())
}

fn enter_exchanges<'a>(
    run: &'a Timeline,
    pricing: &Pricing,
    since_us: u64,
    ledger: &mut Ledger,
) -> Vec<ChargedExchange<'a>> {
    let pricing = pricing.for_run(run);
    let enter = |exchange: &'a Exchange| {
        let request = &exchange.request;
        // An answer from a recording is free.
        let response = exchange.response.as_ref().filter(|_| request.answered_by.is_none())?;
        let call = Some(call_of(run, exchange)).filter(|call| call.at_us >= since_us)?;
        let reply = Reply {
            status: response.status,
            ending: &response.ending,
            answer: &exchange.answer,
            form: exchange.form.unwrap_or_default(),
            has_stop: exchange.stop.is_some(),
            hour_cache_write: exchange.hour_cache_write,
            service_tier: exchange.service_tier.as_deref(),
        };
        let estimate = || estimate_input_tokens(&run.record.body(request.body).unwrap_or_default());
        let charge = ledger.add(&pricing, &call, &reply, estimate)?;
        Some(ChargedExchange { exchange, call, charge })
    };
    run.exchanges.iter().filter_map(enter).collect()
}

fn call_of(run: &Timeline, exchange: &Exchange) -> Call {
    let request = &exchange.request;
    let dialect = request.sent_as.unwrap_or(request.dialect);
    let mut call = Call::new(&request.url, request.model.as_deref(), dialect);
    call.thread.clone_from(&request.thread);
    call.at_us = run.record.summary.started_us.saturating_add(exchange.started_us);
    // A translated call goes out with none of the agent's own headers.
    for (name, value) in request.headers.iter().filter(|_| request.sent_as.is_none()) {
        call.note_header(name, value.bytes());
    }
    call
}
