//! One step of a trajectory, and its JSON.

use std::collections::HashSet;

use runpen_agents::is_agents_note;
use runpen_dialect::{Answer, Message, Role, ToolCall, ToolResult, Usage};
use serde_json::{Value, json};

/// What a trajectory needs of one request to a model, besides the request's history.
#[derive(Default)]
pub struct ModelCall {
    /// The number of the exchange in the record.
    pub exchange: u32,
    /// The run's step, which is `None` on a side thread.
    pub run_step: Option<u32>,
    pub thread: String,
    pub model: Option<String>,
    pub asked_at: Option<String>,
    pub answered_at: Option<String>,
    pub answer: Answer,
    /// Why there is no answer, or only a part of one.
    pub failure: Option<String>,
    /// `None` if the model has no price.
    pub dollars: Option<f64>,
    pub reply_id: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Source {
    #[default]
    System,
    User,
    Agent,
}

/// A tool call, with what came of it.
pub struct Action {
    pub call: ToolCall,
    pub result: Option<ToolResult>,
    /// The ids of the trajectories of the sub-agents that the call started.
    pub subagents: Vec<String>,
}

#[derive(Default)]
pub struct Step<'a> {
    pub source: Source,
    pub message: String,
    pub timestamp: Option<&'a str>,
    pub actions: Vec<Action>,
    /// The request that the step answers, or whose failure it reports.
    pub model_call: Option<&'a ModelCall>,
    /// Whether the step is known only from a request's history, as a fork's first steps are.
    pub is_copied: bool,
    /// Whether the model sees none of the earlier steps from here on.
    pub replaces_context: bool,
}

impl<'a> Step<'a> {
    pub fn system(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    /// A text that the model was sent. The notes that an agent adds are not the user's words.
    pub fn input(role: Role, text: &str) -> Self {
        let is_users = role == Role::User && !is_agents_note(text.trim());
        Self { source: if is_users { Source::User } else { Source::System }, ..Self::system(text) }
    }

    /// A turn of the model's in a request's history.
    pub fn earlier_turn(turn: &Message) -> Self {
        Self::agent(turn.texts.join("\n"), &turn.calls)
    }

    /// The model's answer, or else the failure of the request.
    pub fn outcome(call: &'a ModelCall) -> Self {
        let Answer { text, reasoning, calls, .. } = &call.answer;
        let step = match &call.failure {
            Some(failure) if text.is_empty() && reasoning.is_empty() && calls.is_empty() => {
                Self::system(format!("The request to the model failed: {failure}"))
            }
            _ => Self::agent(text.clone(), calls),
        };
        Self { timestamp: call.answered_at.as_deref(), model_call: Some(call), ..step }
    }

    fn agent(message: String, calls: &[ToolCall]) -> Self {
        let action =
            |call: &ToolCall| Action { call: call.clone(), result: None, subagents: Vec::new() };
        let actions = calls.iter().map(action).collect();
        Self { source: Source::Agent, actions, ..Self::system(message) }
    }

    /// Gives `result` to the call that has the id `call_id`. Returns whether there is one.
    pub fn add_result(&mut self, call_id: &str, result: &ToolResult) -> bool {
        let same_id = self.actions.iter_mut().filter(|action| action.call.id == call_id);
        // Some servers give all calls one id, and their results then come in order.
        let Some(action) = same_id.min_by_key(|action| action.result.is_some()) else {
            return false;
        };
        action.result.get_or_insert_with(|| result.clone());
        true
    }

    /// `used_ids` has the ids of the trajectory's earlier tool calls, and gains this step's.
    pub fn to_json(&self, step_id: usize, used_ids: &mut HashSet<String>) -> Value {
        let source = match self.source {
            Source::System => "system",
            Source::User => "user",
            Source::Agent => "agent",
        };
        let mut step = json!({"step_id": step_id, "source": source, "message": self.message});
        if let Some(timestamp) = self.timestamp {
            step["timestamp"] = timestamp.into();
        }
        let mut calls = Vec::new();
        let mut results = Vec::new();
        for (position, action) in self.actions.iter().enumerate() {
            let mut id = action.call.id.clone();
            // Gemini's calls have no ids of their own, so theirs repeat.
            while id.is_empty() || !used_ids.insert(id.clone()) {
                id = format!("{id}-{step_id}-{position}");
            }
            calls.push(action.call_json(&id));
            results.extend(action.result_json(&id));
        }
        if !calls.is_empty() {
            step["tool_calls"] = calls.into();
        }
        if !results.is_empty() {
            step["observation"] = json!({"results": results});
        }
        if let Some(call) = self.model_call {
            self.describe_model_call(call, &mut step);
        }
        if self.is_copied {
            step["is_copied_context"] = true.into();
        }
        if self.replaces_context {
            step["extra"]["context_management"] = json!({"boundary": "replace"});
        }
        step
    }

    fn describe_model_call(&self, call: &ModelCall, step: &mut Value) {
        step["extra"] = without_nulls(
            json!({"exchange": call.exchange, "step": call.run_step, "error": call.failure}),
        );
        // The format allows the other fields only on an agent's step.
        if self.source != Source::Agent {
            return;
        }
        if let Some(model) = &call.model {
            step["model_name"] = model.as_str().into();
        }
        if !call.answer.reasoning.is_empty() {
            step["reasoning_content"] = call.answer.reasoning.as_str().into();
        }
        let usage = call.answer.usage;
        step["llm_call_count"] = 1.into();
        step["metrics"] = without_nulls(json!({
            "prompt_tokens": usage.total_input(),
            "completion_tokens": usage.output,
            "cached_tokens": usage.cache_read,
            "cost_usd": call.dollars,
            "extra": {"cache_creation_input_tokens": usage.cache_write},
        }));
    }
}

impl Action {
    fn call_json(&self, id: &str) -> Value {
        // The format takes only an object, and a free-form tool's input is a text.
        let arguments = match &self.call.input {
            object @ Value::Object(_) => object.clone(),
            other => json!({"input": other}),
        };
        json!({"tool_call_id": id, "function_name": self.call.name, "arguments": arguments})
    }

    fn result_json(&self, id: &str) -> Option<Value> {
        if self.result.is_none() && self.subagents.is_empty() {
            return None;
        }
        let references = self.subagents.iter().map(|id| json!({"trajectory_id": id}));
        let has_failed = self.result.as_ref().is_some_and(|result| result.is_error);
        Some(without_nulls(json!({
            "source_call_id": id,
            "content": self.result.as_ref().map(|result| &result.text),
            "subagent_trajectory_ref": (!self.subagents.is_empty()).then(|| Value::from_iter(references)),
            "extra": has_failed.then(|| json!({"is_error": true})),
        })))
    }
}

/// The totals of `calls`, with a cost only if each of them has one.
pub fn final_metrics(calls: &[&ModelCall], steps: usize) -> Value {
    let usage: Usage = calls.iter().map(|call| call.answer.usage).sum();
    let dollars = calls.iter().try_fold(0.0, |sum, call| Some(sum + call.dollars?));
    without_nulls(json!({
        "total_prompt_tokens": usage.total_input(),
        "total_completion_tokens": usage.output,
        "total_cached_tokens": usage.cache_read,
        "total_cost_usd": dollars,
        "total_steps": steps,
    }))
}

pub fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
