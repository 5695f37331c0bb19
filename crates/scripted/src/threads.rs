//! Anthropic's message threads and OpenAI's stored responses: the provider keeps a conversation, and
//! a request has only what is new.

use std::collections::HashMap;

use serde_json::{Value, json};

/// The flag by which Anthropic switches threads on for an account's Claude Code.
const FLAG: &str = "tengu_curious_tower";

#[derive(Default)]
pub struct Threads {
    /// Whether the account has the flag.
    pub is_flag_on: bool,
    /// Each thread's request so far, with its last answer, by that answer's id.
    kept: HashMap<String, Value>,
}

impl Threads {
    /// The reply to a request at `path` for the account's flags, if it is one and there is a flag.
    pub fn flags_reply(&self, path: &str) -> Option<Value> {
        let flag = json!({"value": true, "defaultValue": true, "on": true, "source": "force"});
        (self.is_flag_on && path.contains("/api/eval")).then(|| json!({"features": {FLAG: flag}}))
    }

    /// `request` with all that its thread holds. `None` if it names a thread that is not kept.
    pub fn whole_request(&self, mut request: Value) -> Option<Value> {
        if let Some(id) = request["previous_response_id"].as_str() {
            request["input"] =
                [self.kept.get(id)?, &request].into_iter().flat_map(input_of).collect();
            return Some(request);
        }
        let Some(id) = request["thread"]["previous_message_id"].as_str() else {
            return Some(request);
        };
        let kept = self.kept.get(id)?;
        let messages = [kept, &request].map(|part| part["messages"].as_array().cloned());
        request["messages"] = messages.into_iter().flatten().flatten().collect();
        for field in ["system", "tools"].into_iter().filter(|field| !kept[field].is_null()) {
            request[field] = kept[field].clone();
        }
        Some(request)
    }

    /// Keeps a whole `request` and its `answer`, if a later request may go on from them.
    pub fn keep(&mut self, mut request: Value, answer: &Value) {
        let id = answer["id"].as_str().unwrap_or_default();
        if let Some(output) = answer["output"].as_array()
            && request["store"] != false
        {
            self.kept.insert(
                id.into(),
                json!({"input": ([input_of(&request), output.clone()].concat())}),
            );
        } else if request["thread"].is_object()
            && let Some(messages) = request["messages"].as_array_mut()
        {
            messages.push(json!({"role": "assistant", "content": answer["content"]}));
            remove_cache_marks(&mut request);
            self.kept.insert(id.into(), request);
        }
    }
}

/// The items of a request of Responses.
fn input_of(request: &Value) -> Vec<Value> {
    match &request["input"] {
        Value::Array(items) => items.clone(),
        prompt => vec![json!({"role": "user", "content": prompt})],
    }
}

pub fn remove_cache_marks(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(remove_cache_marks),
        Value::Object(fields) => {
            fields.shift_remove("cache_control");
            fields.values_mut().for_each(remove_cache_marks);
        }
        _ => {}
    }
}
