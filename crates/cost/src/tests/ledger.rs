//! Which calls cost something, how they add up, and the words for that.

use runpen_dialect::{Answer, Dialect};
use runpen_store::{Ending, Summary};

use super::{ANTHROPIC, OPENAI, WHOLE, call, enter, micros, usage};
use crate::misses::extra_cost;
use crate::{Call, Cost, Grouping, Ledger, estimate_input_tokens, totals};

/// The events of an answer of 400 bytes, with these counts.
fn stream(dialect: Dialect, counts: [u64; 4]) -> Vec<String> {
    let answer = Answer { text: "word".repeat(100), usage: usage(counts), ..Answer::default() };
    dialect.write_stream(&answer, "1", "m")
}

fn add(ledger: &mut Ledger, call: &Call, counts: [u64; 4]) {
    enter(ledger, call, WHOLE, &stream(call.dialect, counts).concat()).unwrap();
}

fn summary_of(ledger: &Ledger) -> Summary {
    Summary { spending: Some(ledger.spending().clone()), ..Summary::default() }
}

#[test]
fn a_call_that_fails_is_free_and_one_with_no_counts_is_estimated() {
    let error = r#"{"type": "error", "error": {"message": "Overloaded"}}"#;
    let start = stream(Dialect::Messages, [5000, 0, 0, 1])[..3].concat();
    let uncounted = stream(Dialect::Messages, [0; 4]).concat();
    for (status, ending, body, expected) in [
        (Some(529), Ending::Complete, error, None),
        (Some(200), Ending::Complete, error, None),
        (None, Ending::Unreachable("no route".into()), "", None),
        (None, Ending::ClientLeft, "", Some([1000, 0, 0, 0])),
        (Some(200), Ending::ClientLeft, &start, Some([5000, 0, 0, 100])),
        (Some(200), Ending::Broken("reset".into()), &start, Some([5000, 0, 0, 100])),
        (Some(200), Ending::Complete, &start, Some([5000, 0, 0, 100])),
        (Some(200), Ending::Complete, &uncounted, Some([1000, 0, 0, 100])),
    ] {
        let call = call(ANTHROPIC, "claude-opus-5-5");
        let charge = enter(&mut Ledger::default(), &call, (status, ending), body);
        let counted = charge.map(|charge| (charge.usage, charge.is_estimate));
        assert_eq!(counted, expected.map(|counts| (usage(counts), true)), "{status:?} {body}");
    }
}

#[test]
fn an_estimate_takes_the_cache_to_have_the_prompt_before() {
    let mut ledger = Ledger::default();
    let call = call(OPENAI, "gpt-5.5");
    add(&mut ledger, &call, [100, 800, 0, 5]);
    let charge = enter(&mut ledger, &call, (None, Ending::ClientLeft), "").unwrap();
    assert_eq!(charge.usage, usage([100, 900, 0, 0]));
}

#[test]
fn a_provider_that_counts_is_believed() {
    let mut ledger = Ledger::default();
    let claude = call(ANTHROPIC, "claude-opus-5-5");
    add(&mut ledger, &claude, [100, 0, 0, 5]);
    assert_eq!(enter(&mut ledger, &claude, WHOLE, &stream(claude.dialect, [0; 4]).concat()), None);

    let with_no_stop = r#"data: {"choices": [{"delta": {"content": "a long answer"}}], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}"#;
    let chat = call("https://api.openai.com/v1/chat/completions", "gpt-5.5");
    let charge = enter(&mut ledger, &chat, WHOLE, &format!("{with_no_stop}\n\n")).unwrap();
    assert_eq!((charge.usage, charge.is_estimate), (usage([9, 0, 0, 2]), false));
}

#[test]
fn an_image_is_not_estimated_by_its_length() {
    let tokens = |text: &str| estimate_input_tokens(format!("\"{text}\"").as_bytes());
    assert_eq!(tokens(&"QUJD".repeat(100_000)), 1024);
    assert_eq!(tokens(&"abc ".repeat(100_000)), 100_000);
}

