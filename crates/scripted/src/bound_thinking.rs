//! Anthropic's newer models take a thinking block back only after the very system prompt, tools and
//! messages that led to it.

use std::hash::{DefaultHasher, Hash, Hasher};

use runpen_dialect::Dialect;
use serde_json::Value;

use crate::threads::remove_cache_marks;
use crate::validation::signature;

const BINDING_MODELS: [&str; 5] = ["opus-5-5", "sonnet-5-5", "haiku-5-5", "fable-5-1", "fable-5-2"];
const BETA: &str = "thinking-binding-controls-2026-08-01";
/// Starts a system block that changes with each request, and is no part of the conversation.
const BILLING_HEADER: &str = "x-anthropic-billing-header:";

/// What the provider does about a request's thinking blocks.
#[derive(Debug, PartialEq)]
pub enum Binding {
    Holds,
    /// Some block is bound to another conversation, and the request allows dropping it.
    Dropped,
    Refused(&'static str),
}

fn binds(request: &Value) -> bool {
    let model = request["model"].as_str().unwrap_or_default();
    BINDING_MODELS.iter().any(|name| model.contains(name))
}

/// The signature for the thinking in the answer to `request`, if its model binds thinking.
pub fn bound_signature(request: &Value) -> Option<String> {
    binds(request).then(|| signature_after(request, usize::MAX))
}

/// `betas` is the request's `anthropic-beta` header.
pub fn check_binding(request: &Value, betas: &str) -> Binding {
    let setting = &request["thinking"]["block_binding"];
    if setting.is_object() && !betas.contains(BETA) {
        return Binding::Refused("thinking.adaptive.block_binding: Extra inputs are not permitted");
    }
    let unbound = signature(Dialect::Messages);
    let messages = request["messages"].as_array().into_iter().flatten();
    let is_broken = messages.enumerate().any(|(index, message)| {
        let blocks = message["content"].as_array().into_iter().flatten();
        let mut signatures = blocks.filter_map(|block| block["signature"].as_str());
        signatures.any(|signed| signed != unbound && signed != signature_after(request, index))
    });
    if !binds(request) || !is_broken {
        Binding::Holds
    } else if setting["prefix_mismatch_behavior"] == "drop_block" {
        Binding::Dropped
    } else {
        Binding::Refused(
            "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
        )
    }
}

/// The signature of thinking that follows the first `count` messages of `request`.
fn signature_after(request: &Value, count: usize) -> String {
    let mut request = request.clone();
    remove_cache_marks(&mut request);
    let mut hasher = DefaultHasher::new();
    request["system"].as_str().hash(&mut hasher);
    for block in ["system", "tools"].iter().filter_map(|key| request[key].as_array()).flatten() {
        let is_billing =
            block["text"].as_str().is_some_and(|text| text.starts_with(BILLING_HEADER));
        if !is_billing && block["defer_loading"] != true {
            block.to_string().hash(&mut hasher);
        }
    }
    for message in Dialect::Messages.read_request(&request).messages.iter().take(count) {
        format!("{message:?}").hash(&mut hasher);
    }
    format!("{}{:016x}", signature(Dialect::Messages), hasher.finish())
}

/// Says in the text of a reply that a thinking block was dropped.
pub fn report_dropped_thinking(reply: &str) -> String {
    let report = r#""input_transformations":[{"type":"thinking_dropped"}],"stop_sequence""#;
    reply.replacen(r#""stop_sequence""#, report, 1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_block_holds_only_after_what_led_to_it() {
        let task = json!({"role": "user", "content": "task"});
        let mut request = json!({"model": "claude-opus-5-5", "system": "S", "messages": [task]});
        let block = json!({"type": "thinking", "signature": bound_signature(&request)});
        request["messages"] = json!([task, {"role": "assistant", "content": [block]}, task]);
        assert_eq!(check_binding(&request, ""), Binding::Holds);
        for pointer in ["/system", "/messages/0/content"] {
            let mut changed = request.clone();
            *changed.pointer_mut(pointer).unwrap() = json!("changed");
            assert!(matches!(check_binding(&changed, BETA), Binding::Refused(_)));
            changed["thinking"] =
                json!({"block_binding": {"prefix_mismatch_behavior": "drop_block"}});
            assert_eq!(check_binding(&changed, BETA), Binding::Dropped);
            assert!(matches!(check_binding(&changed, ""), Binding::Refused(_)));
        }
    }
}
