//! Applies an agent's normalisers.

use std::borrow::Cow;

use regex::Regex;
use runpen_agents::{Agent, Rule};
use serde_json::Value;

#[derive(Default)]
pub struct Normalisers {
    dropped: Vec<&'static str>,
    dropped_everywhere: Vec<&'static str>,
    sort_keys: Vec<&'static str>,
    masks: Vec<(Regex, String)>,
    sorted: Vec<Regex>,
    sorted_matches: Vec<Regex>,
    sorted_lists: Vec<&'static str>,
    dropped_messages: Vec<&'static str>,
}

impl Normalisers {
    pub fn of(agent: &dyn Agent) -> Self {
        let mut all = Self::default();
        for normaliser in agent.normalisers() {
            match normaliser.rule {
                Rule::DropField(pointer) => all.dropped.push(pointer),
                Rule::DropEvery(name) => all.dropped_everywhere.push(name),
                Rule::SortBy(name) => all.sort_keys.push(name),
                Rule::Mask(pattern) | Rule::Handle(pattern) => all.masks.extend(
                    Regex::new(pattern).map(|it| (it, format!("${{1}}<{}>", normaliser.name))),
                ),
                Rule::SortLines(pattern) => all.sorted.extend(Regex::new(pattern)),
                Rule::SortMatches(pattern) => all.sorted_matches.extend(Regex::new(pattern)),
                Rule::DropMessage(start) => all.dropped_messages.push(start),
                Rule::SortList(name) => all.sorted_lists.push(name),
            }
        }
        all
    }

    /// A body that does not parse becomes one string.
    pub fn request(&self, body: &[u8]) -> Value {
        let mut request =
            serde_json::from_slice(body).unwrap_or_else(|_| Value::from(readable(body)));
        self.dropped
            .iter()
            .for_each(|pointer| drop_field(&mut request, pointer.trim_start_matches('/')));
        self.within(&mut request);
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

    fn within(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                *text = self.text(text);
                for pattern in &self.sorted_matches {
                    let mut found: Vec<_> = pattern.find_iter(text).map(|it| it.as_str()).collect();
                    found.sort_unstable();
                    *text = pattern
                        .replace_all(text, |_: &regex::Captures<'_>| {
                            found.pop().unwrap_or_default()
                        })
                        .into_owned();
                }
                if self.sorted.iter().any(|pattern| pattern.is_match(text)) {
                    // In a tool's result that is JSON itself, line breaks are spelled out.
                    let mut lines: Vec<_> = match text.starts_with("{\"") {
                        true => text.split("\\n").flat_map(|line| line.split('"')).collect(),
                        false => text.lines().collect(),
                    };
                    lines.sort_unstable();
                    *text = lines.join("\n");
                }
            }
            Value::Array(items) => {
                items.retain(|it| {
                    let text = it["content"][0]["text"].as_str().unwrap_or_default();
                    !self.dropped_messages.iter().any(|start| text.starts_with(start))
                });
                items.iter_mut().for_each(|item| self.within(item));
                for key in &self.sort_keys {
                    for run in items.chunk_by_mut(|a, b| a[key].is_string() && b[key].is_string()) {
                        run.sort_by(|a, b| a[key].as_str().cmp(&b[key].as_str()));
                    }
                }
            }
            Value::Object(fields) => {
                fields.retain(|name, _| !self.dropped_everywhere.contains(&name.as_str()));
                fields.values_mut().for_each(|field| self.within(field));
                for name in &self.sorted_lists {
                    if let Some(Value::Array(items)) = fields.get_mut(*name) {
                        items.sort_by_key(Value::to_string);
                    }
                }
            }
            _ => {}
        }
    }
}

fn drop_field(value: &mut Value, path: &str) {
    match (path.split_once('/'), value) {
        (None, Value::Object(fields)) => drop(fields.shift_remove(path)),
        (Some(("*", rest)), Value::Array(items)) => {
            items.iter_mut().for_each(|item| drop_field(item, rest))
        }
        (Some((key, rest)), value) => {
            value.get_mut(key).into_iter().for_each(|it| drop_field(it, rest))
        }
        (None, _) => {}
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
                all.masks.len() + all.sorted.len() + all.sorted_matches.len(),
                agent
                    .normalisers()
                    .iter()
                    .filter(|it| matches!(
                        it.rule,
                        Rule::Mask(_) | Rule::Handle(_) | Rule::SortLines(_) | Rule::SortMatches(_)
                    ))
                    .count()
            );
        }
    }

    #[test]
    fn results_may_come_in_any_order_but_not_swap_their_contents() {
        let request = |results: [(&str, &str); 2]| {
            let mut content =
                results.map(|(id, text)| serde_json::json!({"tool_use_id": id, "content": text}));
            content[1]["cache_control"] = "ephemeral".into();
            Normalisers::of(runpen_agents::EXEC).request(&serde_json::to_vec(&content).unwrap())
        };
        assert_eq!(request([("a", "1"), ("b", "2")]), request([("b", "2"), ("a", "1")]));
        assert_ne!(request([("a", "1"), ("b", "2")]), request([("b", "1"), ("a", "2")]));
    }

    #[test]
    fn a_listing_loses_its_times_but_not_a_files_size_or_name() {
        let text = |text| Normalisers::of(runpen_agents::EXEC).text(text);
        let listing =
            text("drwxr-xr-x 3 me me 60 Dec 25 08:09 ..\n-rw-r--r-- 1 me me 5 Dec 25 08:09 a");
        assert_eq!(
            listing,
            text("drwxr-xr-x 1 me me 80 Jan  1  2027 ..\n-rw-r--r-- 1 me me 5 Jan  1 10:00 a")
        );
        assert!(listing.contains("me 5 ") && listing.ends_with(" a"));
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
