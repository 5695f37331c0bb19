//! Applies an agent's normalisers, which remove what differs even between two faithful runs, such
//! as dates, random ids and the order of parallel results.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::{Captures, Regex, RegexBuilder};
use runpen_agents::{Agent, NormaliserRule};
use serde_json::Value;

use crate::stream_order::{Streams, unmix};
use crate::tool_output;

/// What may be a commit's id, whole or shortened.
pub static COMMIT_ID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b[0-9a-f]{7,64}\b").expect("the pattern is valid"));

/// What it takes to normalise the output of the commands in a recording and its replay.
#[derive(Default)]
pub struct OutputRules {
    /// The user's own patterns.
    pub ignored: Vec<IgnorePattern>,
    /// The ids of the commits that either side has made. An id holds its time.
    pub new_commits: Vec<String>,
    /// What each command of either side wrote, if it wrote to both of its streams.
    pub streams: Vec<Streams>,
}

impl OutputRules {
    fn apply(&self, text: &str) -> String {
        let mut text = Cow::from(text);
        for IgnorePattern(pattern) in &self.ignored {
            if let Cow::Owned(rest) = pattern.replace_all(&text, "") {
                text = rest.into();
            }
        }
        tool_output::normalise(&text)
    }

    fn mask_new_commits(&self, text: String) -> String {
        if self.new_commits.is_empty() {
            return text;
        }
        let mask = |found: &Captures<'_>| {
            let is_new = self.new_commits.iter().any(|id| id.starts_with(&found[0]));
            if is_new { "<new-commit-id>" } else { &found[0] }.to_owned()
        };
        COMMIT_ID.replace_all(&text, mask).into_owned()
    }
}

/// A regular expression of the user's, whose matches do not count in a replay.
#[derive(Clone, Debug)]
pub struct IgnorePattern(Regex);

impl FromStr for IgnorePattern {
    type Err = String;

    fn from_str(pattern: &str) -> Result<Self, String> {
        let built = RegexBuilder::new(pattern).multi_line(true).crlf(true).build();
        built.map(Self).map_err(|error| {
            let error = error.to_string();
            let problem = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!(
                "it is no regular expression: {problem}; put `\\` before a sign that means itself"
            )
        })
    }
}

/// An agent's normalisers, compiled and grouped by their [`NormaliserRule`].
#[derive(Default)]
pub struct Normalisers {
    /// JSON pointers, in which `*` stands for every item of a list.
    dropped_pointers: Vec<&'static str>,
    dropped_field_names: Vec<&'static str>,
    dropped_message_starts: Vec<&'static str>,
    /// Each pattern with its replacement.
    masks: Vec<(Regex, String)>,
    /// A text that matches one of these patterns has its lines sorted.
    sort_lines: Vec<Regex>,
    sort_matches: Vec<Regex>,
    /// Neighbouring items of a list that have one of these fields are sorted by it.
    sort_keys: Vec<&'static str>,
    sorted_list_names: Vec<&'static str>,
    /// `None` if what commands print is left as it is.
    output_rules: Option<OutputRules>,
}

impl Normalisers {
    pub fn of(agent: &dyn Agent) -> Self {
        let mut rules = Self::default();
        for normaliser in agent.profile().all_normalisers() {
            match normaliser.rule {
                NormaliserRule::DropField(pointer) => rules.dropped_pointers.push(pointer),
                NormaliserRule::DropEvery(name) => rules.dropped_field_names.push(name),
                NormaliserRule::DropMessage(start) => rules.dropped_message_starts.push(start),
                NormaliserRule::Mask(pattern) | NormaliserRule::Handle(pattern) => {
                    if let Ok(regex) = Regex::new(pattern) {
                        rules.masks.push((regex, format!("${{1}}<{}>", normaliser.name)));
                    }
                }
                NormaliserRule::SortLines(pattern) => rules.sort_lines.extend(Regex::new(pattern)),
                NormaliserRule::SortMatches(pattern) => {
                    rules.sort_matches.extend(Regex::new(pattern))
                }
                NormaliserRule::SortBy(name) => rules.sort_keys.push(name),
                NormaliserRule::SortList(name) => rules.sorted_list_names.push(name),
            }
        }
        rules
    }

    /// Adds the normalisers of test runners and build tools, and `rules`.
    pub fn with_tool_output(self, rules: OutputRules) -> Self {
        Self { output_rules: Some(rules), ..self }
    }

    /// Normalises the body of a request. A body that does not parse becomes one string.
    pub fn request(&self, body: &[u8]) -> Value {
        let mut request =
            serde_json::from_slice(body).unwrap_or_else(|_| Value::from(escape_invalid_utf8(body)));
        for pointer in &self.dropped_pointers {
            drop_field(&mut request, pointer.trim_start_matches('/'));
        }
        self.normalise(&mut request);
        request
    }

