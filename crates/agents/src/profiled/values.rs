//! The user's values at a profile's sources: in their files, their variables and their arguments.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::formats;
use super::schema::{Home, ProfileFile};
use super::source::{Match, Source, assignment, children, select};
use crate::arguments::values_of;
use crate::{AgentSetup, SetupContext, settings};

/// One of the user's files, parsed.
pub(super) struct Document {
    /// Where the file is on the host.
    pub origin: PathBuf,
    pub text: String,
    pub content: Value,
}

pub(super) struct UserValues<'a> {
    profile: &'a ProfileFile,
    args: &'a [OsString],
    /// By each file's path in the box's home.
    pub documents: BTreeMap<PathBuf, Document>,
    /// The user's environment, with the variables of the files that stay out of the box. The agent
    /// can get those in no other way.
    pub env: BTreeMap<String, OsString>,
    /// The variables that the agent finds by itself, in its copied files and its arguments.
    found_by_agent: Vec<(String, String)>,
}

/// Where the user has the path that is `in_home` in the box.
pub(super) fn origin_of(context: &SetupContext<'_>, home: &Home, in_home: &Path) -> PathBuf {
    let moved = home.movers_of(in_home).into_iter().find_map(|(variable, rest)| {
        let place = context.resolve(&context.variable(variable)?, Path::new(""));
        place.is_absolute().then(|| place.join(rest).components().collect())
    });
    moved.unwrap_or_else(|| context.home.join(in_home))
}

impl<'a> UserValues<'a> {
    /// Reads every file that the profile searches. One that does not parse gets a notice.
    pub fn read(
        profile: &'a ProfileFile,
        context: &SetupContext<'_>,
        args: &'a [OsString],
        setup: &mut AgentSetup,
    ) -> Self {
        let home = &profile.home;
        let in_sources = profile.sources().filter_map(|source| match source {
            Source::File { path, .. } => Some(path),
            _ => None,
        });
        let mut documents = BTreeMap::new();
        for path in home.settings.iter().chain(&home.state).chain(in_sources) {
            let in_home = home.path_of(path);
            let origin = origin_of(context, home, &in_home);
            if documents.contains_key(&in_home) || !origin.is_file() {
                continue;
            }
            match read_document(context, &in_home, &origin) {
                Ok(document) => drop(documents.insert(in_home, document)),
                Err(why) => setup.add_notice(format!(
                    "`{}` stays out of the box until it is mended: {why}",
                    origin.display()
                )),
            }
        }
        let env = context.env.clone();
        let mut values = Self { profile, args, documents, env, found_by_agent: Vec::new() };
        values.add_variables();
        values
    }

    fn add_variables(&mut self) {
        let rules = &self.profile.variables;
        for source in &rules.from {
            let tables = self.at(source);
            for (name, value) in tables.iter().flat_map(|table| children(&table.value)) {
                let Value::String(text) = value else { continue };
                if self.is_seen_by_agent(source) {
                    self.found_by_agent.push((name, text));
                } else if rules.files_win || !self.env.contains_key(&name) {
                    self.env.insert(name, text.into());
                }
            }
        }
    }

    fn is_seen_by_agent(&self, source: &Source) -> bool {
        match source {
            Source::File { path, .. } => self.is_copied(&self.profile.home.path_of(path)),
            Source::Variable(_) | Source::Option(_) => true,
        }
    }

    /// Whether the box gets a copy of the document at this path of its home.
    pub fn is_copied(&self, in_home: &Path) -> bool {
        let home = &self.profile.home;
        home.users_files().any(|path| in_home.starts_with(home.path_of(path)))
    }

    /// Every value that the agent may come to have for a variable.
    pub fn variable(&self, name: &str) -> Vec<&str> {
        let in_env = self.env.get(name).and_then(|value| value.to_str());
        let elsewhere = self.found_by_agent.iter().filter(|(found, _)| found == name);
        let all = in_env.into_iter().chain(elsewhere.map(|(_, value)| value.as_str()));
        all.map(str::trim).filter(|value| !value.is_empty()).collect()
    }

    pub fn at(&self, source: &Source) -> Vec<Match> {
        let unnamed = |text: &str| Match { names: Vec::new(), value: text.into() };
        match source {
            Source::Variable(name) => self.variable(name).into_iter().map(unnamed).collect(),
            Source::Option(option) => {
                let given = values_of(self.args, &[option]);
                given.iter().map(|(_, text)| unnamed(text)).collect()
            }
            Source::File { path, pointer } => {
                let document = self.documents.get(&self.profile.home.path_of(path));
                document.map(|document| select(&document.content, pointer)).unwrap_or_default()
            }
        }
    }

    /// Like [`Self::at`], but a value such as `NAME=VALUE` with no other name is taken apart.
    pub fn named_at(&self, source: &Source) -> Vec<Match> {
        let split = |found: Match| match assignment(&found.value) {
            Some((name, value)) if found.names.is_empty() => Match { names: vec![name], value },
            _ => found,
        };
        self.at(source).into_iter().map(split).collect()
    }
}

fn read_document(
    context: &SetupContext<'_>,
    in_home: &Path,
    origin: &Path,
) -> Result<Document, String> {
    if context.is_planted(origin) {
        return Err("it is a link".into());
    }
    let bytes = settings::read_bytes(context, origin).map_err(|error| error.to_string())?;
    let text = runpen_files::decode_text(&bytes).ok_or("it is not UTF-8")?;
    Ok(Document { content: formats::parse(in_home, &text)?, origin: origin.into(), text })
}
