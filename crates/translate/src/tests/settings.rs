//! Tests that a request fits the provider and the model that it goes to, and names what it loses.

use runpen_dialect::Dialect;
use runpen_dialect::Dialect::{Chat, Gemini, Messages, Responses};
use runpen_scripted::{own_refusal, refusal};
use serde_json::{Value, json};

use super::{translate, translator};
use crate::{
    Outgoing, ProviderQuirks, Refusals, Retries, SettingsBy, Translator, fit_to_new_model,
};

/// `target` is a host, a space and a model.
fn sent(from: Dialect, body: &Value, to: Dialect, target: &str) -> Outgoing {
    let (host, model) = target.split_once(' ').unwrap();
    let translator = Translator::new(to, ProviderQuirks::of("", host, model), model, None);
    let outgoing = translate(&translator, from, body).outgoing;
    assert_eq!(refusal(to, &outgoing.body).or(own_refusal(host, to, &outgoing.body)), None);
    outgoing
}

/// A request of Messages that ends in a tool's result and a prompt.
fn tool_loop() -> Value {
    let result = json!({"type": "tool_result", "tool_use_id": "toolu_01"});
    json!({
        "tools": [{"name": "t", "input_schema": {}}],
        "messages": [
            {"role": "user", "content": "hi"},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "toolu_01", "name": "t"}]},
            {"role": "user", "content": [result, {"type": "text", "text": "more"}]},
        ],
        "max_tokens": 30_000,
    })
}

#[test]
fn the_effort_is_read_from_every_dialect() {
    let gemini = |config: Value| json!({"generationConfig": {"thinkingConfig": config}});
    for (from, body, expected) in [
        (Messages, json!({"thinking": {"type": "adaptive"}}), json!("high")),
        (
            Messages,
            json!({"thinking": {"type": "enabled", "budget_tokens": 31_999}}),
            json!("xhigh"),
        ),
        (
            Messages,
            json!({"thinking": {"type": "disabled"}, "output_config": {"effort": "low"}}),
            json!("none"),
        ),
        (Messages, json!({"model": "claude-opus-5-5"}), json!("medium")),
        (Messages, json!({"model": "claude-haiku-4-5-20251001"}), Value::Null),
        (Chat, json!({"reasoning_effort": "low"}), json!("low")),
        (Chat, json!({"enable_thinking": false}), json!("none")),
        (Responses, json!({"reasoning": {"effort": "ultra"}}), json!("xhigh")),
        (Gemini, gemini(json!({"thinkingLevel": "HIGH"})), json!("high")),
        (Gemini, gemini(json!({"thinking_budget": -1})), json!("medium")),
        (Gemini, gemini(json!({"thinkingBudget": 0})), json!("none")),
    ] {
        assert_eq!(
            sent(from, &body, Responses, " gpt-5.4").body["reasoning"]["effort"],
            expected,
            "{body}"
        );
    }
}

#[test]
fn the_effort_is_written_as_the_model_takes_it_and_a_change_is_named() {
    let body = json!({"reasoning": {"effort": "xhigh"}});
    let lowered = Some("the effort `xhigh` (it became `high`)");
    let dropped = Some("the effort `xhigh`");
    let gemini = "/generationConfig/thinkingConfig";
    for (to, target, pointer, expected, lost) in [
        (Messages, " claude-opus-5-5", "/output_config/effort", json!("xhigh"), None),
        (Messages, " claude-opus-4-7", "/thinking", json!({"type": "adaptive"}), None),
        (Messages, " claude-opus-4-5", "/thinking/budget_tokens", json!(32_000), None),
        (Messages, " claude-3-5-haiku-20241022", "/thinking", Value::Null, dropped),
        (Responses, " gpt-5.1", "/reasoning/effort", json!("high"), lowered),
        (Responses, " gpt-4.1", "/reasoning", Value::Null, dropped),
        (Gemini, " gemini-3.1-pro-preview", gemini, json!({"thinkingLevel": "HIGH"}), lowered),
        (Gemini, " gemini-2.5-flash", gemini, json!({"thinkingBudget": 16_000}), lowered),
        (Chat, "openrouter.ai openai/gpt-5.5", "/reasoning/effort", json!("xhigh"), None),
        (Chat, "api.moonshot.ai kimi-k2.6", "/thinking/type", json!("enabled"), dropped),
        (Chat, "llm.example new-model", "/reasoning_effort", json!("high"), lowered),
    ] {
        let outgoing = sent(Responses, &body, to, target);
        assert_eq!(outgoing.body.pointer(pointer).unwrap_or_default(), &expected, "{target}");
        assert_eq!(Vec::from_iter(&outgoing.lost), Vec::from_iter(lost), "{target}");
    }
}

