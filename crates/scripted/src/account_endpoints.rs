//! The endpoints besides the model's that an agent will not start without, mostly about its
//! account.

use serde_json::{Value, json};

/// The reply of the endpoint at `path`, if there is such an endpoint.
pub fn account_reply(path: &str) -> Option<Value> {
    let account = "scripted-account";
    Some(match path.rsplit(['/', ':']).next()? {
        "hello" => json!({}),
        "check" if path.ends_with("/accounts/check") => json!({
            "accounts": [{
                "id": account, "plan_type": "plus", "structure": "personal",
                "workspace_backend_origin": "https://chatgpt.com",
                "account_routing_override": "NO_CONSTRAINT",
            }],
            "account_ordering": [account], "default_account_id": account,
        }),
        "tokeninfo" => json!({"scope": "openid", "expires_in": 3600}),
        "loadCodeAssist" => json!({
            "currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "scripted-project",
        }),
        _ => return None,
    })
}