    /// Applies only the rules for plain text, as for a command's output.
    pub fn text(&self, text: &str) -> String {
        self.unmixed_text(text, &[])
    }

    /// Like [`Self::text`], for a text that may end with a mix of one of these commands' `streams`.
    fn unmixed_text(&self, text: &str, streams: &[Streams]) -> String {
        let Some(rules) = &self.output_rules else { return self.mask(text.to_owned()) };
        // The agent's masks come first, since one of them looks for a commit's id.
        let normalise = |text: &str| rules.mask_new_commits(self.mask(rules.apply(text)));
        // Some agents give the model a command's output inside a JSON object.
        if text.starts_with("{\"")
            && let Ok(Value::Object(mut fields)) = serde_json::from_str(text)
            && let Some(Value::String(output)) = fields.get_mut("output")
        {
            *output = normalise(&unmix(output, streams));
            return normalise(&Value::from(fields).to_string());
        }
        normalise(&unmix(text, streams))
    }

    fn mask(&self, mut text: String) -> String {
        for (pattern, mask) in &self.masks {
            if let Cow::Owned(masked) = pattern.replace_all(&text, mask) {
                text = masked;
            }
        }
        text
    }

    fn normalise(&self, json: &mut Value) {
        match json {
            Value::String(text) => *text = self.normalise_string(text),
            Value::Array(items) => self.normalise_list(items),
            Value::Object(fields) => {
                fields.retain(|name, _| !self.dropped_field_names.contains(&name.as_str()));
                fields.values_mut().for_each(|field| self.normalise(field));
                for name in &self.sorted_list_names {
                    if let Some(Value::Array(items)) = fields.get_mut(*name) {
                        items.sort_by_key(Value::to_string);
                    }
                }
            }
            _ => {}
        }
    }

    fn normalise_string(&self, text: &str) -> String {
        let has_chance_order = self.sort_lines.iter().any(|pattern| pattern.is_match(text));
        let rules = self.output_rules.as_ref().filter(|_| has_chance_order);
        let mut text = self.unmixed_text(text, rules.map_or(&[], |rules| &rules.streams));
        for pattern in &self.sort_matches {
            text = with_matches_sorted(&text, pattern);
        }
        if self.sort_lines.iter().any(|pattern| pattern.is_match(&text)) {
            text = with_lines_sorted(&text);
        }
        text
    }

    fn normalise_list(&self, items: &mut Vec<Value>) {
        items.retain(|message| {
            let text = message["content"][0]["text"].as_str().unwrap_or_default();
            !self.dropped_message_starts.iter().any(|start| text.starts_with(start))
        });
        items.iter_mut().for_each(|item| self.normalise(item));
        for key in &self.sort_keys {
            for neighbours in items.chunk_by_mut(|a, b| a[key].is_string() && b[key].is_string()) {
                neighbours.sort_by(|a, b| a[key].as_str().cmp(&b[key].as_str()));
            }
        }
    }
}

