//! Where a price comes from, and bills that were worked out from the providers' own rates.

use serde_json::{Value, json};

use super::{ANTHROPIC, OPENAI, WHOLE, call, enter, micros};
use crate::table::{Row, TABLE};
use crate::{Call, Ledger, Price, Pricing, UserPrices, table_date};

const GEMINI: &str = "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent";
const BEDROCK: &str = "https://bedrock-runtime.us-east-1.amazonaws.com/model/m/invoke";
const GATEWAY: &str = "http://localhost:4000/v1/messages";

#[track_caller]
fn check_bill(url: &str, model: &str, reply: Value, expected: f64) {
    let charge = enter(&mut Ledger::default(), &call(url, model), WHOLE, &reply.to_string());
    let charge = charge.unwrap();
    assert_eq!((charge.dollars(), charge.is_estimate), (Some(expected), false));
}

/// The rates are those of platform.claude.com/docs/en/about-claude/pricing.
#[test]
fn bills_from_anthropic() {
    let mut reply = json!({"type": "message", "stop_reason": "end_turn", "usage": {
        "input_tokens": 2_000,
        "cache_read_input_tokens": 100_000,
        "cache_creation_input_tokens": 30_000,
        "cache_creation": {"ephemeral_5m_input_tokens": 20_000, "ephemeral_1h_input_tokens": 10_000},
        "output_tokens": 4_000,
    }});
    // 2k × $4 + 100k × $0.20 + 20k × $5 + 10k × $8 + 4k × $20 = 0.008 + 0.02 + 0.1 + 0.08 + 0.08
    check_bill(ANTHROPIC, "claude-opus-5-5", reply.clone(), 0.288);
    // 2k × $3 + 100k × $0.30 + 20k × $3.75 + 10k × $6 + 4k × $15 = 0.006 + 0.03 + 0.075 + 0.06 + 0.06
    check_bill(ANTHROPIC, "claude-sonnet-4-5-20250929", reply.clone(), 0.231);
    // 2k × $1 + 100k × $0.10 + 20k × $1.25 + 10k × $2 + 4k × $5 = 0.002 + 0.01 + 0.025 + 0.02 + 0.02
    check_bill(ANTHROPIC, "claude-haiku-4-5", reply.clone(), 0.077);
    // Fast mode doubles each rate of this model.
    reply["usage"]["speed"] = json!("fast");
    check_bill(ANTHROPIC, "claude-opus-5-5", reply, 0.576);
}

/// GPT-5.5 costs $5, $0.50 if cached, and $30. Above 272k tokens, input is doubled and output is half as
/// much again. Priority processing costs $12.50, $1.25 and $75.
#[test]
fn bills_from_openai() {
    let reply = |input: u64, tier: &str| {
        json!({"object": "response", "status": "completed", "output": [], "service_tier": tier, "usage": {
            "input_tokens": input,
            "input_tokens_details": {"cached_tokens": 200_000},
            "output_tokens": 10_000,
            "output_tokens_details": {"reasoning_tokens": 8_000},
        }})
    };
    // 72k × $5 + 200k × $0.50 + 10k × $30 = 0.36 + 0.1 + 0.3
    check_bill(OPENAI, "gpt-5.5", reply(272_000, "default"), 0.76);
    // 72,001 × $10 + 200k × $1 + 10k × $45 = 0.72001 + 0.2 + 0.45
    check_bill(OPENAI, "gpt-5.5", reply(272_001, "default"), 1.37001);
    // 72k × $12.50 + 200k × $1.25 + 10k × $75 = 0.9 + 0.25 + 0.75
    check_bill(OPENAI, "gpt-5.5", reply(272_000, "priority"), 1.9);

    let unlisted_tier = reply(272_000, "warp").to_string();
    let charge = enter(&mut Ledger::default(), &call(OPENAI, "gpt-5.5"), WHOLE, &unlisted_tier);
    assert_eq!(
        charge.map(|charge| (charge.dollars(), charge.is_estimate)),
        Some((Some(0.76), true))
    );
}

