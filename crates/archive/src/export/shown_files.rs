//! Finds the `.env` files of which a run printed every line. A bundle can hold such a file, redacted,
//! without telling more than its record does, and the command that printed it then replays.

use std::collections::HashSet;
use std::io;

use runpen_secrets::Redactor;
use runpen_store::Objects;

use super::secret_files::{MAX_FILE_LEN, text_of};
use super::survey::{RootedPath, Survey};

#[derive(Default)]
pub struct ShownFiles {
    /// Each file, with the lines of all its versions.
    files: Vec<(RootedPath, Vec<String>)>,
    /// Knows each line as a secret that describes itself, since a redactor sees through line
    /// numbers, colour codes and JSON.
    finder: Redactor,
}

impl ShownFiles {
    /// Watches for the `.env` files that would be withheld.
    pub fn new(survey: &Survey, objects: &Objects) -> io::Result<Self> {
        let mut shown = Self::default();
        let mut budget = MAX_FILE_LEN;
        for (location, versions) in &survey.env_files {
            let mut lines = Vec::new();
            let mut len = 0;
            for version in versions {
                let bytes = objects.get(*version)?;
                len += bytes.len();
                if len <= budget {
                    lines.extend(text_of(&bytes).lines().map(|line| line.trim().to_owned()));
                }
            }
            lines.retain(|line| !line.is_empty());
            if len <= budget && !lines.is_empty() && survey.ignored.contains(location) {
                budget -= len;
                for line in &lines {
                    shown.finder.add(line, line);
                }
                shown.files.push((location.clone(), lines));
            }
        }
        Ok(shown)
    }

    /// Takes note of a text that the run printed or sent.
    pub fn watch(&mut self, text: &[u8]) {
        if !self.files.is_empty() {
            self.finder.redact(&mut text.to_vec());
        }
    }

    pub fn shown_whole(self) -> HashSet<RootedPath> {
        let findings = self.finder.findings().into_iter();
        let seen: HashSet<_> = findings.map(|finding| finding.description).collect();
        let files = self.files.into_iter();
        files
            .filter(|(_, lines)| lines.iter().all(|line| seen.contains(line)))
            .map(|(location, _)| location)
            .collect()
    }
}
