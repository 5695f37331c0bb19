//! Commands and what they printed, as text for a snapshot.

use std::borrow::Cow;

use regex::{Captures, Regex};

use crate::{Outcome, World};

/// Patterns of what differs from one run of a test to the next, each with its replacement.
const VARYING: &[(&str, &str)] = &[
    (r"\d{4}-\d\d-\d\d \d\d:\d\d", "[time]"),
    (r"\b(\d+ min \d+ s|\d+\.\d s|\d+ ms)\b", "[duration]"),
    (r"\b\d+(\.\d)? [kMG]B\b", "[size]"),
    // The store's pieces include git's own files, which differ with git's version.
    (r"\b\d+ pieces\b", "[count] pieces"),
];

/// A series of runpen commands, each with its exit status and both its outputs.
pub struct Transcript<'a> {
    world: &'a World,
    text: String,
}

impl<'a> Transcript<'a> {
    pub fn new(world: &'a World) -> Self {
        Self { world, text: String::new() }
    }

    /// Runs runpen with these arguments, and adds the command and its outcome.
    pub fn run(&mut self, args: &[&str]) {
        self.add(args, &self.world.runpen(args));
    }

    /// Like [`Transcript::run`], for a table whose columns are as wide as values that vary. Each
    /// gap between columns becomes two spaces.
    pub fn run_table(&mut self, args: &[&str]) {
        let mut outcome = self.world.runpen(args);
        outcome.stdout = replace(&outcome.stdout, " {2,}", "  ");
        self.add(args, &outcome);
    }

    /// Adds the content of a file that a command has written.
    pub fn add_file(&mut self, path: &str) {
        self.text += &format!("--- {path}\n{}", self.world.read(path));
    }

    fn add(&mut self, args: &[&str], outcome: &Outcome) {
        let words: Vec<_> = ["runpen"].iter().chain(args).map(|word| quoted(word)).collect();
        self.text += &format!("$ {}\n{}\n", words.join(" "), outcome.status);
        for (name, output) in [("stdout", &outcome.stdout), ("stderr", &outcome.stderr)] {
            if output.is_empty() {
                continue;
            }
            self.text += &format!("--- {name}\n{output}");
            if !output.ends_with('\n') {
                self.text += "[no end of line]\n";
            }
        }
        self.text += "\n";
    }

    /// Drops the lines so far that depend on the machine or on a race.
    pub fn omit_lines(&mut self, is_omitted: impl Fn(&str) -> bool) {
        self.text = self.text.split_inclusive('\n').filter(|line| !is_omitted(line)).collect();
    }

    /// The text so far, with placeholders for ids, times, durations, sizes and the home.
    pub fn normalised(&self) -> String {
        let mut text = self.text.replace(self.world.home.to_str().unwrap(), "[home]");
        for (pattern, placeholder) in VARYING {
            text = replace(&text, pattern, placeholder);
        }
        number_run_ids(&text)
    }
}

fn replace(text: &str, pattern: &str, replacement: &str) -> String {
    Regex::new(pattern).unwrap().replace_all(text, replacement).into_owned()
}

/// Numbers the ids in order of appearance, so that a snapshot still shows which run is meant.
fn number_run_ids(text: &str) -> String {
    let mut ids = Vec::new();
    let placeholder = |found: &Captures| {
        let id = found[0].to_owned();
        let index = ids.iter().position(|known| *known == id).unwrap_or(ids.len());
        if index == ids.len() {
            ids.push(id);
        }
        format!("[run {}]", index + 1)
    };
    Regex::new(r"\b[0-9a-f]{10}\b").unwrap().replace_all(text, placeholder).into_owned()
}

/// A word as one would type it in a shell.
fn quoted(word: &str) -> Cow<'_, str> {
    if word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:,=~".contains(c)) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}