/// Gemini 2.5 Pro costs $1.25, $0.125 if cached, and $10; above 200k tokens $2.50, $0.25 and $15.
#[test]
fn bills_from_google() {
    let reply = |prompt: u64| {
        json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": {
            "promptTokenCount": prompt,
            "cachedContentTokenCount": 80_000,
            "candidatesTokenCount": 1_000,
            "thoughtsTokenCount": 3_000,
        }})
    };
    // 120k × $1.25 + 80k × $0.125 + 4k × $10 = 0.15 + 0.01 + 0.04
    check_bill(GEMINI, "gemini-2.5-pro", reply(200_000), 0.2);
    // 220k × $2.50 + 80k × $0.25 + 4k × $15 = 0.55 + 0.02 + 0.06
    check_bill(GEMINI, "gemini-2.5-pro", reply(300_000), 0.63);
}

fn input_rate(pricing: &Pricing, call: &Call) -> Option<f64> {
    pricing.price_of(call, 1).map(|price| price.input)
}

#[test]
fn a_model_is_found_under_its_other_names_and_an_unknown_one_has_no_price() {
    let vertex = "https://us-east5-aiplatform.googleapis.com/v1/m:rawPredict";
    let profile = "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-4-6-v1";
    for (url, model, expected) in [
        (ANTHROPIC, "Claude-Opus-5-5[1m]", Some(4.0)),
        (vertex, "claude-sonnet-4-5@20250929", Some(3.0)),
        (BEDROCK, "global.anthropic.claude-sonnet-4-5-20250929-v1:0", Some(3.0)),
        (BEDROCK, "us.anthropic.claude-sonnet-4-5-20250929-v1:0", Some(3.3)),
        (BEDROCK, profile, Some(5.5)),
        (BEDROCK, "us.deepseek.r1-v1:0", Some(1.35)),
        (GEMINI, "gemini-3.1-pro-preview-customtools", Some(2.0)),
        ("https://corp.openai.azure.com/openai/v1/responses", "gpt-5.5", Some(5.0)),
        ("https://chatgpt.com/backend-api/codex/responses", "gpt-5.5", Some(5.0)),
        ("https://openrouter.ai/api/v1/chat/completions", "anthropic/claude-haiku-4.5", Some(1.0)),
        (GATEWAY, "anthropic/claude-haiku-4-5", Some(1.0)),
        (GATEWAY, "gpt-oss-120b", None),
        (GATEWAY, "qwen3", None),
        (ANTHROPIC, "claude-opus-4-99", None),
        (OPENAI, "gpt-5.5-of-tomorrow", None),
        (ANTHROPIC, "", None),
        (ANTHROPIC, "éééééééééééé@", None),
    ] {
        assert_eq!(input_rate(&Pricing::default(), &call(url, model)), expected, "{model}");
    }
}

#[test]
fn a_call_has_the_price_of_its_day_and_hour() {
    let deepseek = "https://api.deepseek.com/chat/completions";
    for (url, model, time, expected) in [
        (GEMINI, "gemini-2.5-pro", "2026-11-30T23:59Z", 1.25),
        (GEMINI, "gemini-2.5-pro", "2026-12-01T00:00Z", 0.75),
        (deepseek, "deepseek-v4-pro", "2026-11-02T03:59Z", 1.32),
        (deepseek, "deepseek-v4-pro", "2026-11-02T04:00Z", 0.66),
    ] {
        let call = Call { at_us: micros(time), ..call(url, model) };
        assert_eq!(input_rate(&Pricing::default(), &call), Some(expected), "{model} {time}");
    }
}

#[test]
fn the_table_has_a_date_and_its_licence_and_each_row_can_be_read() {
    assert!(table_date().parse::<jiff::civil::Date>().is_ok() && TABLE.contains("MIT License"));
    let rows: Vec<_> = TABLE.lines().filter(|line| !line.starts_with('#')).collect();
    assert!(rows.len() > 1000);
    for row in rows {
        assert!(Row::parse(row.splitn(3, '\t').last().unwrap()).is_some(), "{row}");
    }
}

