//! Calls undo, redo and apply on a fixture as the command line does, and checks the result.

use std::cell::Cell;

use runpen_host::{Error, Machine, Notices};
use runpen_secrets::{Masker, Secret};
use runpen_timeline::{Timeline, runs};

use super::fixture::Fixture;
use crate::{Context, Report, UndoOptions};

/// The one API key that is set on the machine.
pub const API_KEY: &str = "sk-made-up-4f9c2e71b8d05a36";

pub struct Driver<'a> {
    fixture: &'a Fixture,
    is_dry_run: bool,
    is_forced: bool,
    writes_markers: bool,
    pub notices: Notices,
    /// How often the provider keys were asked for.
    pub key_lookups: Cell<usize>,
}

pub fn on(fixture: &Fixture) -> Driver<'_> {
    Driver {
        fixture,
        is_dry_run: false,
        is_forced: false,
        writes_markers: false,
        notices: Notices::default(),
        key_lookups: Cell::new(0),
    }
}

impl Driver<'_> {
    pub fn dry_run(self) -> Self {
        Self { is_dry_run: true, ..self }
    }

    pub fn forced(self) -> Self {
        Self { is_forced: true, ..self }
    }

    pub fn with_markers(self) -> Self {
        Self { writes_markers: true, ..self }
    }

    #[track_caller]
    pub fn undo(&self) -> Report {
        self.undo_with(&UndoOptions::default()).unwrap()
    }

    /// `paths` are relative to the project.
    pub fn undo_paths(&self, paths: &[&str]) -> Result<Report, Error> {
        let paths = paths.iter().map(|path| self.fixture.project.join(path)).collect();
        self.undo_with(&UndoOptions { paths, ..UndoOptions::default() })
    }

    pub fn undo_run(&self, id: &str) -> Result<Report, Error> {
        self.undo_with(&UndoOptions { run: Some(id), ..UndoOptions::default() })
    }

    pub fn undo_with(&self, options: &UndoOptions<'_>) -> Result<Report, Error> {
        self.in_context(|context| crate::undo(context, &self.fixture.project, options))
    }

    pub fn redo(&self) -> Result<Report, Error> {
        self.in_context(|context| crate::redo(context, &self.fixture.project))
    }

    pub fn apply(&self, id: &str) -> Result<Report, Error> {
        let fork = runs::open(&self.fixture.machine, id)?;
        self.in_context(|context| crate::apply(context, fork))
    }

    fn in_context<T>(&self, work: impl FnOnce(&Context<'_>) -> T) -> T {
        let provider_keys = |_: &Machine, _: &Timeline| {
            self.key_lookups.update(|count| count + 1);
            let keys = Masker::default();
            keys.add_named("API_KEY", &Secret::new(API_KEY));
            keys
        };
        work(&Context {
            machine: &self.fixture.machine,
            provider_keys: &provider_keys,
            trusted_places: &|_, roots| vec![roots[0].join("dotfiles/zshrc")],
            reporter: &self.notices,
            is_dry_run: self.is_dry_run,
            is_forced: self.is_forced,
            writes_markers: self.writes_markers,
        })
    }
}

/// Asserts that the project has exactly these files, with these texts.
#[track_caller]
pub fn check_files(fixture: &Fixture, expected: &[(&str, &str)]) {
    let mut found = Vec::new();
    let mut folders = vec![fixture.project.clone()];
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else {
                let name = path.strip_prefix(&fixture.project).unwrap().display().to_string();
                found.push((name, std::fs::read_to_string(path).unwrap()));
            }
        }
    }
    found.sort();
    let mut expected: Vec<_> =
        expected.iter().map(|(path, text)| (path.to_string(), text.to_string())).collect();
    expected.sort();
    assert_eq!(found, expected);
}

/// The paths that a report's plan had to leave out.
pub fn skipped(report: &Report) -> Vec<&str> {
    report.skipped.iter().map(|problem| problem.path.to_str().unwrap()).collect()
}
