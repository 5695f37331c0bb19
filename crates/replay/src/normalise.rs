//! Applies an agent's normalisers.

use std::borrow::Cow;

use regex::Regex;
use runpen_agents::{Agent, Rule};
use serde_json::Value;

#[derive(Default)]
pub struct Normalisers {
    dropped: Vec<&'static str>,
    masks: Vec<(Regex, String)>,
    sorted: Vec<Regex>,
}

impl Normalisers {
    pub fn of(agent: &dyn Agent) -> Self {
        let mut all = Self::default();
        for normaliser in agent.normalisers() {
            match normaliser.rule {
                Rule::DropField(pointer) => all.dropped.push(pointer),
                Rule::Mask(pattern) => all.masks.extend(
                    Regex::new(pattern).map(|it| (it, format!("${{1}}<{}>", normaliser.name))),
                ),
                Rule::SortLines(pattern) => all.sorted.extend(Regex::new(pattern)),
            }
        }
        all
    }

    /// A body that does not parse becomes one string.
    pub fn request(&self, body: &[u8]) -> Value {
        let mut request =
            serde_json::from_slice(body).unwrap_or_else(|_| Value::from(readable(body)));
        for (parent, key) in self.dropped.iter().filter_map(|pointer| pointer.rsplit_once('/')) {
            request
                .pointer_mut(parent)
                .and_then(Value::as_object_mut)
                .map(|fields| fields.shift_remove(key));
        }
        self.each_string(&mut request);
        request
    }

    pub fn text(&self, text: &str) -> String {
        self.masks.iter().fold(text.to_owned(), |text, (pattern, mask)| {
            match pattern.replace_all(&text, mask) {
                Cow::Owned(masked) => masked,
                Cow::Borrowed(_) => text,
            }
        })
    }

    fn each_string(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                *text = self.text(text);
                if self.sorted.iter().any(|pattern| pattern.is_match(text)) {
                    let mut lines: Vec<_> = text.lines().collect();
                    lines.sort_unstable();
                    *text = lines.join("\n");
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.each_string(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.each_string(field)),
            _ => {}
        }
    }
}

/// Bytes as text, without making different bytes equal.
pub fn readable(bytes: &[u8]) -> String {
    bytes
        .utf8_chunks()
        .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_compiles() {
        for agent in runpen_agents::NAMED.into_iter().chain([runpen_agents::EXEC]) {
            let all = Normalisers::of(agent);
            assert_eq!(
                all.dropped.len() + all.masks.len() + all.sorted.len(),
                agent.normalisers().len()
            );
        }
    }

    #[test]
    fn only_the_agents_own_date_is_masked() {
        for (agent, line, other) in [
            ("claude", "Today's date is 2026-01-02.", "Today's date is 2027-03-04."),
            ("opencode", "Today's date: Fri Jan 02 2026", "Today's date: Thu Mar 04 2027"),
        ] {
            let all = Normalisers::of(runpen_agents::by_name(agent).unwrap());
            assert_eq!(all.text(line), all.text(other));
            assert_ne!(all.text("due 2026-01-02"), all.text("due 2027-03-04"));
        }
    }
}