fn price(input: f64) -> Price {
    Price { input, output: 10.0, cache_read: None, cache_write: None, cache_write_1h: None }
}

fn with_catalogue(pricing: &Pricing, agent: &str, url: &str, catalogue: &Value) -> Pricing {
    let mut pricing = pricing.for_agent(agent, None);
    pricing.learn(url, catalogue.to_string().as_bytes());
    pricing
}

#[test]
fn the_settings_come_first_and_then_the_agents_own_catalogue() {
    let listed = |input: f64| json!({"cost": {"input": input, "output": 4.0}});
    let catalogue = json!({
        "anthropic": {"models": {"claude-opus-5-5": listed(7.0), "new": listed(8.0), "a": listed(9.0), "odd": listed(-1.0)}},
        "github-copilot": {"models": {"gpt-5.5": listed(0.0)}},
        "acme": {"api": "https://acme.example/v1", "models": {"free": listed(0.0)}},
    });
    let mut pricing = Pricing::default();
    pricing.user = UserPrices {
        prices: [("anthropic/a", 1.0), ("a", 2.0), ("mine/b", 3.0)]
            .map(|(name, input)| (name.into(), price(input)))
            .into(),
        provider_urls: [("mine".into(), "http://localhost:4000".into())].into(),
    };
    let source = "https://models.dev/api.json";
    for (agent, source, url, model, expected) in [
        ("opencode", source, ANTHROPIC, "a", Some(1.0)),
        ("opencode", source, OPENAI, "a", Some(2.0)),
        ("opencode", source, GATEWAY, "b", Some(3.0)),
        ("opencode", source, "http://localhost:40001/v1/messages", "b", None),
        ("opencode", source, ANTHROPIC, "claude-opus-5-5", Some(7.0)),
        ("opencode", source, ANTHROPIC, "odd", None),
        ("opencode", source, "https://acme.example/v1/messages", "free", Some(0.0)),
        ("opencode", source, "https://api.githubcopilot.com/responses", "gpt-5.5", Some(5.0)),
        ("opencode", "https://other.example/api.json", ANTHROPIC, "claude-opus-5-5", Some(4.0)),
        ("claude", source, ANTHROPIC, "claude-opus-5-5", Some(4.0)),
        ("claude", source, ANTHROPIC, "new", Some(8.0)),
    ] {
        let pricing = with_catalogue(&pricing, agent, source, &catalogue);
        assert_eq!(input_rate(&pricing, &call(url, model)), expected, "{agent} {url} {model}");
    }
}

#[test]
fn a_long_request_has_the_catalogues_price_for_its_tier() {
    let tier = |input, size| json!({"input": input, "tier": {"type": "context", "size": size}});
    let catalogue = json!({"anthropic": {"models": {
        "new": {"cost": {"input": 1.0, "output": 9.0, "tiers": [tier(3.0, 500), tier(2.0, 100)]}},
        "old": {"cost": {"input": 1.0, "output": 9.0, "context_over_200k": {"input": 2.0}}},
    }}});
    let source = "https://models.opencode.ai/api.json";
    let pricing = with_catalogue(&Pricing::default(), "opencode", source, &catalogue);
    for (model, tokens, expected) in [
        ("new", 100, 1.0),
        ("new", 101, 2.0),
        ("new", 501, 3.0),
        ("old", 200_000, 1.0),
        ("old", 200_001, 2.0),
    ] {
        let price = pricing.price_of(&call(ANTHROPIC, model), tokens).unwrap();
        assert_eq!((price.input, price.output), (expected, 9.0), "{model} {tokens}");
    }
}

#[test]
fn cached_tokens_with_no_price_cost_as_much_as_input_and_for_an_hour_twice_that() {
    let usage = super::usage([1_000_000, 1_000_000, 3_000_000, 1_000_000]);
    assert_eq!(price(2.0).cost_of(usage, 1_000_000), 2.0 + 2.0 + 2.0 * 2.0 + 4.0 + 10.0);
    assert_eq!(price(2.0).cost_of(usage, u64::MAX), 2.0 + 2.0 + 3.0 * 4.0 + 10.0);
}