#[test]
fn a_cost_says_what_is_uncertain_about_it() {
    let words = |ledger: &Ledger| {
        let cost = Cost::of_run(&summary_of(ledger));
        (cost.dollars(), cost.to_string(), cost.cell())
    };
    let expect = |dollars, text: &str, cell: &str| (dollars, text.to_owned(), cell.to_owned());
    let mut ledger = Ledger::default();
    assert_eq!(words(&ledger), expect(Some(0.0), "$0.00", "$0.00"));
    let mut haiku = call(ANTHROPIC, "claude-haiku-4-5");
    add(&mut ledger, &haiku, [1, 0, 0, 0]);
    assert_eq!(words(&ledger), expect(Some(0.000001), "$0.0001", "$0.0001"));
    haiku.note_header("anthropic-beta", b"claude-code-20250219, oauth-2025-04-20");
    add(&mut ledger, &haiku, [149_999, 0, 0, 0]);
    assert_eq!(words(&ledger), expect(Some(0.15), "$0.15 at API prices", "$0.15*"));
    enter(&mut ledger, &haiku, (None, Ending::ClientLeft), "");
    assert_eq!(words(&ledger), expect(Some(0.151), "about $0.15 at API prices", "~$0.15*"));
    add(&mut ledger, &call(ANTHROPIC, "unheard-of"), [1, 0, 0, 0]);
    assert_eq!(words(&ledger), expect(None, "at least $0.15 at API prices", ">$0.15*"));

    let mut ledger = Ledger::default();
    ledger.add_unread(0);
    assert_eq!(words(&ledger), expect(None, "cost unknown", "unknown"));
    assert_eq!(Cost::of_run(&Summary::default()).dollars(), None);
}

#[test]
fn runs_add_up_by_the_day_of_each_call() {
    let on = |day: &str, model| Call {
        at_us: micros(&format!("{day}T11:00Z")),
        ..call(ANTHROPIC, model)
    };
    let [mut first, mut second] = [Ledger::default(), Ledger::default()];
    add(&mut first, &on("2026-11-02", "claude-haiku-4-5"), [100_000, 0, 0, 0]);
    add(&mut first, &on("2026-11-02", "claude-haiku-4-5"), [200_000, 0, 0, 0]);
    add(&mut first, &on("2026-11-03", "claude-opus-5-5"), [100_000, 0, 0, 0]);
    add(&mut second, &on("2026-11-03", "claude-opus-5-5"), [200_000, 0, 0, 0]);
    assert_eq!(first.spending().expenses.len(), 2);
    let runs = [first, second, Ledger::default()].map(|ledger| summary_of(&ledger));
    let rows = |grouping| {
        let (sum, rows) = totals(&runs, grouping);
        assert_eq!((sum.runs, sum.calls, sum.cost.dollars()), (2, 4, Some(1.5)));
        Vec::from_iter(rows.iter().map(|row| (row.runs, row.calls, row.cost.known)))
    };
    assert_eq!(rows(Grouping::Day), [(1, 2, 0.3), (2, 2, 1.2)]);
    assert_eq!(rows(Grouping::Model), [(2, 2, 1.2), (1, 2, 0.3)]);
    assert_eq!(rows(Grouping::Agent), [(2, 4, 1.5)]);
}

#[test]
fn a_miss_is_what_the_cache_had_and_was_not_read() {
    for (url, first, second, expected) in [
        (ANTHROPIC, [10, 0, 50_000, 1], [10, 50_000, 9_000, 1], 0),
        (ANTHROPIC, [10, 0, 50_000, 1], [10, 8_000, 51_000, 1], 42_000),
        (ANTHROPIC, [50_000, 0, 0, 1], [59_000, 0, 0, 1], 0),
        (OPENAI, [50_000, 0, 0, 1], [9_128, 49_872, 0, 1], 0),
        (OPENAI, [50_000, 0, 0, 1], [59_000, 0, 0, 1], 50_000),
    ] {
        let mut ledger = Ledger::default();
        add(&mut ledger, &call(url, "m"), first);
        add(&mut ledger, &call(url, "m"), second);
        assert_eq!(ledger.spending().expenses[0].largest_miss, expected, "{url} {second:?}");
    }
}

#[test]
fn a_miss_costs_the_write_less_the_read() {
    let reply = stream(Dialect::Messages, [10, 8_000, 51_000, 1]).concat();
    let charge = enter(&mut Ledger::default(), &call(ANTHROPIC, "claude-opus-5-5"), WHOLE, &reply);
    // 42k × ($5 − $0.20)
    assert_eq!(extra_cost(&charge.unwrap(), 42_000), Some(0.2016));
}