/// Lets the matches of `pattern` change places, so that they come in descending order.
fn with_matches_sorted(text: &str, pattern: &Regex) -> String {
    let mut matches: Vec<_> = pattern.find_iter(text).map(|found| found.as_str()).collect();
    matches.sort_unstable();
    pattern.replace_all(text, |_: &Captures<'_>| matches.pop().unwrap_or_default()).into_owned()
}

fn with_lines_sorted(text: &str) -> String {
    let mut lines: Vec<_> = if text.starts_with("{\"") {
        // In a tool's result that is JSON itself, line breaks are spelled out.
        text.split("\\n").flat_map(|line| line.split('"')).collect()
    } else {
        text.lines().collect()
    };
    lines.sort_unstable();
    lines.join("\n")
}

fn drop_field(json: &mut Value, path: &str) {
    match (path.split_once('/'), json) {
        (None, Value::Object(fields)) => {
            fields.shift_remove(path);
        }
        (None, _) => {}
        (Some(("*", rest)), Value::Array(items)) => {
            items.iter_mut().for_each(|item| drop_field(item, rest));
        }
        (Some((key, rest)), parent) => {
            if let Some(child) = parent.get_mut(key) {
                drop_field(child, rest);
            }
        }
    }
}

/// Bytes as text, without making different bytes equal.
pub fn escape_invalid_utf8(bytes: &[u8]) -> String {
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
        for agent in runpen_agents::KNOWN.into_iter().chain([runpen_agents::EXEC]) {
            let normalisers = Normalisers::of(agent);
            assert_eq!(
                normalisers.masks.len()
                    + normalisers.sort_lines.len()
                    + normalisers.sort_matches.len(),
                agent
                    .profile()
                    .all_normalisers()
                    .iter()
                    .filter(|normaliser| matches!(
                        normaliser.rule,
                        NormaliserRule::Mask(_)
                            | NormaliserRule::Handle(_)
                            | NormaliserRule::SortLines(_)
                            | NormaliserRule::SortMatches(_)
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
    fn the_users_patterns_reach_output_wherever_a_request_has_it() {
        let ignored = vec!["^took \\d+ ticks$".parse().unwrap()];
        let rules = OutputRules { ignored, ..OutputRules::default() };
        let normalisers = Normalisers::of(runpen_agents::EXEC).with_tool_output(rules);
        let request = |output: &str| {
            let in_json = serde_json::json!({"exit_code": 0, "output": output}).to_string();
            normalisers.request(serde_json::json!([output, in_json]).to_string().as_bytes())
        };
        let recorded = request("took 5 ticks\n2 passed in 0.03s");
        assert_eq!(recorded, request("took 71 ticks\n2 passed in 0.50s"));
        assert_ne!(recorded, request("took 5 ticks\n3 passed in 0.03s"));
        assert!("(".parse::<IgnorePattern>().unwrap_err().contains("unclosed group"));
    }

    /// Asserts whether two outputs of a command are alike in Codex's requests, in both of their forms.
    fn check_for_codex(rules: OutputRules, cases: &[(&str, &str, bool)]) {
        let codex = runpen_agents::by_name("codex").unwrap();
        let normalisers = Normalisers::of(codex).with_tool_output(rules);
        let as_text = |output: &str| format!("Chunk ID: 1\nOutput:\n{output}");
        let as_json =
            |output: &str| serde_json::json!({"chunk_id": "1", "output": output}).to_string();
        for (recorded, replayed, is_alike) in cases {
            for form in [as_text, as_json] {
                let [old, new] =
                    [recorded, replayed].map(|output| normalisers.normalise_string(&form(output)));
                assert_eq!(old == new, *is_alike, "{old} / {new}");
            }
        }
    }

    #[test]
    fn a_new_commit_is_masked_before_lines_are_sorted() {
        let new_commits = vec!["a".repeat(40), "e".repeat(40)];
        let rules = OutputRules { new_commits, ..OutputRules::default() };
        check_for_codex(
            rules,
            &[
                ("aaaaaaa New\nccccccc Old", "eeeeeeee New\nccccccc Old", true),
                ("x\naaaaaaa New", "x\neeeeeee New", true),
                ("[main aaaaaaa] New", "[main 1234abc] New", true),
                ("aaaaaaa New", "ddddddd New", false),
                ("aaaaaaa New", "eeeeeee Other", false),
            ],
        );
    }

    #[test]
    fn stderr_may_land_inside_a_line_of_stdout() {
        let streams = |seconds: &str| Streams {
            stdout: format!("test result: FAILED. 2 failed; finished in {seconds}s\n"),
            stderr: "error: test failed\n".into(),
        };
        let streams = vec![streams("0.01"), streams("0.25")];
        let torn = "test result: error: test failed\nFAILED. 2 failed; finished in 0.01s\n";
        check_for_codex(
            OutputRules { streams, ..OutputRules::default() },
            &[
                (
                    torn,
                    "test result: FAILED. 2 failed; finished in 0.25s\nerror: test failed\n",
                    true,
                ),
                (
                    torn,
                    "test result: FAILED. 1 failed; finished in 0.25s\nerror: test failed\n",
                    false,
                ),
            ],
        );
    }

    #[test]
    fn a_commands_own_streams_may_not_change_places() {
        let streams = vec![Streams { stdout: "x\ny\n".into(), stderr: "w\n".into() }];
        let rules = OutputRules { streams, ..OutputRules::default() };
        let normalisers = Normalisers::of(runpen_agents::EXEC).with_tool_output(rules);
        assert_ne!(normalisers.text("x\ny\nw\n"), normalisers.text("x\nw\ny\n"));
        assert_ne!(normalisers.request(b"x\ny\nw\n"), normalisers.request(b"x\nw\ny\n"));
    }

    #[test]
    fn only_the_agents_own_date_is_masked() {
        for (agent, line, other) in [
            ("claude", "Today's date is 2026-01-02.", "Today's date is 2027-03-04."),
            ("opencode", "Today's date: Fri Jan 02 2026", "Today's date: Thu Mar 04 2027"),
        ] {
            let normalisers = Normalisers::of(runpen_agents::by_name(agent).unwrap());
            assert_eq!(normalisers.text(line), normalisers.text(other));
            assert_ne!(normalisers.text("due 2026-01-02"), normalisers.text("due 2027-03-04"));
        }
    }
}
