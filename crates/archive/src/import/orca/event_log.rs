//! OrcaReplay's `events.jsonl`. It is read leniently: a missing field is empty or zero.

use std::collections::HashMap;

use serde_json::Value;

pub struct EventLog {
    events: Vec<Value>,
    /// For each event's `seq`, the indexes of the events that name it as a cause.
    effects: HashMap<u64, Vec<usize>>,
    /// How many lines are no JSON object.
    pub unreadable_lines: usize,
}

/// An event that starts something, and the event that ends it, if the log has one.
pub struct Call<'a> {
    pub started_us: u64,
    pub request: &'a Value,
    pub result: Option<&'a Value>,
}

impl EventLog {
    pub fn parse(jsonl: &str) -> Self {
        let mut log = Self { events: Vec::new(), effects: HashMap::new(), unreadable_lines: 0 };
        for line in jsonl.lines().filter(|line| !line.trim().is_empty()) {
            let Ok(event @ Value::Object(_)) = serde_json::from_str(line) else {
                log.unreadable_lines += 1;
                continue;
            };
            for cause in list(&event["causes"]) {
                log.effects.entry(number(cause)).or_default().push(log.events.len());
            }
            log.events.push(event);
        }
        log
    }

    pub fn duration_us(&self) -> u64 {
        self.events.iter().map(time_us).max().unwrap_or(0)
    }

    pub fn of_type(&self, event_type: &str) -> impl Iterator<Item = &Value> {
        self.events.iter().filter(move |event| event["type"] == event_type)
    }

    /// The events of this type that name `cause` as one of their causes.
    pub fn effects_of(&self, cause: &Value, event_type: &str) -> Vec<&Value> {
        let indexes = self.effects.get(&number(&cause["seq"])).into_iter().flatten();
        indexes
            .map(|index| &self.events[*index])
            .filter(|event| event["type"] == event_type)
            .collect()
    }

    /// The model calls, in the order in which they started.
    pub fn model_calls(&self) -> Vec<Call<'_>> {
        let mut calls = self.pair_up("model.request", "model.response");
        // A request and its response are both stamped at the call's end.
        for call in &mut calls {
            if let Some(response) = call.result {
                let duration_us = number(&response["attrs"]["duration_ms"]).saturating_mul(1000);
                call.started_us =
                    call.started_us.min(time_us(response).saturating_sub(duration_us));
            }
        }
        calls.sort_by_key(|call| call.started_us);
        calls
    }

    /// The commands, in the order in which they started.
    pub fn shell_calls(&self) -> Vec<Call<'_>> {
        let mut calls = self.pair_up("shell.exec", "shell.result");
        calls.sort_by_key(|call| call.started_us);
        calls
    }

    /// Finds each request's result: by `causes` where those are given, and else by order.
    fn pair_up(&self, request_type: &str, result_type: &str) -> Vec<Call<'_>> {
        let mut uncaused =
            self.of_type(result_type).filter(|event| list(&event["causes"]).is_empty());
        let calls = self.of_type(request_type).map(|request| {
            let result = self.effects_of(request, result_type).pop().or_else(|| uncaused.next());
            Call { started_us: time_us(request), request, result }
        });
        calls.collect()
    }
}

/// When an event was logged, in microseconds since the run began.
pub fn time_us(event: &Value) -> u64 {
    number(&event["mono_us"])
}

pub fn text(field: &Value) -> &str {
    field.as_str().unwrap_or_default()
}

pub fn number(field: &Value) -> u64 {
    field.as_f64().unwrap_or(0.0) as u64
}

pub fn list(field: &Value) -> &[Value] {
    field.as_array().map_or(&[], Vec::as_slice)
}