#[test]
fn each_provider_gets_a_request_by_its_own_rules() {
    let mut forced = tool_loop();
    forced["tool_choice"] = json!({"type": "any"});
    forced["thinking"] = json!({"type": "adaptive"});
    let plain = sent(Messages, &forced, Chat, " gpt-5.5").body;
    for (host, model) in [
        ("api.deepseek.com", "any"),
        ("api.moonshot.ai", "any"),
        ("api.mistral.ai", "any"),
        ("mine.openai.azure.com", "gpt-5.5"),
    ] {
        assert!(own_refusal(host, Chat, &plain).is_some(), "{host}");
        sent(Messages, &forced, Chat, &format!("{host} {model}"));
    }
    assert!(
        sent(Messages, &forced, Messages, " claude-opus-5-5")
            .lost
            .contains("the forced choice of a tool")
    );
    assert_eq!(
        sent(Messages, &forced, Messages, " claude-haiku-4-5").body["tool_choice"]["type"],
        "any"
    );

    // A model's rules follow it to an unknown gateway, but not to a provider with rules of its own.
    let reasoning_at = |target| {
        sent(Messages, &forced, Chat, target).body["messages"][1]["reasoning_content"].clone()
    };
    assert_eq!(reasoning_at("llm.example kimi-k3"), "");
    assert_eq!(reasoning_at("api.groq.com kimi-k3"), Value::Null);
}

#[test]
fn the_old_models_settings_are_fitted_to_a_new_one_of_the_same_provider() {
    let clearing = json!({"edits": [{"type": "clear_thinking_20251015"}]});
    for (dialect, new_model, body, expected) in [
        (
            Messages,
            "claude-opus-4-5",
            json!({"max_tokens": 128_000, "thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": "low"}}),
            json!({"max_tokens": 64_000, "thinking": {"type": "enabled", "display": "summarized", "budget_tokens": 4000}}),
        ),
        (
            Messages,
            "claude-opus-5-5",
            json!({"thinking": {"type": "enabled", "budget_tokens": 16_000}, "top_k": 4}),
            json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}}),
        ),
        (
            Messages,
            "claude-haiku-4-5",
            json!({"max_tokens": 99, "thinking": {"type": "adaptive"}, "context_management": clearing}),
            json!({"max_tokens": 99, "thinking": {"type": "disabled"}, "context_management": {"edits": []}}),
        ),
        (
            Responses,
            "gpt-4.1",
            json!({"reasoning": {"effort": "medium"}, "text": {"verbosity": "low"}, "include": ["reasoning.encrypted_content"]}),
            json!({"include": []}),
        ),
        (Responses, "gpt-5.5", json!({"temperature": 0}), json!({})),
        (Chat, "new-model", json!({"reasoning_effort": "max"}), json!({"reasoning_effort": "max"})),
        (
            Gemini,
            "gemini-2.5-pro",
            json!({"request": {"generationConfig": {"thinkingConfig": {"includeThoughts": true, "thinkingLevel": "LOW"}}}}),
            json!({"request": {"generationConfig": {"thinkingConfig": {"includeThoughts": true, "thinkingBudget": 4000}}}}),
        ),
    ] {
        let mut outgoing = Outgoing::new(dialect, body);
        fit_to_new_model(&mut outgoing, ProviderQuirks::of("", "", ""), "old", new_model);
        assert_eq!(outgoing.body, expected, "{new_model}");
    }
}

