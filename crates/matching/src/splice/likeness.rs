//! How much two texts are alike, by the words that they share.

use std::collections::HashSet;

pub struct Words<'a>(HashSet<&'a str>);

impl<'a> Words<'a> {
    pub fn of(text: &'a str) -> Self {
        Self(text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect())
    }

    /// Leaves out the words that are likely to be times or random ids.
    pub fn without_numbers(mut self) -> Self {
        self.0.retain(|word| !word.contains(|c: char| c.is_ascii_digit()));
        self
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// From 0 for no word in common to 1 for the same words.
    pub fn likeness(&self, other: &Words<'_>) -> f64 {
        match self.count() + other.count() {
            0 => 1.0,
            total => 2.0 * self.shared_with(other) / total as f64,
        }
    }

    /// The share of these words that `other` has too. With no words, that is 1 only if `other` has none.
    pub fn share_in(&self, other: &Words<'_>) -> f64 {
        match self.count() {
            0 => self.likeness(other),
            count => self.shared_with(other) / count as f64,
        }
    }

    fn shared_with(&self, other: &Words<'_>) -> f64 {
        self.0.iter().filter(|word| other.0.contains(**word)).count() as f64
    }
}

pub fn likeness(one: &str, other: &str) -> f64 {
    Words::of(one).likeness(&Words::of(other))
}