#[test]
fn a_provider_that_is_not_in_the_table_teaches_its_rules_by_refusing() {
    for (host, to, model) in [
        ("api.deepseek.com", Chat, "m"),
        ("api.mistral.ai", Chat, "m"),
        ("api.openai.com", Chat, "gpt-5.5"),
        ("", Responses, "gpt-4.1"),
        ("", Messages, "claude-opus-5-5"),
    ] {
        let mut body = tool_loop();
        body["thinking"] = json!({"type": "adaptive"});
        let unfitted = || {
            let mut outgoing = translate(&translator(to), Messages, &body).outgoing;
            outgoing.body["model"] = model.into();
            outgoing
        };
        let mut outgoing = unfitted();
        let mut retries = Retries::default();
        let first_reason = own_refusal(host, to, &outgoing.body).unwrap();
        assert!(!retries.adjust(&mut outgoing, SettingsBy::Agent, 400, first_reason.as_bytes()));
        while let Some(reason) = own_refusal(host, to, &outgoing.body) {
            assert!(
                retries.adjust(&mut outgoing, SettingsBy::Runpen, 400, reason.as_bytes()),
                "{reason}"
            );
        }
        let refusals = Refusals::default();
        refusals.learn(retries);
        let mut next = unfitted();
        refusals.apply(&mut next, SettingsBy::Runpen);
        assert_eq!((next.body, next.lost), (outgoing.body, outgoing.lost));
    }
}

#[test]
fn a_refusal_changes_only_what_it_names() {
    let body = json!({"max_tokens": 32_000, "stream_options": {}, "reasoning_effort": "low"});
    for (error, expected) in [
        ("max_tokens must be in [1, 8192] (req 7f123456)", Some(("max_tokens", json!(8192)))),
        ("Unknown field stream_options", Some(("stream_options", Value::Null))),
        ("qwen does not support thinking", Some(("reasoning_effort", Value::Null))),
        ("input and max_tokens exceed context limit: 20000 + 32000", None),
        ("Invalid image", None),
    ] {
        let mut outgoing = Outgoing::new(Chat, body.clone());
        Retries::default().adjust(&mut outgoing, SettingsBy::Runpen, 400, error.as_bytes());
        let keys = body.as_object().unwrap().keys();
        let changed = keys.filter(|key| outgoing.body[key] != body[key]);
        let changed = Vec::from_iter(changed.map(|key| (key.as_str(), outgoing.body[key].clone())));
        assert_eq!(changed, Vec::from_iter(expected), "{error}");
        assert_eq!(outgoing.lost.len(), changed.len());
    }
}

#[test]
fn every_field_that_is_not_translated_is_named() {
    for (from, body, named) in [
        (Responses, json!({"conversation": "c"}), "`conversation`"),
        (Responses, json!({"text": {"verbosity": "low"}}), "`verbosity`"),
        (Responses, json!({"tool_choice": {"type": "allowed_tools"}}), "`allowed_tools`"),
        (Gemini, json!({"cachedContent": "c"}), "`cachedContent`"),
        (Gemini, json!({"generationConfig": {"topK": 1, "candidateCount": 1}}), "`topK`"),
        (Messages, json!({"mcp_servers": [{}], "metadata": {}}), "`mcp_servers`"),
        (Messages, json!({"a_new_field": 1}), "`a_new_field`"),
        (Chat, json!({"n": 2, "stream": true}), "`n`"),
    ] {
        let lost = Vec::from_iter(sent(from, &body, Chat, " m").lost);
        assert!(lost.len() == 1 && lost[0].contains(named), "{lost:?}");
    }
}

#[test]
fn json_mode_and_the_choice_of_tools_are_carried_over() {
    let body = json!({
        "tools": [{"function": {"name": "t"}}],
        "tool_choice": "any",
        "parallel_tool_calls": false,
        "response_format": {"type": "json_object"},
    });
    for (to, pointer, expected) in [
        (Responses, "/text/format/type", json!("json_object")),
        (Responses, "/tool_choice", json!("required")),
        (Gemini, "/generationConfig/responseMimeType", json!("application/json")),
        (Messages, "/tool_choice", json!({"type": "any", "disable_parallel_tool_use": true})),
        (Messages, "/system/0/text", json!("Answer with nothing but JSON, and no code fence.")),
    ] {
        assert_eq!(sent(Chat, &body, to, " m").body.pointer(pointer), Some(&expected));
    }
}
